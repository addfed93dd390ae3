"""The value that a string spells, if it spells one."""

import re

from toolwire.schemas.nodes import ARRAY, BOOLEAN, NUMBER, OBJECT
from toolwire.schemas.work import BYTES_PER_STEP, Budget
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.values import Decoded, decode

_SPELLING = re.compile(
    r"""(?P<number> -?[0-9][0-9.eE+-]*+ )
      | (?P<boolean> (?ai: true | false ) )
      | [ \t\r\n]*+ (?: (?P<object> \{ [ \t\r\n]*+ (?: ".* )? \} ) | (?P<array> \[.*\] ) )
        [ \t\r\n]*+""",
    re.VERBOSE | re.DOTALL,
)
_KINDS = {"number": NUMBER, "boolean": BOOLEAN, "object": OBJECT, "array": ARRAY}


class TooDeepError(Exception):
    """A string holds a container that nests beyond the limit."""


class Spellings:
    """Serves one call. `read` remembers each string, so that one text always gives one object."""

    def __init__(self, max_depth: int, budget: Budget) -> None:
        self._max_depth = max_depth
        self._budget = budget
        self.known: dict[str, Decoded | None] = {}

    def read(self, text: str, kinds: int) -> Decoded | None:
        """What `text` spells, if that is of one of `kinds`."""
        self._budget.spend(1 + len(text) // BYTES_PER_STEP)
        found = _SPELLING.fullmatch(text)
        if not found or not _KINDS[found.lastgroup or ""] & kinds:
            return None
        if text not in self.known:
            self._budget.spend(3)
            decoded = decode(text.lower() if found["boolean"] else text, self._max_depth)
            if isinstance(decoded, Fault) and decoded.code == "depth_exceeded":
                raise TooDeepError
            self.known[text] = decoded if isinstance(decoded, Decoded) else None
        return self.known[text]
