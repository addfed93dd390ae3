"""Read markup again for a conversation's history, where a written call stands as a real one."""

import sys
from collections.abc import Collection

from toolwire.schemas.limits import Budget
from toolwire.settings import Settings
from toolwire.text_calls.arguments import read_literal
from toolwire.text_calls.scanner import Scanner
from toolwire_codecs.json.values import Decoded

_DEFAULTS = Settings()


def without_final_calls(text: str, names: Collection[str]) -> str:
    """The text up to the calls that end it, and the tags around them."""
    return Scanner(names, _DEFAULTS, Budget(sys.maxsize), reasoning=False).read_whole(text)


def arguments_in(markup: str, name: str) -> str:
    """One call's arguments as JSON. The markup itself if they are broken, or need a schema."""
    scanner = Scanner([name], _DEFAULTS, Budget(sys.maxsize), reasoning=False)
    scanner.read_whole(markup)
    for call in scanner.answer.calls[:1]:
        if isinstance(call.arguments, str) and not call.doubt:
            read = read_literal(call.arguments, _DEFAULTS.max_depth)
            return read.compact.decode() if isinstance(read, Decoded) else call.arguments
    return markup
