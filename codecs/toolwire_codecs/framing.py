"""The one parser from bytes to events. Files, response bodies and text in records all use it.

It reads JSON lines, JSON over many lines, arrays of events, server-sent events and the heads that
`curl -i` prints. The form is chosen anew at each event, so forms may be mixed. Whatever it cannot
read is a `Loss`, never passed over: the standard for SSE ignores an odd line, but such a line may
be the rest of a torn event. Where the input is cut into chunks never changes the result.

The parser is one generator, in which a bare `yield` waits for the next chunk.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeAlias, TypeVar

import msgspec
from msgspec import Struct

from toolwire_codecs.dialect import is_error, outline_of
from toolwire_codecs.json.lexer import Lexer
from toolwire_codecs.json.raw import is_json, text_of
from toolwire_codecs.limits import MAX_RECORD_EVENTS

DONE = b"[DONE]"
MAX_EVENT_BYTES = 64 << 20
HEAD_BYTES = 200


class Event(Struct, gc=False):
    """One JSON object with its bytes as they came, or `DONE`."""

    line: int
    text: bytes


class Loss(Struct):
    """Input that gave no event. `reason` never quotes it. `start` is how it began, if known."""

    line: int
    reason: str
    start: bytes = b""


class HttpHead(Struct):
    """An HTTP response starts here. Its headers are passed over, never kept."""

    line: int
    status: int


class Entry(Struct):
    """One item of the array that `keys` lead to in a document, such as a HAR file."""

    line: int
    text: bytes
    keys: tuple[bytes, ...]


Frame: TypeAlias = Event | Loss | HttpHead | Entry
# Given the start of an object: the keys that lead to its entries, or none if it is an event.
EntryKeys: TypeAlias = Callable[[bytes], tuple[bytes, ...]]

_T = TypeVar("_T")
_Waiting: TypeAlias = Generator[None, None, _T]

_CUT_OFF = "the JSON is cut off"
_NO_DATA = "the event is cut off before its data"
_UNEXPECTED = "expected a JSON object or an SSE field"

_SPACE = re.compile(rb"[ \t\n]*")
_INDENT = re.compile(rb"[ \t]*")
_USUAL_EVENT = re.compile(rb"(?:(event: (?!error\n)[\w.-]+\n)?(data: ))?(\{.*\}|\[DONE\])(\n+)")
_ARRAY_PUNCTUATION = re.compile(rb"[,\]\x1e]+|\[+(?=\[\[)|\[")
_TEXT_IN_BRACKETS = re.compile(rb'\[[ \t]*[^\s\[\]{"]')
_SCALAR = re.compile(rb"[\w.+-]+")
_OTHER_FORM = re.compile(rb"data:|event:|HTTP/|\[DONE\]|" + BOM_UTF8)

_FIELD = re.compile(rb"(data|event|id|retry)(?::|$)|:")
# The standard passes over unknown fields. One with JSON in it is more likely a torn `data:`.
_UNKNOWN_FIELD = re.compile(rb'[a-z][\w-]*:[^{}\[\]"]*$')
_DATA_PREFIX = re.compile(rb"(?:data(?::|$)[ \t]*)+")
_GLUED_DATA = re.compile(rb"data: ?[{\[]")
_NAME_AFTER_TORN_NAME = re.compile(rb"(?:e|ev|eve|even|event|event:.*)event:")
_FIELD_AMID_DATA = (b"id:", b"retry:", b":")
_KEEP_ALIVES = (b"ping", b"keepalive", b"keep-alive", b"heartbeat")
_WITHOUT_DATA = (*_KEEP_ALIVES, b"done", b"error")

_STATUS_LINE = re.compile(rb"HTTP/\d(?:\.\d)? (\d{3})\b")
_HEADER = re.compile(rb"(?!data:|event:)[\w!#$%&'*+.^`|~-]+:|[ \t]+[^\s{\[]")
_EVENT_STARTS = (b"{", b"[", b"data:", b"event:")

_LOSS_START_BYTES = 1100  # room for a stream's name
_MAX_STRING_NESTING = 3
_SLICE = 1 << 16
_TURNS_PER_EVENT = 2


class _Scanned(NamedTuple):
    text: bytes
    size: int  # with what was let go of
    closed: bool


class _NextLine(NamedTuple):
    skip: int  # the bytes that are not the value's, or 0 if it cannot go on
    may_start_event: bool
    in_data: bool = False  # the value is still the data of one SSE event


class _BrokenDocumentError(Exception):
    pass


def too_long(limit: int) -> str:
    return f"the record is over the limit of {limit:,} bytes (max_record_bytes)"


def too_many_events(limit: int) -> str:
    return f"the record holds over {limit:,} events (max_record_events)"


class Framer:
    """`feed` it chunks, then `close` it. It holds about `limit` bytes at most, and one chunk."""

    def __init__(
        self, limit: int = MAX_EVENT_BYTES, entry_keys: EntryKeys | None = None, *, nesting: int = 0
    ) -> None:
        self.line = 1  # of the first byte that is not yet read
        self.turns = 0  # taken off the short path, each for a line or a mark
        self._limit = limit
        self._entry_keys = entry_keys
        self._nesting = nesting  # how many JSON strings this text lay within
        self._data = bytearray()
        self._frames: list[Frame] = []
        self._closed = self._after_cr = self._reading = False
        self._indent = 0
        self._at_line_start = True  # nothing but `_indent` spaces so far on this line
        self._open_arrays = 0
        self._in_sse = False
        self._event_name = b""  # of an SSE event whose data has not come
        self._name_line = 0
        self._doubted_until = 0  # lines before this one have been gone back over once
        self._parser = self._parse()

    def feed(self, chunk: bytes) -> list[Frame]:
        if chunk:
            text = chunk.removeprefix(b"\n") if self._after_cr else chunk
            self._after_cr = chunk.endswith(b"\r")
            if b"\r" in text:
                text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            self._data += text
        return self._run()

    def close(self) -> list[Frame]:
        self._closed = True
        return self._run()

    def read_whole(self, text: bytes, most: int) -> list[Frame] | None:
        """None if there are over `most` frames, or if the text costs more than so many would."""
        frames: list[Frame] = []
        for start in range(0, len(text) + _SLICE, _SLICE):
            frames += self.feed(text[start : start + _SLICE]) if start < len(text) else self.close()
            if len(frames) > most or self.turns > _TURNS_PER_EVENT * max(most, 10_000):
                return None
        return frames

    @property
    def between_lines(self) -> bool:
        """Nothing is begun, so a caller may read whole lines itself and add them to `line`."""
        begun = self._reading or self._data or self._open_arrays or self._event_name
        return self._at_line_start and not (begun or self._indent or self._after_cr)

    def _run(self) -> list[Frame]:
        next(self._parser, None)
        frames, self._frames = self._frames, []
        return frames

    def _parse(self) -> _Waiting[None]:
        data = self._data
        while (yield from self._skip_space()):
            if self._take_usual_events():
                continue
            self._reading = True
            self.turns += 1
            if data[0] == ord("{"):
                yield from self._object()
            elif data[0] == ord('"'):
                yield from self._string()
            elif (yield from self._starts_with(DONE)):
                self._frames.append(Event(self.line, DONE))
                self._skip(len(DONE))
            elif data[0] in b",]\x1e" or (
                data[0] == ord("[") and not _TEXT_IN_BRACKETS.match((yield from self._head(20)))
            ):
                # An array is read an item at a time, so that its size does not matter.
                marks = self._take(_length(_ARRAY_PUNCTUATION, data))
                opened = marks.count(b"[") - marks.count(b"]")
                self._open_arrays = max(0, self._open_arrays + opened)
            else:
                yield from self._line_of_text()
            self._reading = False
        self._end_response()

    def _take_usual_events(self) -> bool:
        """A short path for whole JSON on whole lines, which gives what the rest would give."""
        if self._event_name or not self._at_line_start:
            return False
        data, line, size, limit = self._data, self.line, 0, self._limit
        match, keep = _USUAL_EVENT.match, self._frames.append
        while found := match(data, size, size + limit):
            name, prefix, text, line_ends = found.groups()
            if not is_json(text) and (name or text != DONE):
                break
            if prefix:
                self._in_sse = True
            elif self._entry_keys and self._entry_keys(text):
                break
            if name:
                line += 1
            keep(Event(line, text))
            line += len(line_ends)
            size = found.end()
        if size:
            del data[:size]
            self.line, self._indent = line, 0
        return size > 0

    def _line_of_text(self) -> _Waiting[None]:
        head = yield from self._head(HEAD_BYTES)
        if status_line := _STATUS_LINE.match(head):
            yield from self._http_head(int(status_line[1]))
        elif prefix := _length(_DATA_PREFIX, head):
            yield from self._data_field(prefix, head[prefix:].rstrip())
        elif (end := (yield from self._line_end())) is None:
            self._lose(too_long(self._limit))
            yield from self._skip_line()
        elif _FIELD.match(head) or (self._in_sse and _UNKNOWN_FIELD.match(head)):
            self._other_field(end)
        else:
            self._lose(_UNEXPECTED, self._take(end)[:_LOSS_START_BYTES])

    def _end_response(self) -> None:
        just_named = self.line - self._at_line_start == self._name_line
        if just_named and self._event_name not in (b"", b"error"):
            self._frames.append(Loss(self._name_line, _NO_DATA))
            self._event_name = b""
        self._end_event_without_data()
        if self._open_arrays:
            self._open_arrays = 0
            self._lose("the JSON array is cut off")

    def _lose(self, reason: str, start: bytes = b"") -> None:
        self._frames.append(Loss(self.line, reason, start))

    # JSON

    def _object(self) -> _Waiting[None]:
        data, line = self._data, self.line
        if self._entry_keys:
            while len(data) < HEAD_BYTES and b"}" not in data and (yield from self._more()):
                pass
            if keys := self._entry_keys(bytes(data[:HEAD_BYTES])):
                yield from self._document(keys)
                return
        value = yield from self._value(whole_line=self._at_line_start)
        self._frames.append(Event(line, value) if isinstance(value, bytes) else value)

    def _string(self) -> _Waiting[None]:
        """`"[DONE]"`, or events that were encoded twice."""
        line, indent = self.line, self._indent
        value = yield from self._value()
        if isinstance(value, Loss):
            self._frames.append(value)
            return
        try:
            text = text_of(value) or b""
        except ValueError:
            text = b""
        if self._nesting < _MAX_STRING_NESTING and text.lstrip().startswith(_EVENT_STARTS):
            inner = Framer(self._limit, nesting=self._nesting + 1)
            frames = inner.read_whole(text, MAX_RECORD_EVENTS)
            self.turns += inner.turns
            for frame in (
                [Loss(0, too_many_events(MAX_RECORD_EVENTS))] if frames is None else frames
            ):
                frame.line = line
                self._frames.append(frame)
        else:
            self._frames.append(Loss(line, f"{_UNEXPECTED}, not a string"))
            yield from self._skip_rest_of_value(indent)

    def _value(
        self, *, whole_line: bool = False, in_data: bool = False, in_document: bool = False
    ) -> _Waiting[bytes | Loss]:
        """Take the container or string that is next. `whole_line`: it likely fills its line."""
        data, line, indent = self._data, self.line, self._indent
        if whole_line and not self._open_arrays:
            end = yield from self._line_end(or_brace=True)
            if end is not None and is_json(text := bytes(data[:end]).rstrip(b" \t")):
                self._skip(end)
                return text
        seek_end = in_document or self._open_arrays > 0
        text, size, closed = yield from self._scan(in_data, seek_end)
        if not closed:
            yield from self._skip_rest_of_value(indent)
            self._open_arrays = 0  # their ends may be lost too, which needs no second report
        if size > self._limit:
            return Loss(line, too_long(self._limit))
        start = text[:_LOSS_START_BYTES].partition(b"\n")[0]
        if not closed:
            # A log that merely stops, as one that is still being written does, blames no stream.
            return Loss(line, _CUT_OFF, start if data else b"")
        return text if is_json(text, tolerant=True) else Loss(line, "the JSON is malformed", start)

    def _scan(self, in_data: bool, seek_end: bool) -> _Waiting[_Scanned]:
        """Read to the end of a value.

        A torn value must not swallow the events after it. So a line within it that could also
        start an event is noted, and reading goes back there if the value never closes. Text over
        the limit is let go of, and with `seek_end` followed to its end all the same.
        """
        data, indent, lexer = self._data, self._indent, Lexer()
        pieces: list[bytes] = []
        at = let_go = 0
        restart, window, last_byte = None, 256, b""
        while at < len(data) or (yield from self._more()):
            if at + let_go > self._limit:
                if restart is not None or not seek_end:
                    break
                self._skip(at)
                pieces, at, let_go = [], 0, let_go + at
            if data[at] == ord("\n"):
                if lexer.in_string:
                    break
                self.turns += 1
                skip, may_start, in_data = yield from self._next_line(at, indent, in_data)
                if may_start:
                    if not skip or last_byte not in b":,[" or self.line < self._doubted_until:
                        break
                    restart = at if restart is None else restart
                pieces.append(b"\n")
                at += skip
                continue
            line_end = data.find(b"\n", at, at + window)
            piece = bytes(data[at : at + window if line_end < 0 else line_end])
            end = lexer.find_end(piece.decode("latin-1"))
            pieces.append(piece := piece[:end])
            at, window = at + len(piece), min(2 * window, 1 << 13)
            last_byte = piece.rstrip()[-1:] or last_byte
            if end is not None and (restart is None or at + let_go <= self._limit):
                self._skip(at)
                return _Scanned(b"".join(pieces), at + let_go, closed=True)
        if restart is not None:
            self._doubted_until = self.line + data.count(b"\n", 0, at)
            at = restart
        self._skip(at)
        return _Scanned(b"".join(pieces), at + let_go, closed=False)

    def _next_line(self, at: int, indent: int, in_data: bool) -> _Waiting[_NextLine]:
        """Look at the line after the line end at `at`, from within a value."""
        size = min(indent, 1000) + HEAD_BYTES
        head = yield from self._head(size, at + 1)
        margin = min(_length(_INDENT, head), indent)
        head = head[margin:]
        if in_data and (prefix := _length(_DATA_PREFIX, head)):
            may_start_event = head.startswith((b"{", b"["), prefix)
            return _NextLine(1 + margin + prefix, may_start_event, in_data=True)
        if in_data and head.startswith(_FIELD_AMID_DATA) and len(head) < HEAD_BYTES:
            return _NextLine(1 + margin + len(head), may_start_event=False, in_data=True)
        if _OTHER_FORM.match(head):
            return _NextLine(0, may_start_event=True)
        return _NextLine(1, may_start_event=head.startswith((b"{", b"[")))

    def _skip_rest_of_value(self, indent: int) -> _Waiting[None]:
        """Pass over the rest of this line, and the lines that go on with the same value."""
        yield from self._skip_line()
        while (yield from self._skip_space()):
            goes_on = self._indent > indent or self._data[0] in b'"]}'
            if not goes_on or _OTHER_FORM.match((yield from self._head(8))):
                return
            yield from self._skip_line()

    # Documents that hold their entries in one array

    def _document(self, keys: tuple[bytes, ...]) -> _Waiting[None]:
        indent = self._indent
        try:
            yield from self._container(keys, 0)
        except _BrokenDocumentError as error:
            self._frames.append(Loss(error.args[0], _CUT_OFF))
            if not self._at_line_start or self._indent > indent:
                yield from self._skip_rest_of_value(indent)

    def _container(self, keys: tuple[bytes, ...], level: int) -> _Waiting[None]:
        """Walk the object that holds `keys[level]`, or, after the last key, the array."""
        self._skip(1)
        while (byte := (yield from self._next_byte())) not in b"]}":
            line = self.line
            if byte == ord(","):
                self._skip(1)
            elif level == len(keys):
                item = yield from self._member()
                self._frames.append(Entry(line, item, keys) if isinstance(item, bytes) else item)
            else:
                key = yield from self._member()
                if (yield from self._next_byte()) != ord(":"):
                    raise _BrokenDocumentError(self.line)
                self._skip(1)
                opener = ord("{" if keys[level + 1 :] else "[")
                if (yield from self._next_byte()) == opener and key == keys[level]:
                    yield from self._container(keys, level + 1)
                else:
                    yield from self._member()
        self._skip(1)

    def _next_byte(self) -> _Waiting[int]:
        if not (yield from self._skip_space()):
            raise _BrokenDocumentError(self.line)
        return self._data[0]

    def _member(self) -> _Waiting[bytes | Loss]:
        line = self.line
        if self._data[0] in b'{["':
            value = yield from self._value(in_document=True)
            if isinstance(value, bytes) or value.reason != _CUT_OFF:
                return value
        elif size := _length(_SCALAR, (yield from self._head(HEAD_BYTES))):
            return self._take(size)
        raise _BrokenDocumentError(line)

    # Server-sent events

    def _data_field(self, prefix: int, text: bytes) -> _Waiting[None]:
        """`text` is the start of what follows the prefix."""
        line, whole_line = self.line, self._at_line_start
        self._in_sse = True
        self._skip(prefix)
        if not text:
            yield from self._empty_data()
            return
        name, self._event_name = self._event_name, b""
        if text.startswith(b"{"):
            value = yield from self._value(whole_line=whole_line, in_data=True)
            if isinstance(value, Loss):
                self._frames.append(value)
            if name == b"error":
                self._frames.append(_error(line, value if isinstance(value, bytes) else b""))
            elif isinstance(value, bytes):
                self._frames.append(Event(line, value))
        elif name == b"error":
            self._frames.append(_error(line, text))
            yield from self._skip_line()
        elif text in _KEEP_ALIVES or (name in _KEEP_ALIVES and b"{" not in text):
            yield from self._skip_line()
        elif not text.startswith((b"[", b'"')):  # those are read next, as if they stood alone
            self._lose(_UNEXPECTED)
            yield from self._skip_line()

    def _empty_data(self) -> _Waiting[None]:
        """Servers send this to keep a connection alive, so it is seldom a loss."""
        if self._event_name == b"error" or (yield from self._starts_with(b"\ndata:")):
            return
        if not self._data or _carries_fragment(self._event_name):
            self._event_name = b""
            self._lose(_NO_DATA)

    def _other_field(self, end: int) -> None:
        data = self._data
        self._in_sse = True
        if data[0] == ord(":"):
            if _is_end_of_json(self._take(end)):
                self._lose("the start of the line is missing")
            return
        # A torn field may have the next event on its line.
        glued = _GLUED_DATA.search(data, 1, end)
        text = self._take(glued.start() if glued else end)
        torn = _NAME_AFTER_TORN_NAME.match(text)
        if torn or (_FIELD.match(text) and text.startswith(b"event")):
            follows_name = self._event_name and self.line == self._name_line + 1
            if torn or (follows_name and self._event_name not in _WITHOUT_DATA):
                self._lose("the event before this one has no data")
            else:
                self._end_event_without_data()
            self._event_name = text.rpartition(b"event:")[2].strip() or b"message"
            self._name_line = self.line

    def _end_event_without_data(self) -> None:
        name, self._event_name = self._event_name, b""
        if name == b"error":
            self._frames.append(_error(self._name_line, b""))
        elif _carries_fragment(name):
            self._lose("the event before this one has no data")

    # HTTP

    def _http_head(self, status: int) -> _Waiting[None]:
        self._end_response()
        self._frames.append(HttpHead(self.line, status))
        yield from self._skip_line()
        while _HEADER.match((yield from self._head(HEAD_BYTES))):
            yield from self._skip_line()
        if status < 300 or not (yield from self._skip_space()):
            return
        if (yield from self._head(8)).startswith(_EVENT_STARTS):
            return
        # The page of a redirect or an error. It often lacks its last line end.
        while self._data or (yield from self._more()):
            end = yield from self._line_end()
            if found := _STATUS_LINE.search(self._data, 0, self._limit if end is None else end):
                self._skip(found.start())
                return
            yield from self._skip_line()

    # The text that is not yet read

    def _more(self) -> _Waiting[bool]:
        """False at the end."""
        size = len(self._data)
        while len(self._data) == size and not self._closed:
            yield
        return len(self._data) > size

    def _starts_with(self, prefix: bytes) -> _Waiting[bool]:
        data = self._data
        while len(data) < len(prefix) and prefix.startswith(data) and (yield from self._more()):
            pass
        return data.startswith(prefix)

    def _head(self, size: int, start: int = 0) -> _Waiting[bytes]:
        """The rest of the line from `start`, up to `size` bytes of it."""
        data, stop = self._data, start + size
        while (end := data.find(b"\n", start, stop)) < 0:
            if len(data) >= stop or not (yield from self._more()):
                return bytes(data[start:stop])
        return bytes(data[start:end])

    def _line_end(self, *, or_brace: bool = False) -> _Waiting[int | None]:
        """Where this line ends, or None if that is beyond the limit.

        With `or_brace`, text that stops at a closing brace is not kept waiting for its line end.
        """
        data, searched = self._data, 0
        while (end := data.find(b"\n", searched, self._limit + 1)) < 0:
            if (searched := len(data)) > self._limit:
                return None
            if (or_brace and data.endswith(b"}")) or not (yield from self._more()):
                return searched
        return end

    def _skip_space(self) -> _Waiting[bool]:
        """Go to the next thing written. False at the end."""
        data = self._data
        while data or (yield from self._more()):
            if size := _length(_SPACE, data):
                self._skip(size)
            elif data[0] == BOM_UTF8[0] and (yield from self._starts_with(BOM_UTF8)):
                del data[: len(BOM_UTF8)]  # `cat` leaves them in mid-file too
            else:
                return True
        return False

    def _skip_line(self) -> _Waiting[None]:
        """Go to the start of the next line, however far that is, without keeping this one."""
        data = self._data
        while (end := data.find(b"\n")) < 0:
            self._skip(len(data))
            if not (yield from self._more()):
                return
        self._skip(end + 1)

    def _take(self, size: int) -> bytes:
        text = bytes(self._data[:size])
        self._skip(size)
        return text

    def _skip(self, size: int) -> None:
        data = self._data
        if start := data.rfind(b"\n", 0, size) + 1:
            self.line += data.count(b"\n", 0, start)
            self._at_line_start, self._indent = True, 0
        if self._at_line_start and start < size:
            spaces = _length(_INDENT, data, start, size)
            self._indent += spaces
            self._at_line_start = start + spaces == size
        del data[:size]


def _length(
    pattern: re.Pattern[bytes], data: bytes | bytearray, start: int = 0, end: int | None = None
) -> int:
    found = pattern.match(data, start, len(data) if end is None else end)
    return found.end() - start if found else 0


def _error(line: int, data: bytes) -> Event:
    """Some servers say that an event is an error only in its name."""
    if not data.startswith(b"{"):
        data = msgspec.json.encode(data.decode(errors="replace") or "no reason was given")
    else:
        try:
            if is_error(outline_of(data)):
                return Event(line, data)
        except ValueError:
            pass
    return Event(line, b'{"type":"error","error":%b}' % data)


def _carries_fragment(event_name: bytes) -> bool:
    """Other events may lack data, as `event: done` does, but these exist only to carry it."""
    return event_name.endswith(b"delta")


def _is_end_of_json(comment: bytes) -> bool:
    """A line that has lost its start at a colon looks like a comment, but is no whole value."""
    comment = comment.rstrip(b" \t,]")
    if not comment.endswith(b"}"):
        return False
    if b'"' not in comment:
        return comment.count(b"}") > comment.count(b"{")
    words, brace, rest = comment.partition(b"{")
    return b'"' in words or not is_json(brace + rest)
