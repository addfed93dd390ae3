"""Reading a log of any form, in constant memory."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import attrgetter

from toolwire.capture.splitter import Run
from toolwire_codecs.framing import Entry, Event, Frame, Framer, HttpHead
from toolwire_codecs.limits import MAX_RECORD_BYTES
from toolwire_codecs.providers.bedrock import event_stream
from toolwire_codecs.records import read_usual_lines, salvage_stream
from toolwire_workers.files.exchanges import Exchanges, archive_keys
from toolwire_workers.files.kafka_dumps import KCAT_REMARK, read_dumped
from toolwire_workers.files.opening import (
    CHUNK_BYTES,
    GZIP_MAGIC,
    DamagedFileError,
    as_utf8,
    peek,
    read_chunks,
    unpacked,
)
from toolwire_workers.files.records import (
    LogItem,
    LogValue,
    NamedEvents,
    NextResponse,
    Unreadable,
    UsualLines,
    failed_request,
)
from toolwire_workers.files.yaml_forms import YAML_HEAD_BYTES, shows_log, yaml_form

_LINE = attrgetter("line")
_BODY = re.compile(rb"(?:\n\r?\n|\r\r)(?=[^H].)", re.DOTALL)  # and not one more `HTTP/` head
_OTHER_YAML = "this looks like YAML, but is no cassette of VCR.py, go-vcr or Ruby's VCR"


class LogReader:
    """Reads the logs of one run. With `in_bulk`, wrapped records come as `UsualLines` if they can.

    With `follow`, which is capture's, so do bare events, as `NamedEvents`.
    Bad input never raises; it is `Unreadable`.
    """

    def __init__(
        self,
        max_record_bytes: int = MAX_RECORD_BYTES,
        *,
        in_bulk: bool = False,
        follow: Callable[[Iterable[bytes]], Run | None] | None = None,
    ) -> None:
        self._follow = follow
        self._limit = max_record_bytes
        self._in_bulk = in_bulk
        self._exchanges = Exchanges(max_record_bytes, _log_text)

    def read(self, path: str, on_read: Callable[[int], None] | None = None) -> Iterator[LogItem]:
        """`on_read` is told the size of each read from the file."""
        return self.parse(read_chunks(path, on_read))

    def parse(self, chunks: Iterable[bytes]) -> Iterator[LogItem]:
        head, text = peek(_log_text(chunks), YAML_HEAD_BYTES, shows_log)
        form = yaml_form(head)
        framer = Framer(self._limit, archive_keys)
        tail, damage = b"", ""  # `tail` is the start of the line after those read in bulk
        try:
            if form == "other":
                if len(head) < YAML_HEAD_BYTES:
                    list(text)  # it has ended already, and raises if that was by damage
                yield Unreadable(0, _OTHER_YAML, own_only=True)
                return
            if form == "cassette":
                from toolwire_workers.files.yaml_cassettes import read_interactions

                yield from self._items(read_interactions(text, self._limit))
            for chunk in text:
                chunk, tail = tail + chunk, b""
                start = 0 if framer.between_lines else chunk.find(b"\n") + 1
                end = chunk.rfind(b"\n") + 1
                yield from self._runs(framer.feed(chunk[:start]))
                may_be_usual = self._in_bulk and framer.between_lines and end <= self._limit
                if may_be_usual and start < end and (usual := read_usual_lines(chunk[start:end])):
                    yield (lines := UsualLines(framer.line, *usual))
                    framer.line += len(lines.records)
                    tail = chunk[end:]
                else:
                    yield from self._runs(framer.feed(chunk[start:]))
        except DamagedFileError as error:
            damage = str(error)
        yield from self._runs(framer.feed(tail) + framer.close())
        if damage:
            yield Unreadable(framer.line if head else 0, damage)

    def _runs(self, frames: list[Frame]) -> Iterator[LogItem]:
        """Capture has taken each item by the time the next is asked for, so it is up to date."""
        if self._follow is None:
            yield from self._items(frames)
            return
        texts = [frame.text if type(frame) is Event else b"" for frame in frames]
        at = 0
        while at < len(frames):
            if run := self._follow(map(texts.__getitem__, range(at, len(texts)))):
                start, at = at, at + len(run.events)
                yield NamedEvents(run.stream, list(map(_LINE, frames[start:at])), run.events)
            yield from self._items(frames[at : at + 1])
            at += 1

    def _items(self, frames: Iterable[Frame]) -> Iterator[LogItem]:
        for frame in frames:
            if isinstance(frame, Event):
                yield read_dumped(frame.text, frame.line) or LogValue(frame.text, frame.line)
            elif isinstance(frame, Entry):
                yield from self._exchanges.read(frame)
            elif isinstance(frame, HttpHead):
                yield NextResponse()
                if frame.status >= 400:
                    yield failed_request(frame.line, frame.status)
            elif not KCAT_REMARK.fullmatch(frame.start):
                stream = salvage_stream(frame.start)
                yield Unreadable(frame.line, frame.reason, (stream,) if stream else ())


def _log_text(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A log, or the body of a recorded response, as UTF-8. Raises `DamagedFileError`."""
    head, rest = peek(unpacked(chunks), 5)
    if head.startswith(b"HTTP/"):  # `curl -i` prints a binary body as it is
        head, rest = peek(rest, CHUNK_BYTES, _BODY.search)
        body = _BODY.search(head, 0, CHUNK_BYTES)
        if body and head.startswith((GZIP_MAGIC, b"\0"), body.end()):
            yield next(rest)[: body.end()]
            rest = unpacked(chain([head[body.end() :]], rest))
    head, rest = peek(rest, event_stream.PRELUDE_BYTES, lambda head: head[:1].strip(b"\0"))
    if not event_stream.starts_with_frame(head):
        yield from as_utf8(rest)
        return
    try:
        yield from (event + b"\n" for event in event_stream.events(rest))
    except event_stream.FrameError as error:
        raise DamagedFileError(str(error)) from None
