"""The one place where a file's bytes become UTF-8 text, whatever they were saved as.

Each step passes on what it has at once, so that a live pipe is never kept waiting.
"""

import codecs
import gzip
import io
import json
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import Any

from toolwire_workers.errors import UsageError

CHUNK_BYTES = 64 * 1024
GZIP_MAGIC = b"\x1f\x8b"
MAX_DOCUMENT_BYTES = 256 * 1024 * 1024

_MAX_GZIP_LAYERS = 3
_ARCHIVES = {b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh": "bzip2", b"\xfd7zX": "xz"}


class DamagedFileError(Exception):
    """The rest of the file cannot be read. What came before the damage has been passed on."""


def read_chunks(path: str, on_read: Callable[[int], None] | None = None) -> Iterator[bytes]:
    """A file's bytes as they come; `-` is standard input."""
    try:
        if path == "-" and sys.stdin is None:
            raise DamagedFileError("standard input is closed")
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            while chunk := file.read1(CHUNK_BYTES):  # type: ignore[union-attr]
                if on_read:
                    on_read(len(chunk))
                yield chunk
    except OSError as error:
        raise DamagedFileError(f"cannot be read: {error.strerror or error}") from None


def read_document(path: str) -> bytes:
    """A file that is read whole: tools, a catalog, a transcript, settings. Raises `UsageError`."""
    data = bytearray()
    try:
        for chunk in as_utf8(unpacked(read_chunks(path))):
            data += chunk
            if len(data) > MAX_DOCUMENT_BYTES:
                raise UsageError(f"{path}: the file is over {MAX_DOCUMENT_BYTES:,} bytes")
        return data.decode().lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").encode()
    except DamagedFileError as error:
        raise UsageError(f"{path}: {error}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: the text is not UTF-8; save the file as UTF-8") from None


def unpacked(chunks: Iterable[bytes]) -> Iterator[bytes]:
    head, rest = peek(chunks, 4)
    for _ in range(_MAX_GZIP_LAYERS):
        if head.startswith(GZIP_MAGIC):
            head, rest = peek(_gunzipped(rest), 4)
    for magic, name in _ARCHIVES.items():
        if head.startswith(magic):
            raise DamagedFileError(f"this is a {name} file; unpack it, or use gzip")
    yield from rest


def as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """UTF-8 is passed on unchecked, so that a bad byte spoils its own record and no other."""
    head, rest = peek(chunks, 4)
    encoding = json.detect_encoding(head[:4])
    # Rotating a log by truncation leaves zeros at its start, which are no sign of a wide encoding.
    if encoding.startswith("utf-8") or not any(head[:4]):
        yield from rest
        return
    try:
        # `io.TextIOWrapper` would keep a live pipe waiting, for a line's end or for a full read.
        for text in codecs.iterdecode(rest, encoding, "surrogatepass"):
            yield text.encode(errors="surrogatepass")
    except UnicodeError:
        raise DamagedFileError(f"the {encoding[:6].upper()} text is cut off or damaged") from None


def peek(
    chunks: Iterable[bytes], size: int, enough: Callable[[bytes], object] = lambda head: False
) -> tuple[bytes, Iterator[bytes]]:
    """At least `size` bytes, or `enough`, or all that there are; and every chunk, those too."""
    rest, head = iter(chunks), b""
    try:
        while len(head) < size and not enough(head) and (chunk := next(rest, None)) is not None:
            head += chunk
    except DamagedFileError as error:
        rest = _raise_later(error)
    return head, chain([head], rest)


class ChunkFile(io.RawIOBase):
    """Chunks as a file, for the libraries that read one. A read takes what there is."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unread = self._unread
        # `GzipFile` counts on getting its two magic bytes in one read.
        while len(unread) < min(len(buffer), 2) and (chunk := next(self._chunks, b"")):
            unread = memoryview(bytes(unread) + chunk)
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        return size


def _gunzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    try:
        with gzip.GzipFile(fileobj=ChunkFile(chunks)) as file:
            while chunk := file.read1(CHUNK_BYTES):
                yield chunk
    except EOFError:
        raise DamagedFileError("the gzip data is cut off") from None
    except (gzip.BadGzipFile, zlib.error):
        raise DamagedFileError("the gzip data is damaged") from None


def _raise_later(error: DamagedFileError) -> Iterator[bytes]:
    yield b""
    raise error
