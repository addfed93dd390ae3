"""Tools and models as labels of metrics. A model can invent names without end."""

import re

from toolwire_workers.terminal import printable

OTHER = "(other)"
UNKNOWN = "(unknown)"

_LONGEST_LABEL = 100
_PLAIN_NAME = re.compile(r"[\w.:/-]+")


class ToolLabels:
    """The first `limit` pairs keep their names. Later ones share `OTHER`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pairs: set[tuple[str, str]] = set()

    def of(self, tool: str, model: str, error_code: str) -> tuple[str, str]:
        # Invented names would use up the limit, and a garbled one may hold argument text.
        if error_code == "unknown_tool" or (error_code and not _PLAIN_NAME.fullmatch(tool)):
            tool = UNKNOWN
        pair = _label(tool), _label(model)
        if pair not in self._pairs:
            if len(self._pairs) >= self._limit:
                return OTHER, OTHER
            self._pairs.add(pair)
        return pair


def _label(name: str) -> str:
    return printable(name[:_LONGEST_LABEL])[:_LONGEST_LABEL]
