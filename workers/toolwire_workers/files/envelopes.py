"""toolwire's own output, where it turns up in a log."""

from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from toolwire.envelopes import CallEnvelope
from toolwire_codecs.json.raw import NULL, decode_tolerantly
from toolwire_codecs.records import UnreadableError, describe
from toolwire_workers.files.records import LogItem, LogValue, Published

NOT_EVENTS = (
    "this file holds envelopes, which are toolwire's output and not provider events; "
    "count them with toolwire stats, or compare them with toolwire diff"
)


class _Head(Struct, gc=False):
    v: object
    kind: str
    stream: str
    # A wrapped record may have the fields above too, and shows itself by one of these.
    data: None = None
    seq: None = None
    tools: None = None
    await_end: None = None
    end: None = None


class Finding(Struct, gc=False):
    code: str
    path: str = ""


class _Called(Struct, gc=False):
    name: str
    id: str = ""


class CallSummary(Struct, gc=False):
    """What can be counted of a call envelope. Its arguments and shapes are passed over."""

    id: str
    stream: str
    status: Literal["ok", "rejected"]
    call: _Called
    dialect: str | None = None
    model: str | None = None
    schema: str | None = None
    error: Finding | None = None
    original: str | None = None
    diagnostics: list[Finding] = []
    meta: Raw = NULL


class ResultSummary(Struct, gc=False):
    id: str
    tool: str
    outcome: str
    meta: Raw = NULL


_HEAD = msgspec.json.Decoder(_Head)
_SUMMARIES: dict[str, msgspec.json.Decoder[CallSummary | ResultSummary]] = {
    "call": msgspec.json.Decoder(CallSummary),
    "result": msgspec.json.Decoder(ResultSummary),
}


def mark_envelopes(items: Iterable[LogItem]) -> Iterator[LogItem]:
    """Unmarked, an envelope would pass for a wrapped record that holds no event."""
    for item in items:
        if isinstance(item, LogValue) and b'"kind"' in item.value:
            try:
                head = decode_tolerantly(_HEAD, item.value)
                item = Published(head.v, head.kind, head.stream, item.value, item.line, item.origin)
            except ValueError:
                pass
        yield item


def summarize(envelope: Published) -> CallSummary | ResultSummary | None:
    """None for any other kind. Raises `UnreadableError`."""
    if isinstance(envelope.version, int) and envelope.version > 1:
        raise UnreadableError(f"the envelope is of format {envelope.version}; upgrade toolwire")
    if envelope.version != 1:
        raise UnreadableError("the envelope is malformed: `v` must be the number 1")
    decoder = _SUMMARIES.get(envelope.kind)
    try:
        return decoder.decode(envelope.value) if decoder else None
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"the envelope is malformed: {describe(error)}") from None


def is_repaired(call: CallEnvelope | CallSummary) -> bool:
    """Whether the call is `ok` and its arguments were changed."""
    return call.status == "ok" and (
        call.original is not None or any(d.code == "original_omitted" for d in call.diagnostics)
    )
