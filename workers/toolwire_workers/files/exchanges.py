"""HAR files and cassettes. An exchange is a stream: the request's tools, its events, an end.

Beside the bodies and the status, only `Content-Encoding` is looked at. Other headers and URLs hold
credentials, and are never read.
"""

import re
import zlib
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import chain

from msgspec import Struct

from toolwire.schemas import LOADING_ITEMS
from toolwire_codecs.dialect import Outline, is_error, is_filler, outline_of
from toolwire_codecs.framing import HEAD_BYTES, Entry, Event, Framer, Loss
from toolwire_codecs.json.raw import JsonText, items, members, text_of, without_mark
from toolwire_codecs.providers import detect
from toolwire_codecs.records import events_in
from toolwire_codecs.unread_calls import call_names_in
from toolwire_workers.files.opening import MAX_DOCUMENT_BYTES, DamagedFileError
from toolwire_workers.files.records import LogItem, LogValue, Notice, Unreadable, failed_request

BINARY_KEY = "!!binary"
CASSETTE_KEYS = (b'"interactions"',)

_HAR_KEYS = (b'"log"', b'"entries"')
_HAR = re.compile(
    rb'\{\s*"log"\s*:\s*\{\s*"(?:version"\s*:\s*"1\.\d"|(?:creator|entries|pages|browser)")'
)
_CASSETTE = re.compile(
    rb'\{\s*(?:"(?:version|recorded_with)"\s*:[^,{}]+,\s*)?("(?:http_)?interactions")\s*:\s*\['
)
# Where VCR.py, go-vcr and Ruby's VCR keep these. `content` and `status_code` are from older httpx.
_BODIES = (("body", "base64_string"), ("body", "string"), ("body",), ("content",), ("parsed_body",))
_STATUSES = (("status", "code"), ("status_code",), ("code",))
_TOKEN_COUNTS = frozenset(("input_tokens", "inputTokens", "totalTokens", "total_tokens", "count"))
# A response that has shown no provider event by then is something else: a page, a script.
_PATIENCE = 100


class _Body(Struct):
    data: bytes
    encoding: str


class _Exchange(Struct):
    request: _Body
    status: int
    response: _Body


def archive_keys(start: bytes) -> tuple[bytes, ...]:
    """The keys that lead to the exchanges, if this is the start of a HAR file or a cassette."""
    if _HAR.match(start, 0, HEAD_BYTES):
        return _HAR_KEYS
    cassette = _CASSETTE.match(start, 0, HEAD_BYTES)
    return (cassette[1],) if cassette else ()


class Exchanges:
    """Names the exchanges of one run, so that a response recorded twice is two streams."""

    def __init__(self, limit: int, as_text: Callable[[Iterable[bytes]], Iterator[bytes]]) -> None:
        self._limit = limit
        self._as_text = as_text
        self._count = 0

    def read(self, entry: Entry) -> Iterator[LogItem]:
        line = entry.line
        try:
            exchange = (_from_har if entry.keys == _HAR_KEYS else _from_cassette)(entry.text)
        except ValueError:
            yield Unreadable(line, "the recorded request or response is cut off or damaged")
            return
        request = _outline(self._whole_text(exchange.request))
        dialect = detect(request)
        # In MCP the call is the request.
        in_request = dialect is not None and dialect.name == "mcp"
        frames = self._frames(exchange.request if in_request else exchange.response)
        first, events = _first_events(frames)
        asks_model = _asks_model(request)
        if asks_model and exchange.status >= 400:
            yield failed_request(line, exchange.status)
        answered = asks_model and exchange.status < 300
        is_read = any(detect(event) or (asks_model and is_error(event)) for event in events)
        # The stream of a response in no known dialect reports that itself.
        if is_read or (answered and _may_hold_calls(request, first, events)):
            if exchange.request.data and not request.fields:
                yield Notice(line, "the request is not JSON, so its tools are not known")
            yield from self._stream(exchange, line, _tools(request), chain(first, frames))
        elif answered and not any(event.fields for event in events):
            reason = "the response to this request was not saved, or is neither JSON nor SSE"
            yield Unreadable(line, reason)
        elif answered and "input" not in request.fields and not _counts_tokens(events):
            yield Notice(line, "the response is in no known dialect, and shows no call")

    def _whole_text(self, body: _Body) -> bytes:
        text = bytearray()
        with suppress(DamagedFileError):
            for chunk in self._as_text(_decompressed(body, self._limit)):
                text += chunk
                if len(text) > self._limit:
                    break
        return without_mark(bytes(text))

    def _frames(self, body: _Body) -> Iterator[Event | Loss]:
        framer, damage = Framer(self._limit), []
        try:
            for chunk in self._as_text(_decompressed(body, self._limit)):
                yield from (f for f in framer.feed(chunk) if isinstance(f, Event | Loss))
        except DamagedFileError as error:
            damage = [Loss(0, str(error))]
        yield from (f for f in framer.close() + damage if isinstance(f, Event | Loss))

    def _stream(
        self, exchange: _Exchange, line: int, tools: bytes | None, frames: Iterator[Event | Loss]
    ) -> Iterator[LogItem]:
        self._count += 1
        digest = blake2b(exchange.request.data + exchange.response.data, digest_size=6).hexdigest()
        name = f"http-{self._count}-{digest}"
        if tools:
            yield LogValue(b'{"stream":"%b","tools":%b}' % (name.encode(), tools), line, name)
        for frame in frames:
            if isinstance(frame, Event):
                yield LogValue(frame.text, line, name)
            else:
                yield Unreadable(line, frame.reason, (name,), own_only=True)
        yield LogValue(b'{"stream":"%b","end":true}' % name.encode(), line, name)


def _first_events(frames: Iterator[Event | Loss]) -> tuple[list[Event | Loss], list[Outline]]:
    """The frames that show what a body is, and their events. Keep-alives show nothing."""
    first: list[Event | Loss] = []
    events: list[Outline] = []
    patience = _PATIENCE
    while patience and (frame := next(frames, None)):
        first.append(frame)
        texts = events_in(frame.text) if isinstance(frame, Event) else []
        found = [_outline(text) for text in texts if isinstance(text, bytes)]
        patience -= not (found and all(map(is_filler, found)))
        events += found
    return first, events


def _from_har(entry: bytes) -> _Exchange:
    fields = JsonText(entry)

    def body(side: str, key: str) -> _Body:
        data = text_of(fields.find(side, key, "text")) or b""
        is_base64 = fields.find(side, key, "encoding") == b'"base64"'
        return _Body(b64decode(data) if is_base64 else data, _content_encoding(fields, side))

    status = _status(fields.find("response", "status"))
    return _Exchange(body("request", "postData"), status, body("response", "content"))


def _from_cassette(interaction: bytes) -> _Exchange:
    fields = JsonText(interaction)
    if fields.find("response") is None:
        raise ValueError  # YAML that is cut off is often still YAML

    def body(side: str) -> _Body:
        # `find` would look inside a body that is text, and take a key of its JSON for the body.
        is_text = (fields.find(side, "body") or b"").startswith(b'"')
        for path in [("body",)] if is_text else _BODIES:
            if (found := fields.find(side, *path)) is not None and not _is_empty_holder(found):
                binary = fields.find(side, *path, BINARY_KEY) if found.startswith(b"{") else None
                data = b64decode(binary) if binary else text_of(found) or b""
                data = b64decode(data) if path[-1] == "base64_string" else data
                return _Body(data, _content_encoding(fields, side))
        return _Body(b"", "")

    status = next(filter(None, (fields.find("response", *path) for path in _STATUSES)), None)
    return _Exchange(body("request"), _status(status), body("response"))


def _is_empty_holder(body: bytes) -> bool:
    """Such as `{"string": null}`, where a body was not saved."""
    return body.startswith(b"{") and members(body).keys() <= {"encoding", "string", "base64_string"}


def _content_encoding(fields: JsonText, side: str) -> str:
    """HAR lists its headers. A cassette maps each name to a value, or to a list of them."""
    headers = fields.find(side, "headers") or b""
    pairs: list[tuple[bytes | None, bytes | None]] = []
    if headers.startswith(b"{"):
        pairs = [(name.encode(errors="replace"), bytes(v)) for name, v in members(headers).items()]
    elif headers.startswith(b"["):
        listed = (members(header) for header in items(headers) if bytes(header).startswith(b"{"))
        pairs = [(text_of(header.get("name")), text_of(header.get("value"))) for header in listed]
    values = (value for name, value in pairs if (name or b"").lower() == b"content-encoding")
    return (next(values, None) or b"").strip(b'[]" \t\r\n').decode(errors="replace").lower()


def _decompressed(body: _Body, limit: int) -> Iterator[bytes]:
    """A body that was saved as text is decoded already. gzip is undone as in any file."""
    data, encoding = body.data, body.encoding.rpartition(",")[2].strip()
    if encoding not in ("deflate", "br", "zstd") or data.decode(errors="replace").encode() == data:
        yield data
        return
    import cramjam

    with suppress(zlib.error, cramjam.DecompressionError):
        if encoding == "deflate":
            # Some servers leave out zlib's header, whose first four bits are always these.
            inflater = zlib.decompressobj(15 if data[0] & 0x0F == 8 else -15)
            yield inflater.decompress(data, limit)
            if inflater.eof:
                return
        else:
            room = bytearray(min(limit, MAX_DOCUMENT_BYTES))
            codec = cramjam.brotli if encoding == "br" else cramjam.zstd
            yield bytes(memoryview(room)[: codec.decompress_into(data, room)])
            return
    raise DamagedFileError(f"the {encoding} data is damaged, cut off or over max_record_bytes")


def _status(text: bytes | None) -> int:
    digits = (text or b"").strip(b'"')
    return int(digits) if digits.isdigit() and len(digits) == 3 else 200


def _outline(text: bytes) -> Outline:
    """Empty for anything but a JSON object."""
    try:
        return outline_of(text)
    except ValueError:
        return Outline("", {})


def _asks_model(request: Outline) -> bool:
    keys = request.fields.keys()
    return bool(keys & {"messages", "contents"}) or ("input" in keys and "model" in keys)


def _may_hold_calls(request: Outline, frames: list[Event | Loss], events: list[Outline]) -> bool:
    if _tools(request) and any(event.fields for event in events) and not _counts_tokens(events):
        return True
    texts = (text for f in frames if isinstance(f, Event) for text in events_in(f.text))
    return any(call_names_in(text) for text in texts if isinstance(text, bytes))


def _counts_tokens(events: list[Outline]) -> bool:
    """A request for a count of tokens looks like a request for a reply."""
    return len(events) == 1 and not _TOKEN_COUNTS.isdisjoint(events[0].fields)


def _tools(request: Outline) -> bytes | None:
    tools = request.fields.get("tools") or request.fields.get("functions")
    config = bytes(request.fields.get("toolConfig", b""))
    if not tools and config.startswith(b"{"):
        tools = _outline(config).fields.get("tools")
    conversation = bytes(request.fields.get("input", b""))
    steps = items(conversation) if conversation.startswith(b"[") else []
    loading = (step for step in map(_outline, map(bytes, steps)) if step.type in LOADING_ITEMS)
    lists = [tools, *(step.fields.get("tools") for step in loading)]
    given = [bytes(each) for each in lists if each and bytes(each) != b"[]"]
    return b"[%b]" % b",".join(given) if len(given) > 1 else next(iter(given), None)
