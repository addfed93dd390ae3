"""A recorded HTTP exchange as a stream: the request's tools, the response's events, an end.

Only bodies and the status are looked at. Headers and URLs hold credentials, and are never read.
"""

import zlib
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import chain, islice

from msgspec import Struct

from toolwire_codecs.dialect import Outline, is_error, outline_of
from toolwire_codecs.providers import detect
from toolwire_workers.files.cursor import Cursor
from toolwire_workers.files.encodings import as_text
from toolwire_workers.files.records import (
    LogRecord,
    Notice,
    Piece,
    Unreadable,
    failed_request,
    one_by_one,
)
from toolwire_workers.files.text_forms import read_text
from toolwire_workers.files.unpacking import JsonText, text_of

BINARY_KEY = "!!binary"

# A response that has shown no provider event by then is something else: a page, a script.
_PATIENCE = 100


class Exchange(Struct):
    line: int
    request: bytes
    status: int
    response: bytes


def from_har(entry: bytes, line: int) -> Exchange:
    fields = JsonText(entry)

    def body(*path: str) -> bytes:
        text = text_of(fields.find(*path, "text")) or b""
        return b64decode(text) if fields.find(*path, "encoding") == b'"base64"' else text

    status = _status(fields.find("response", "status"))
    return Exchange(line, body("request", "postData"), status, body("response", "content"))


def from_cassette(interaction: bytes, line: int) -> Exchange:
    fields = JsonText(interaction)

    def body(*paths: tuple[str, ...]) -> bytes:
        for path in paths:
            if (found := fields.find(*path)) is not None:
                binary = fields.find(*path, BINARY_KEY) if found.startswith(b"{") else None
                return b64decode(binary) if binary else text_of(found) or b""
        return b""

    # `content` and `status_code` are from older recordings of httpx.
    request = body(("request", "body"), ("request", "parsed_body"))
    response = body(
        ("response", "body", "string"), ("response", "content"), ("response", "parsed_body")
    )
    status = fields.find("response", "status", "code") or fields.find("response", "status_code")
    return Exchange(line, request, _status(status), response)


class Exchanges:
    """Names the exchanges of one run, so that a response recorded twice is two streams."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._count = 0

    def read(self, exchange: Exchange) -> Iterator[Piece]:
        request_text = self._request_text(exchange.request)
        request = _outline(request_text)
        dialect = detect(request)
        # In MCP the call is the request.
        is_mcp = dialect is not None and dialect.name == "mcp"
        records = self._records(request_text if is_mcp else exchange.response)
        first = list(islice(records, _PATIENCE))
        events = [_outline(record.value) for record in first if isinstance(record, LogRecord)]
        asks_model = _asks_model(request)
        if asks_model and exchange.status >= 400:
            yield failed_request(exchange.line, exchange.status)
        if any(detect(event) or (asks_model and is_error(event)) for event in events):
            if exchange.request and not request.fields:
                yield Notice(exchange.line, "the request is not JSON, so its tools are not known")
            yield from self._stream(exchange, _tools(request), chain(first, records))
        elif asks_model and exchange.status < 300 and not any(event.fields for event in events):
            reason = "the response to this request was not saved, or is neither JSON nor SSE"
            yield Unreadable(exchange.line, reason)

    def _request_text(self, body: bytes) -> bytes:
        cursor = Cursor(as_text([self._inflated(body)]), self._limit)
        cursor.need(self._limit)
        return bytes(cursor.data)

    def _records(self, body: bytes) -> Iterator[LogRecord | Unreadable]:
        return one_by_one(read_text(Cursor(as_text([self._inflated(body)]), self._limit)))

    def _inflated(self, body: bytes) -> bytes:
        """Undo `deflate`, `zstd` or `br`. `as_text` does gzip and Bedrock's frames."""
        if body.startswith((b"\x1f\x8b", b"\0\0")) or _is_utf8(body):
            return body
        with suppress(zlib.error):
            return zlib.decompressobj().decompress(body, self._limit)
        import cramjam

        codec = cramjam.zstd if body.startswith(b"\x28\xb5\x2f\xfd") else cramjam.brotli
        room = bytearray(min(self._limit, 1000 * len(body)))
        with suppress(cramjam.DecompressionError):
            return bytes(room[: codec.decompress_into(body, room)])
        return body

    def _stream(
        self, exchange: Exchange, tools: bytes | None, records: Iterator[LogRecord | Unreadable]
    ) -> Iterator[Piece]:
        self._count += 1
        digest = blake2b(exchange.request + exchange.response, digest_size=6).hexdigest()
        name = f"http-{self._count}-{digest}"
        if tools:
            value = b'{"stream":"%b","tools":%b}' % (name.encode(), tools)
            yield LogRecord(value, exchange.line, name)
        for record in records:
            record.line, record.stream = exchange.line, name
            yield record
        yield LogRecord(b'{"stream":"%b","end":true}' % name.encode(), exchange.line, name)


def _status(text: bytes | None) -> int:
    digits = (text or b"").strip(b'"')
    return int(digits) if digits.isdigit() and len(digits) == 3 else 200


def _is_utf8(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return True


def _outline(text: bytes) -> Outline:
    """Empty for anything but a JSON object."""
    try:
        return outline_of(text)
    except ValueError:
        return Outline("", {})


def _asks_model(request: Outline) -> bool:
    keys = request.fields.keys()
    return bool(keys & {"messages", "contents"}) or ("input" in keys and "model" in keys)


def _tools(request: Outline) -> bytes | None:
    tools = request.fields.get("tools") or request.fields.get("functions")
    config = bytes(request.fields.get("toolConfig", b""))
    if not tools and config.startswith(b"{"):
        tools = _outline(config).fields.get("tools")
    return bytes(tools) if tools and bytes(tools) != b"[]" else None
