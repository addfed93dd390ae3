"""Grow a transcript. Each function returns a new one, and leaves the old one as it is."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import UNSET, Raw, Struct, structs

from toolwire.envelopes import CallEnvelope
from toolwire.history.documents import SURROGATE_REPLACED, clear_errors, compact, well_formed
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.values import encode
from toolwire_codecs.requests.arguments import Arguments
from toolwire_codecs.requests.fields import NOTHING, HistoryError
from toolwire_codecs.requests.formats import calls_in
from toolwire_codecs.requests.transcript import (
    SOURCES,
    Call,
    Content,
    Result,
    Text,
    Tool,
    Transcript,
    Turn,
)
from toolwire_codecs.targets import legal_name

_ABSENT = Raw(b"")


class _EnvelopedCall(Struct):
    id: str
    name: str
    arguments: Raw = _ABSENT
    free_text: bool = False
    opaque: Raw = NOTHING


class _Envelope(Struct):
    """What history needs of a call envelope, with the arguments left as bytes."""

    v: Literal[1]
    kind: Literal["call"]
    id: str
    stream: str
    choice: int
    status: Literal["ok", "rejected"]
    dialect: str
    call: _EnvelopedCall
    error: Fault | None = None
    original: str | None = None


def append_turn(transcript: Transcript, turn: Turn) -> Transcript:
    """Add any turn, such as the reasoning and the text that came before a call."""
    return structs.replace(transcript, turns=(*transcript.turns, turn))


def append_text(
    transcript: Transcript, role: Literal["user", "assistant"], text: str
) -> Transcript:
    """Add what the user or the model said."""
    transcript, part = _text(transcript, text)
    return append_turn(transcript, Turn(role, (part,)))


def append_result(
    transcript: Transcript,
    call_id: str,
    result: str | Sequence[Content],
    *,
    is_error: bool = False,
) -> Transcript:
    """Add the result of the call that has this id in the transcript."""
    if isinstance(result, str):
        transcript, part = _text(transcript, result)
        result = (part,)
    return append_turn(transcript, Turn("user", (Result(call_id, tuple(result), is_error),)))


def append_call(
    transcript: Transcript,
    envelope: CallEnvelope | bytes | str,
    result: str | Sequence[Content] | None = None,
    *,
    is_error: bool = False,
) -> Transcript:
    """Add the call in an envelope, typed or as JSON, and its result if there is one yet.

    The calls of one stream share a turn. A rejected call is answered with its error, unless
    `result` says it in other words. Raises `HistoryError`.
    """
    with clear_errors():
        read = _read_envelope(envelope)
        call = _call(read, transcript)
    transcript = _place(transcript, call, read)
    if read.status == "rejected":
        reason = read.error.message if read.error else "The call was rejected."
        return append_result(transcript, call.id, result or reason, is_error=True)
    if result is None:
        return transcript
    return append_result(transcript, call.id, result, is_error=is_error)


def _text(transcript: Transcript, text: str) -> tuple[Transcript, Text]:
    mended = well_formed(text)
    if mended != text and SURROGATE_REPLACED not in transcript.diagnostics:
        diagnostics = (*transcript.diagnostics, SURROGATE_REPLACED)
        transcript = structs.replace(transcript, diagnostics=diagnostics)
    return transcript, Text(mended)


def _read_envelope(envelope: CallEnvelope | bytes | str) -> _Envelope:
    borrowed = None
    if isinstance(envelope, CallEnvelope):
        call = envelope.call
        if isinstance(call.arguments, Raw):
            borrowed, call = call.arguments, structs.replace(call, arguments=UNSET)
        envelope = structs.replace(envelope, call=call, providers=None, retry=None, meta=None)
    text = envelope if isinstance(envelope, bytes | str) else encode(envelope)
    try:
        read = msgspec.json.decode(compact(text)[0], type=_Envelope)
    except msgspec.ValidationError as error:
        raise HistoryError(f"this is no call envelope: {error}") from None
    # A decoded Raw would keep the whole envelope in memory.
    read.call.arguments = borrowed or read.call.arguments.copy()
    return read


def _call(envelope: _Envelope, transcript: Transcript) -> Call:
    call = envelope.call
    if envelope.status == "rejected":
        read = Arguments.from_free_text if call.free_text else Arguments.from_text
        arguments = read(envelope.original or "")
    elif not call.arguments:
        raise HistoryError("the envelope is marked ok, but its call has no arguments")
    elif call.free_text:
        arguments = Arguments(call.arguments, free_text=True)
    else:
        arguments = Arguments.from_json(call.arguments)
    name = _defined_name(call.name, envelope.dialect, transcript)
    extra = call.opaque if call.opaque is NOTHING else call.opaque.copy()
    return Call(call.id, name, arguments, envelope.id, origin=envelope.dialect, extra=extra)


def _defined_name(name: str, dialect: str, transcript: Transcript) -> str:
    """A model calls a tool by the stand-in that it was shown; the transcript keeps the original."""
    defined = [tool.name for tool in transcript.tools if isinstance(tool, Tool)]
    if name in defined or dialect not in SOURCES:
        return name
    return next((each for each in defined if legal_name(each, dialect) == name), name)


def _place(transcript: Transcript, call: Call, envelope: _Envelope) -> Transcript:
    turns = transcript.turns
    for index, turn in enumerate(turns):
        if turn.stream != envelope.stream:
            continue
        if any(each.envelope == envelope.id for each in calls_in(turn)):
            raise HistoryError(f"the envelope {envelope.id} is in the transcript already")
        if turn.choice != envelope.choice:
            raise HistoryError("the envelope is from another choice; append only one of them")
        if all(later.role != "assistant" for later in turns[index + 1 :]):
            joined = structs.replace(turn, parts=(*turn.parts, call))
            return structs.replace(transcript, turns=(*turns[:index], joined, *turns[index + 1 :]))
    stream, choice = envelope.stream, envelope.choice
    turn = Turn("assistant", (call,), stream=stream, choice=choice, origin=envelope.dialect)
    return append_turn(transcript, turn)
