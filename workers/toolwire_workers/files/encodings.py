"""From a file's bytes to UTF-8 with `\\n` line ends, whatever it was saved as.

Each step passes on what it has at once, so that a live pipe is never kept waiting.
"""

import codecs
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain

from toolwire_workers.files import event_stream

CHUNK_BYTES = 64 * 1024

_GZIP = b"\x1f\x8b"
_MAX_GZIP_LAYERS = 3
_BODY = re.compile(rb"\n\r?\n(?=[^H].)", re.DOTALL)  # and not one more `HTTP/` head
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# Every form starts with ASCII, so without a mark the zero bytes give the encoding away.
_ZEROS = {"x000": "utf-32-le", "000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}
_ARCHIVES = {b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh": "bzip2", b"\xfd7zX": "xz"}


class DamagedFileError(Exception):
    """The rest of the file cannot be read. All before the damage has been passed on."""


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


def as_text(chunks: Iterable[bytes]) -> Iterator[bytes]:
    return _unify_line_ends(_decoded(chunks))


def _decoded(chunks: Iterable[bytes]) -> Iterator[bytes]:
    head, rest = _peek(chunks)
    for _ in range(_MAX_GZIP_LAYERS):
        if head.startswith(b"HTTP"):
            http_head, rest = _split_binary_body(rest)
            yield http_head
            head, rest = _peek(rest)
        if head.startswith(_GZIP):
            head, rest = _peek(_gunzip(rest))
    for magic, name in _ARCHIVES.items():
        if head.startswith(magic):
            raise DamagedFileError(f"this is a {name} file; unpack it, or use gzip")
    if head.startswith(b"\0"):
        head, rest = _peek(rest, event_stream.PRELUDE_BYTES)
    if event_stream.starts_with_frame(head):
        rest = _unframe(rest)
    elif encoding := _wide_encoding(head):
        rest = _transcode(rest, encoding)
    yield from rest


def _split_binary_body(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The heads that `curl -i` printed and the rest, if a binary body follows. Else all is rest."""
    seen, rest = _take_until(chunks, lambda seen: len(seen) > CHUNK_BYTES or _BODY.search(seen))
    body = _BODY.search(seen, 0, CHUNK_BYTES)
    if body and seen.startswith(b"HTTP/") and seen.startswith((_GZIP, b"\0"), body.end()):
        return seen[: body.end()], chain([seen[body.end() :]], rest)
    return b"", chain([seen], rest)


def _peek(chunks: Iterable[bytes], size: int = 4) -> tuple[bytes, Iterator[bytes]]:
    head, rest = _take_until(chunks, lambda head: len(head) >= size)
    return head, chain([head], rest)


def _take_until(
    chunks: Iterable[bytes], enough: Callable[[bytes], object]
) -> tuple[bytes, Iterator[bytes]]:
    rest = iter(chunks)
    head = b""
    try:
        while not enough(head) and (chunk := next(rest, None)) is not None:
            head += chunk
    except DamagedFileError as error:
        rest = _raise_later(error)
    return head, rest


def _raise_later(error: DamagedFileError) -> Iterator[bytes]:
    yield b""
    raise error


def _gunzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Members may follow each other, as `cat a.gz b.gz` leaves them."""
    member = None
    for chunk in chunks:
        while member or (chunk := chunk.lstrip(b"\0")):
            member = member or zlib.decompressobj(zlib.MAX_WBITS | 16)
            before = member.copy()
            try:
                text = member.decompress(chunk, CHUNK_BYTES)
            except zlib.error:
                yield _salvage(before, chunk)
                raise DamagedFileError("the gzip data is damaged") from None
            yield text
            if member.eof:
                chunk, member = member.unused_data, None
            elif not (chunk := member.unconsumed_tail) and not text:
                break
    if member:
        raise DamagedFileError("the gzip data is cut off")


def _salvage(member: "zlib._Decompress", chunk: bytes) -> bytes:
    """The text before the damage, which zlib withholds when it fails."""
    text = bytearray()
    try:
        for position in range(len(chunk)):
            text += member.decompress(chunk[position : position + 1])
    except zlib.error:
        pass
    return bytes(text)


def _unframe(chunks: Iterable[bytes]) -> Iterator[bytes]:
    try:
        for event in event_stream.events(chunks):
            yield event + b"\n"
    except event_stream.FrameError as error:
        raise DamagedFileError(str(error)) from None


def _wide_encoding(head: bytes) -> str | None:
    marked = (encoding for mark, encoding in _MARKS.items() if head.startswith(mark))
    return next(marked, None) or _ZEROS.get("".join("x" if byte else "0" for byte in head[:4]))


def _transcode(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    # A lone surrogate becomes bad UTF-8, which spoils its own record and no other.
    decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode(errors="surrogatepass")
        yield decoder.decode(b"", final=True).encode(errors="surrogatepass")
    except UnicodeDecodeError as error:
        good = error.object[: error.start].decode(encoding, "surrogatepass")
        yield good.encode(errors="surrogatepass")
        raise DamagedFileError(f"the {encoding[:6].upper()} text is cut off or damaged") from None


def _unify_line_ends(chunks: Iterable[bytes]) -> Iterator[bytes]:
    after_cr = False
    for chunk in filter(None, chunks):
        text = chunk.removeprefix(b"\n") if after_cr else chunk
        after_cr = chunk.endswith(b"\r")
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if text:
            yield text
