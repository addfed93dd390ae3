"""toolwire's own output, where it turns up in a log."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from toolwire_codecs.json.raw import decode_tolerantly
from toolwire_workers.files.records import LogItem, LogValue, Published


class _Head(Struct, gc=False):
    v: int
    kind: str
    stream: str
    data: None = None  # a wrapped record may have any other fields beside this one


_HEAD = msgspec.json.Decoder(_Head)


def mark_envelopes(items: Iterable[LogItem]) -> Iterator[LogItem]:
    """Unmarked, an envelope would pass for a wrapped record that holds no event."""
    for item in items:
        if isinstance(item, LogValue) and b'"kind"' in item.value:
            try:
                head = decode_tolerantly(_HEAD, item.value)
                item = Published(head.v, head.kind, item.value, item.line, item.origin)
            except ValueError:
                pass
        yield item
