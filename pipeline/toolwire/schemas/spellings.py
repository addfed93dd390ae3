"""A schema's property names, arranged to tell quickly whether a key may stand for another."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from toolwire.schemas.graph import Node

# Keys that models and servers put around a call's arguments.
WRAPPERS = ("arguments", "args", "input", "parameters", "params", "properties")

_SEPARATORS = str.maketrans("", "", "_-. \t\r\n")


def fold(name: str) -> str:
    """What `dry_run`, `dryRun`, `DryRun` and `dry-run` share."""
    return name.translate(_SEPARATORS).casefold() or name


class Spellings(Struct, frozen=True):
    """`sole` are the names that are no wrapper, and that the schema spells in only one way."""

    sole: frozenset[str] = frozenset()
    folded: frozenset[str] = frozenset()

    def may_mislead(self, keys: set[str]) -> bool:
        others = keys - self.sole if self.folded else ()
        return any(key in WRAPPERS or key in self.folded for key in map(fold, others))


def spellings_in(nodes: Iterable[Node]) -> Spellings:
    folded = {name: fold(name) for node in nodes for name in (*node.properties, *node.required)}
    counts = Counter(folded.values())
    sole = frozenset(name for name in folded if counts[folded[name]] == 1)
    return Spellings(sole.difference(WRAPPERS), frozenset(counts))
