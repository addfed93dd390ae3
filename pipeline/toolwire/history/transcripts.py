"""Make a transcript: read it from a request body or a saved one, save it, and add to it."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import UNSET, Raw, Struct, structs

from toolwire.envelopes import CallEnvelope
from toolwire.history.context import HABITS
from toolwire.history.definitions import with_stray_schemas
from toolwire.library.digest_names import is_digest_name
from toolwire.library.results import read_output
from toolwire.schemas.definitions import CONVERSATION_KEYS
from toolwire.text_calls import IN_TEXT, RECOVERED, arguments_in
from toolwire_codecs.dialect import ABSENT
from toolwire_codecs.findings import Diagnostic, Fault
from toolwire_codecs.json.raw import replace_lone_surrogates, without_mark
from toolwire_codecs.json.values import SURROGATE, encode
from toolwire_codecs.providers import REQUEST_FORMATS, SOURCES
from toolwire_codecs.requests.fields import NOTHING, Fields, HistoryError, clear_errors, opening
from toolwire_codecs.requests.formats import Sample, calls_in
from toolwire_codecs.requests.transcript import (
    Arguments,
    Call,
    Content,
    Result,
    Text,
    Tool,
    Transcript,
    Turn,
)
from toolwire_codecs.targets import Source, legal_name

_VERSION_KEY = "toolwire_transcript"
# Where logs, batch files and count-tokens bodies keep a request.
_FRAMES = ("body", "request", "params", *HABITS.frames)
_COMMON_MISTAKE = re.compile(rb"NaN|Infinity|True|False|None|```|//|/\*|#|'")
_OFFSET = re.compile(r" \(byte (\d+)\)")

_SURROGATE_REPLACED = Diagnostic(
    "surrogate_replaced", "", "half of a surrogate pair, which no provider takes, became U+FFFD"
)

AnyCallEnvelope: TypeAlias = CallEnvelope | Mapping[str, Any] | bytes | str


# Reading and saving


def read_transcript(document: bytes | str, source: Source | None = None) -> Transcript:
    """Read a provider's request body, or what `encode_transcript` wrote.

    The provider is detected unless `source` names it. Raises `HistoryError`.
    """
    if source is not None and source not in SOURCES:
        raise HistoryError(f"unknown source {source!r}; use one of {', '.join(SOURCES)}")
    with clear_errors():
        request, mended = _unframe(document)
        if _VERSION_KEY in request:
            transcript = _read_saved(request)
        else:
            source = source or _detect(request)
            transcript = REQUEST_FORMATS[source].read(request)
            _refuse_another_dialect(transcript, source)
        transcript = with_stray_schemas(transcript)
    return _noting_surrogate(transcript) if mended else transcript


def encode_transcript(transcript: Transcript) -> bytes:
    """The transcript as one line of JSON, for `read_transcript` and `toolwire project`."""
    # The oldest version that can hold it, so that as many releases as possible can read it.
    parts = (part for turn in transcript.turns for part in turn.parts)
    linked = any(isinstance(part, Result) and part.envelope for part in parts)
    version = 2 if linked or any(turn.model for turn in transcript.turns) else 1
    with clear_errors():
        return encode({_VERSION_KEY: version, "transcript": transcript})


def _unframe(document: bytes | str) -> tuple[Fields, bool]:
    raw, mended = _compact(document)
    path = ""
    while True:
        if opening(raw) == '"' and bytes(raw)[1:2] == b"{":  # a body logged as a string
            raw, mended_inside = _compact(msgspec.json.decode(raw, type=str))
            mended |= mended_inside
        elif opening(raw) == "[" and not path:  # a bare list of messages
            raw = Raw(encode({_list_key(raw): raw}))
        request = Fields(raw, path)
        for form in REQUEST_FORMATS.values():
            if (inner := form.unframe(request)) is not None:
                return inner, mended
        frame = next((key for key in _FRAMES if request.kind(key) in ("{", '"')), None)
        if frame is None or any(key in request for key in CONVERSATION_KEYS):
            return request, mended
        raw, path = request.take_raw(frame) or raw, f"{path}/{frame}"


def _list_key(entries: Raw) -> str:
    items = Fields(Raw(encode({"messages": entries}))).objects("messages")
    return next(filter(None, (f.list_key(items) for f in REQUEST_FORMATS.values())), "messages")


def _detect(request: Fields) -> Source:
    """Tell from its content which provider a request was written for."""
    for source in SOURCES:
        if REQUEST_FORMATS[source].owns_body(request):
            return source
    if "messages" not in request:
        raise HistoryError(
            "this is neither a request nor a transcript: it has no messages, input or contents"
        )
    body = Fields(request.raw, request.path)  # a copy, since what is read is taken out
    tools, messages = body.objects("tools"), body.objects("messages")
    listed = (message for message in messages if message.kind("content") == "[")
    sample = Sample(body, tools, messages, [b for each in listed for b in each.objects("content")])
    evidence = {source: REQUEST_FORMATS[source].evidence(sample) for source in SOURCES}
    found = sorted(source for source in SOURCES if evidence[source] == max(evidence.values()))
    if len(found) > 1:
        raise HistoryError(
            f"the request mixes the shapes of {' and '.join(found)}; name its source dialect"
        )
    return found[0]


def _read_saved(saved: Fields) -> Transcript:
    version = bytes(saved.take_raw(_VERSION_KEY) or b"")
    if version not in (b"1", b"2"):
        shown = version[:20].decode(errors="replace")
        raise HistoryError(f"the transcript has version {shown}, and this toolwire reads 1 and 2")
    try:
        return msgspec.json.decode(saved.take_raw("transcript") or b"null", type=Transcript)
    except msgspec.ValidationError as error:
        raise HistoryError(f"the transcript is damaged: {error}") from None


def _refuse_another_dialect(transcript: Transcript, source: Source) -> None:
    settings = Fields(transcript.extra)
    for key in CONVERSATION_KEYS:
        if settings.holds(key) and not transcript.turns:
            raise HistoryError(f"this is no {source} request: its conversation is under `{key}`")


def _compact(document: bytes | str) -> tuple[Raw, bool]:
    """The document with every literal as it was, and whether a lone surrogate was replaced."""
    if isinstance(document, str):
        document = document.encode(errors="backslashreplace")
    document = without_mark(bytes(document))
    if not document.strip():
        raise HistoryError("the input is empty")
    mended = document
    if b"\\ud" in document or b"\\uD" in document:
        mended = replace_lone_surrogates(document, lambda digits: rb"\ufffd")
    try:
        mended.decode()
        return Raw(msgspec.json.format(mended, indent=-1)), mended != document
    except UnicodeDecodeError as error:
        raise HistoryError(f"line {_line(mended, error.start)}: the text is not UTF-8") from None
    except msgspec.DecodeError as error:
        offset = _OFFSET.search(str(error))
        at = int(offset[1]) if offset else len(mended)
        cause = _OFFSET.sub("", str(error)).removeprefix("JSON is malformed: ")
        if mistake := _COMMON_MISTAKE.match(mended, at):
            cause = f"{mistake[0].decode()} is not JSON"
        line = _line(mended, at)
        raise HistoryError(f"line {line}: expected one valid JSON value: {cause}") from None


def _noting_surrogate(transcript: Transcript) -> Transcript:
    if _SURROGATE_REPLACED in transcript.diagnostics:
        return transcript
    return structs.replace(transcript, diagnostics=(*transcript.diagnostics, _SURROGATE_REPLACED))


def _line(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1


# Appending. Each function returns a new transcript, and leaves the old one as it is.


class _EnvelopedCall(Struct):
    id: str
    name: str
    arguments: Raw = ABSENT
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
    model: str | None = None
    error: Fault | None = None
    original: str | None = None
    diagnostics: list[Diagnostic] = []

    @property
    def was_written(self) -> bool:
        """Whether `original` is the markup of a call in text, and not only its arguments."""
        rejected = self.error is not None and self.error.code == IN_TEXT
        return rejected or any(each.code == RECOVERED for each in self.diagnostics)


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
    transcript: Transcript, call_id: AnyCallEnvelope, result: Any, *, is_error: bool = False
) -> Transcript:
    """Add the result of a call, named by its envelope, its envelope's `id`, or its own id.

    Only the first two can tell calls apart that share an id. `result` is anything that
    `tool_results` takes, or a sequence of `Text`, `Data` and `Media`. Raises `HistoryError`.
    """
    if not isinstance(call_id, str) or (call_id.startswith("{") and '"kind"' in call_id):
        with clear_errors():
            read = _read_envelope(call_id)
        blank = Result(read.call.id, name=read.call.name, envelope=read.id)
    else:
        calls = (call for turn in reversed(transcript.turns) for call in calls_in(turn))
        call = next((call for call in calls if call.envelope == call_id), None)
        blank = Result(call.id, name=call.name, envelope=call_id) if call else Result(call_id)
    if _is_content(result):
        content = tuple(result)
    else:
        try:
            output = read_output(result, is_error=is_error)
        except TypeError as error:
            raise HistoryError(str(error)) from None
        transcript, text = _text(transcript, output.text)
        content, is_error = (text,), output.is_error
    answer = structs.replace(blank, content=content, is_error=is_error)
    return append_turn(transcript, Turn("user", (answer,)))


def append_call(
    transcript: Transcript,
    envelope: AnyCallEnvelope,
    result: Any = None,
    *,
    is_error: bool = False,
) -> Transcript:
    """Add the call in an envelope, typed or as JSON, and its result if there is one yet.

    The calls of one stream share a turn with what the model said just before them. A rejected
    call is answered with its error, unless `result` says it in other words. Raises `HistoryError`.
    """
    with clear_errors():
        read = _read_envelope(envelope)
        call = _call(read, transcript)
    refuse_repeats(transcript, read.stream, [read.id])
    transcript = _place(transcript, call, read)
    if read.status == "rejected":
        reason = read.error.message if read.error else "The call was rejected."
        return append_result(transcript, read.id, result or reason, is_error=True)
    if result is None:
        return transcript
    return append_result(transcript, read.id, result, is_error=is_error)


def refuse_repeats(transcript: Transcript, stream: str, envelope_ids: Collection[str]) -> None:
    """Two replies with no id have the same envelopes if they say the same, as in polling.

    The second can only have come once the first was answered.
    """
    may_recur = is_digest_name(stream)
    taken: dict[str | None, bool] = {}
    for turn in transcript.turns:
        for part in turn.parts:
            if isinstance(part, Call) or (may_recur and isinstance(part, Result)):
                taken[part.envelope] = isinstance(part, Call)
    if repeated := next(filter(taken.get, envelope_ids), None):
        raise HistoryError(
            f"the envelope {repeated} is in the transcript already; if this is a new response "
            "with an earlier one's id, give `parse` a unique `stream`"
        )


def _is_content(result: Any) -> bool:
    """An empty list is a tool's answer, as in a search that found nothing."""
    listed = isinstance(result, Sequence) and not isinstance(result, str | bytes) and result != []
    return listed and all(isinstance(part, Content) for part in result)


def _text(transcript: Transcript, text: str) -> tuple[Transcript, Text]:
    mended, replaced = SURROGATE.subn("\ufffd", text)
    return _noting_surrogate(transcript) if replaced else transcript, Text(mended)


def _read_envelope(envelope: AnyCallEnvelope) -> _Envelope:
    borrowed = None
    if isinstance(envelope, CallEnvelope):
        call = envelope.call
        if isinstance(call.arguments, Raw):
            borrowed, call = call.arguments, structs.replace(call, arguments=UNSET)
        envelope = structs.replace(envelope, call=call, providers=None, retry=None, meta=None)
    text = envelope if isinstance(envelope, bytes | str) else encode(envelope)
    try:
        read = msgspec.json.decode(_compact(text)[0], type=_Envelope)
    except msgspec.ValidationError as error:
        raise HistoryError(f"this is no call envelope: {error}") from None
    # A decoded Raw would keep the whole envelope in memory.
    read.call.arguments = borrowed or read.call.arguments.copy()
    return read


def _call(envelope: _Envelope, transcript: Transcript) -> Call:
    call = envelope.call
    if envelope.status == "rejected":
        read = Arguments.from_free_text if call.free_text else Arguments.from_text
        text = envelope.original or ""
        arguments = read(arguments_in(text, call.name) if envelope.was_written else text)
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
            continue  # an earlier response that said the same
        if turn.choice != envelope.choice:
            raise HistoryError("the envelope is from another choice; append only one of them")
        if all(later.role != "assistant" for later in turns[index + 1 :]):
            joined = structs.replace(turn, parts=(*turn.parts, call))
            return structs.replace(transcript, turns=(*turns[:index], joined, *turns[index + 1 :]))
    turn = Turn(
        "assistant",
        (call,),
        stream=envelope.stream,
        choice=envelope.choice,
        model=envelope.model,
        origin=envelope.dialect,
    )
    kept = len(turns)
    while kept and turn.extra == NOTHING and _leads_up_to(said := turns[kept - 1], turn):
        parts = (*said.parts, *turn.parts)
        turn = structs.replace(turn, parts=parts, listed=said.listed, extra=said.extra)
        kept -= 1
    return structs.replace(transcript, turns=(*turns[:kept], turn))


def _leads_up_to(said: Turn, calling: Turn) -> bool:
    """Whether a turn may be the text or the reasoning of the reply that made these calls."""
    same_speaker = said.role == "assistant" and said.origin in ("", calling.origin)
    return same_speaker and said.stream is None and not calls_in(said)
