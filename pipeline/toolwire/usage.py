"""A response's count of tokens, in the same terms for every dialect."""

from collections import defaultdict
from typing import Any

import msgspec

from toolwire.envelopes import Usage
from toolwire_codecs.dialect import Dialect

_MOST_TOKENS = 1 << 50
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def usage_of(dialect: Dialect | None, first: bytes, last: bytes) -> Usage | None:
    """Counts run on, so the last stands. The first may have some that are not told again."""
    if not (last and dialect and dialect.tokens):
        return None
    counts: defaultdict[str, int] = defaultdict(int)
    for usage in (last,) if first is last else (first, last):
        try:
            fields = _decode(usage)
        except (ValueError, RecursionError):
            continue
        for name, value in fields.items():
            if type(value) in (int, float) and 0 <= value < _MOST_TOKENS:
                counts[name] = int(value) or counts[name]  # gateways fill in zeros
    told = dict.fromkeys(counts, 1)
    tokens = dialect.tokens(counts)
    is_told = any(tokens) or any(dialect.tokens(defaultdict(int, told)))
    return Usage(*tokens) if is_told else None
