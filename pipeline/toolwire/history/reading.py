"""Bytes to a transcript, from a request body or a saved transcript, and back."""

import msgspec
from msgspec import Raw, structs

from toolwire.history.documents import SURROGATE_REPLACED, clear_errors, compact
from toolwire_codecs.json.values import encode
from toolwire_codecs.requests.detect import detect
from toolwire_codecs.requests.fields import Fields, HistoryError, opening
from toolwire_codecs.requests.registry import FORMATS
from toolwire_codecs.requests.transcript import SOURCES, Source, Transcript

_VERSION_KEY = "toolwire_transcript"
_CONVERSATION_KEYS = ("messages", "contents", "input")
# Where logs, batch files and count-tokens bodies keep a request.
_FRAMES = ("body", "request", "params", "generateContentRequest", "generate_content_request")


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
            source = source or detect(request)
            transcript = FORMATS[source].read(request)
            _refuse_another_dialect(transcript, source)
    if mended and SURROGATE_REPLACED not in transcript.diagnostics:
        diagnostics = (*transcript.diagnostics, SURROGATE_REPLACED)
        return structs.replace(transcript, diagnostics=diagnostics)
    return transcript


def encode_transcript(transcript: Transcript) -> bytes:
    """The transcript as one line of JSON, for `read_transcript` and `toolwire project`."""
    with clear_errors():
        return encode({_VERSION_KEY: 1, "transcript": transcript})


def _unframe(document: bytes | str) -> tuple[Fields, bool]:
    raw, mended = compact(document)
    path = ""
    while True:
        if opening(raw) == '"' and bytes(raw)[1:2] == b"{":  # a body logged as a string
            raw, mended_inside = compact(msgspec.json.decode(raw, type=str))
            mended |= mended_inside
        elif opening(raw) == "[" and not path:  # a bare list of messages
            raw = Raw(encode({_list_key(raw): raw}))
        request = Fields(raw, path)
        if request.kind("input") == "{" and "converse" in request.child("input"):
            return request.child("input").child("converse"), mended
        frame = next((key for key in _FRAMES if request.kind(key) in ("{", '"')), None)
        if frame is None or any(key in request for key in _CONVERSATION_KEYS):
            return request, mended
        raw, path = request.take_raw(frame) or raw, f"{path}/{frame}"


def _list_key(entries: Raw) -> str:
    items = Fields(Raw(encode({"messages": entries}))).objects("messages")
    if any("parts" in item for item in items):
        return "contents"
    typed = any(item.peek("type") not in (None, "message") for item in items)
    return "input" if typed else "messages"


def _read_saved(saved: Fields) -> Transcript:
    version = bytes(saved.take_raw(_VERSION_KEY) or b"")
    if version != b"1":
        shown = version[:20].decode(errors="replace")
        raise HistoryError(f"the transcript has version {shown}, and this toolwire reads 1")
    try:
        return msgspec.json.decode(saved.take_raw("transcript") or b"null", type=Transcript)
    except msgspec.ValidationError as error:
        raise HistoryError(f"the transcript is damaged: {error}") from None


def _refuse_another_dialect(transcript: Transcript, source: Source) -> None:
    settings = Fields(transcript.extra)
    for key in _CONVERSATION_KEYS:
        if settings.holds(key) and not transcript.turns:
            raise HistoryError(f"this is no {source} request: its conversation is under `{key}`")
