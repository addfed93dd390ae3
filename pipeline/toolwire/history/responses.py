"""Add one stream's envelopes to a transcript: the assistant's turn, then the calls' results."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct, structs

from toolwire.envelopes import CallEnvelope
from toolwire.history.transcripts import append_call, append_result, refuse_repeats
from toolwire.text_calls import RECOVERED, without_final_calls
from toolwire_codecs.dialect import ABSENT
from toolwire_codecs.findings import Diagnostic, shorten
from toolwire_codecs.json.values import encode
from toolwire_codecs.providers import REQUEST_FORMATS
from toolwire_codecs.requests.fields import NOTHING, Fields, HistoryError, attach, clear_errors
from toolwire_codecs.requests.formats import Replies, calls_in, joined_text
from toolwire_codecs.requests.transcript import (
    Call,
    Native,
    Part,
    Reasoning,
    Result,
    Text,
    Transcript,
    Turn,
)

T = TypeVar("T")


# What history needs of the envelopes, with all that goes back to a provider left as bytes


class _Head(Struct):
    v: Literal[1]
    kind: Literal["call", "end", "result", "progress"]
    stream: str
    id: str = ""
    choice: int = 0
    index: int = 0
    status: str = ""
    model: str | None = None
    dialect: str = ""
    diagnostics: list[Diagnostic] = []


class _Part(Struct):
    type: Literal["text", "reasoning", "call", "native"]
    text: str | None = None
    signature: str | None = None
    index: int | None = None
    citations: Raw = ABSENT
    opaque: Raw = NOTHING


class _Reply(Struct):
    choice: int
    parts: list[_Part]
    incomplete: bool = False


class _End(Struct):
    finish: str
    calls: int
    turns: list[_Reply] | None = None


class _Outcome(Struct):
    outcome: str
    providers: dict[str, Raw] = {}


class _Envelopes:
    """One stream's, by kind. A topic may give any of them twice."""

    def __init__(self, envelopes: Iterable[Any]) -> None:
        self.stream = self.dialect = ""
        self.calls: dict[str, tuple[_Head, CallEnvelope | bytes]] = {}
        self.outcomes: dict[str, _Outcome] = {}
        self.model: str | None = None
        self.end: _End | None = None
        for envelope in envelopes:
            with clear_errors():
                self._add(envelope)
        if not (self.calls or self.end):
            raise HistoryError("there is no call or end envelope; `parse` can be read only once")
        if self.end and self.end.calls != len(self.calls):
            raise HistoryError(
                f"the stream has {self.end.calls} call envelopes, and {len(self.calls)} were given"
            )
        if stray := self.outcomes.keys() - self.calls.keys():
            raise HistoryError(f"no call of the stream has the id {shorten(min(stray), 100)!r}")

    def _add(self, envelope: Any) -> None:
        data = _as_json(envelope)
        head = _decode(data, _Head)
        if self.stream and head.stream != self.stream:
            raise HistoryError("the envelopes are from several streams; append one at a time")
        self.stream, self.dialect = head.stream, self.dialect or head.dialect
        self.model = self.model or head.model
        if head.kind == "call":
            self.calls[head.id] = head, envelope if isinstance(envelope, CallEnvelope) else data
        elif head.kind == "end":
            self.end = _decode(msgspec.json.format(data, indent=-1), _End)
        elif head.kind == "result":
            self.outcomes[head.id] = _decode(msgspec.json.format(data, indent=-1), _Outcome)


def append_response(
    transcript: Transcript,
    envelopes: Iterable[Any] | bytes | str,
    results: Mapping[str, Any] | None = None,
    *,
    choice: int = 0,
) -> Transcript:
    """Add one stream's envelopes, typed or as JSON, as one assistant turn with its results.

    An executor's result envelopes may be among them. `results` maps a call envelope's `id` to
    anything that `tool_results` takes. A rejected call is answered with its error. A turn that is
    not the whole reply is noted in the transcript's diagnostics. Raises `HistoryError`.
    """
    if isinstance(envelopes, str):
        envelopes = envelopes.encode(errors="backslashreplace")
    if isinstance(envelopes, bytes):
        envelopes = filter(bytes.strip, envelopes.splitlines())
    if isinstance(envelopes, Mapping) or not isinstance(envelopes, Iterable):
        raise HistoryError("`envelopes` must be all the envelopes of a stream, not one")
    if not isinstance(results, Mapping | None):
        raise HistoryError("`results` must map the `id` of each call's envelope to its result")
    read = _Envelopes(envelopes)
    refuse_repeats(transcript, read.stream, read.calls)
    with clear_errors():
        exchange = _exchange(structs.replace(transcript, turns=()), read, results or {}, choice)
        calls = calls_in(exchange.turns[0]) if exchange.turns else []
        reply = _chosen(read.end, choice)
        if choice and not (calls or reply):
            raise HistoryError(f"the response has no choice {choice}")
        form = REQUEST_FORMATS.get(read.dialect)
        replies = form.replies if form else Replies()
        parts = tuple(_parts(reply, calls, read.dialect, replies) if reply else calls)
    heads = (head for head, _ in read.calls.values() if head.choice == choice)
    if any(note.code == RECOVERED for head in heads for note in head.diagnostics):
        parts = _without_markup(parts, [call.name for call in calls])
    turn = Turn(
        "assistant", parts, replies.listed, read.stream, choice, read.model, origin=read.dialect
    )
    diagnostics = exchange.diagnostics
    if cause := _gap(read.end, reply):
        path = f"/turns/{len(transcript.turns)}"
        diagnostics += (Diagnostic("turn_incomplete", path, f"the reply is not whole: {cause}"),)
    turns = (*transcript.turns, turn, *exchange.turns[1:]) if parts else transcript.turns
    return structs.replace(transcript, turns=turns, diagnostics=diagnostics)


def _exchange(
    empty: Transcript, read: _Envelopes, results: Mapping[str, Any], choice: int
) -> Transcript:
    """A turn with the choice's calls, then a turn for each result."""
    exchange, unused = empty, dict(results)
    for head, envelope in sorted(read.calls.values(), key=lambda entry: entry[0].index):
        if head.choice != choice:
            unused.pop(head.id, None)
            continue
        exchange = append_call(exchange, envelope)
        call = calls_in(exchange.turns[0])[-1]
        given = [unused.pop(key) for key in (head.id, call.id) if key in unused]
        if head.status == "rejected":
            continue
        if given:
            exchange = append_result(exchange, head.id, given[0])
        elif outcome := read.outcomes.get(head.id):
            failed = outcome.outcome != "ok"
            exchange = append_result(exchange, head.id, _output(outcome), is_error=failed)
    if unused:
        raise HistoryError(
            f"no call of the stream has the id {shorten(repr(unused.popitem()[0]), 100)}"
        )
    return exchange


def _output(outcome: _Outcome) -> Any:
    """Every target's answer says the same, so any that can be read will do."""
    for target, shape in outcome.providers.items():
        form = REQUEST_FORMATS.get(target)
        if form and form.replies.read_result:
            result = form.replies.read_result(Fields(shape, f"/providers/{target}"))
            if not isinstance(result, Result):
                raise HistoryError(f"a result envelope's answer for {target} is no result")
            return joined_text(result.content)
    for shape in outcome.providers.values():
        return msgspec.json.decode(shape)  # a tool server's own result
    return f"The call's outcome is {outcome.outcome}, and no more is known."


def _chosen(end: _End | None, choice: int) -> _Reply | None:
    return next((each for each in (end and end.turns) or () if each.choice == choice), None)


def _parts(reply: _Reply, calls: list[Call], origin: str, replies: Replies) -> Iterator[Part]:
    if sorted(p.index or 0 for p in reply.parts if p.type == "call") != list(range(len(calls))):
        raise HistoryError("the turn in the end envelope does not list the stream's calls")
    # An item's id may stand for the reasoning before it, and be refused without that.
    orphaned = reply.incomplete and all(part.type != "reasoning" for part in reply.parts)
    for part in reply.parts:
        opaque = part.opaque.copy() if Fields(part.opaque).rest() is not NOTHING else NOTHING
        labels = NOTHING if orphaned else opaque
        if part.type == "call":
            call = calls[part.index or 0]
            extra = encode(attach(attach({}, call.extra), labels))
            yield call if labels is NOTHING else structs.replace(call, extra=Raw(extra))
        elif part.type == "text":
            text = Text(part.text or "", origin=origin, extra=labels)
            yield replies.cite(text, part.citations.copy()) if part.citations else text
        elif part.type == "reasoning":
            yield Reasoning(part.text, part.signature, origin=origin, extra=opaque)
        elif replies.read_native:
            yield replies.read_native(Fields(opaque))
        else:
            yield Native(Fields(opaque).peek("type") or "unknown", origin=origin, extra=opaque)


def _without_markup(parts: tuple[Part, ...], names: list[str]) -> tuple[Part, ...]:
    """A recovered call ends the text. Left there too, it would be shown to the model twice."""
    for index, part in reversed(list(enumerate(parts))):
        if isinstance(part, Text) and part.text.strip():
            prose = without_final_calls(part.text, names)
            kept = [structs.replace(part, text=prose)] if prose or part.extra != NOTHING else []
            parts = (*parts[:index], *kept, *parts[index + 1 :])
            if prose:
                break
    return parts


def _gap(end: _End | None, reply: _Reply | None) -> str | None:
    if end is None:
        return "its end envelope was not given"
    if end.turns is None:
        return "its end envelope has no `turns`, so any text and reasoning are missing"
    if reply and reply.incomplete:
        return "parts of it were lost or left out"
    return None if end.finish == "complete" else f"it ended as {shorten(end.finish, 20)}"


def _as_json(envelope: Any) -> bytes:
    if isinstance(envelope, str):
        return envelope.encode(errors="backslashreplace")
    if isinstance(envelope, bytes | bytearray | memoryview):
        return bytes(envelope)
    if isinstance(envelope, CallEnvelope):  # only its head is read from this
        envelope = {name: getattr(envelope, name) for name in _Head.__struct_fields__}
    try:
        return encode(envelope)
    except TypeError as error:
        raise HistoryError(f"this is no envelope: {error}") from None


def _decode(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise HistoryError(f"this is no envelope: {error}") from None
