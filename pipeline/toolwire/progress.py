"""Opt-in news of calls that are still streaming, for user interfaces."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from toolwire.envelopes import ProgressEnvelope
from toolwire.schemas.limits import Budget
from toolwire.stream import Stream
from toolwire_codecs.calls import Draft
from toolwire_codecs.findings import encodable, shorten
from toolwire_codecs.json.arguments import join_pieces
from toolwire_codecs.json.lexer import DEPTH_STEP, Lexer

# A record does not say which call it fed. Looking at all of them would be quadratic, so each record
# pays for a look at the newest call and at this many unfinished ones, in turn.
_LOOKS_PER_RECORD = 16
_MARKS_PER_RECORD = 500_000  # quotes, brackets, commas and colons, which are gone through in Python
_LONGEST_LABEL = 256
_LONGEST_PREVIEW = 1000


def watch_progress(stream: Stream) -> Callable[[], list[ProgressEnvelope]]:
    """An engine's `watch`."""
    news = _StreamNews(stream)
    return lambda: keep_newest(news.gather(), stream.response.settings.max_progress_events)


def keep_newest(envelopes: Iterable[ProgressEnvelope], limit: int) -> list[ProgressEnvelope]:
    """The first that is kept counts those that are not."""
    kept: deque[ProgressEnvelope] = deque()
    for envelope in envelopes:
        kept.append(envelope)
        if len(kept) > limit:
            dropped = kept.popleft().dropped + 1
            kept[0].dropped += dropped
    return list(kept)


class _StreamNews:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._known: dict[int, int] = {}  # by choice: how many of its calls
        self._unfinished: deque[_CallNews] = deque()
        self._newest: _CallNews | None = None
        self._marks = Budget(_MARKS_PER_RECORD)

    def gather(self) -> Iterator[ProgressEnvelope]:
        unfinished, self._marks.left = self._unfinished, _MARKS_PER_RECORD
        looks = len(unfinished)
        for _ in range(looks if self.stream.ending else min(looks, _LOOKS_PER_RECORD)):
            yield from self._look(unfinished.popleft())
        if self._newest and looks > _LOOKS_PER_RECORD:
            yield from self._newest.gather(self._marks)
        for number, choice in self.stream.response.choices.items():
            for index in range(self._known.get(number, 0), len(choice.drafts)):
                self._known[number] = index + 1
                self._newest = _CallNews(self.stream.name, number, index, choice.drafts[index])
                yield from self._look(self._newest)

    def _look(self, call: "_CallNews") -> Iterator[ProgressEnvelope]:
        yield from call.gather(self._marks)
        if not call.finished:
            self._unfinished.append(call)


class _CallNews:
    def __init__(self, stream: str, choice: int, index: int, draft: Draft) -> None:
        self.finished = False
        self._stream, self._choice, self._index, self._draft = stream, choice, index, draft
        self._started = False
        self._arguments = draft.arguments
        self._members = MemberFinder()
        self._pieces_read = 0
        self._told: set[str] = set()

    def gather(self, marks: Budget) -> Iterator[ProgressEnvelope]:
        draft, arguments = self._draft, self._draft.arguments
        if self.finished or draft.dropped or not draft.name:
            return
        if not self._started:
            self._started = True
            yield self._envelope("started")
        if arguments is not self._arguments:  # the provider restated them
            self._arguments, self._members, self._pieces_read = arguments, MemberFinder(), 0
        if arguments.overflowed or arguments.free_text:
            self.finished = True
        elif len(arguments.pieces) > self._pieces_read:
            text = "".join(arguments.pieces[self._pieces_read :])
            self._pieces_read = len(arguments.pieces)
            if len(text) > _LONGEST_PREVIEW:
                marks.charge(sum(map(text.count, '"[]{},:')))
                if marks.left < 0:
                    self.finished = True
                    return
            for member in self._members.feed(text):
                if member.key not in self._told:
                    self._told.add(member.key)
                    envelope = self._envelope("argument")
                    envelope.key = encodable(member.key)
                    envelope.preview, envelope.length = encodable(member.preview), member.length
                    yield envelope
            self.finished = self._members.done

    def _envelope(self, event: Literal["started", "argument"]) -> ProgressEnvelope:
        return ProgressEnvelope(
            v=1,
            kind="progress",
            stream=self._stream,
            choice=self._choice,
            index=self._index,
            event=event,
            tool=encodable(shorten(self._draft.name, _LONGEST_LABEL)),
            call_id=encodable(shorten(self._draft.id, _LONGEST_LABEL)) or None,
        )


class Member(Struct, frozen=True):
    key: str
    preview: str
    length: int


class MemberFinder:
    """Notices each top-level member of an object as soon as its value is complete.

    It keeps only the start of the key or value that it is in. `done`: nothing more will come.
    """

    def __init__(self) -> None:
        self.done = False
        self._lexer = Lexer()
        self._depth = 0
        self._found = False
        self._key: str | None = None  # set while its value is being read
        self._head = ""
        self._length = 0

    def feed(self, text: str) -> Iterator[Member]:
        start = 0
        for end, mark in self._lexer.marks(text):
            before = self._depth
            self._depth += DEPTH_STEP.get(mark, 0)
            if before == 0:
                self.done = mark != "{"
            elif (before > 1 and self._depth > 1) or mark in "{[":
                continue
            else:
                # A number is complete only at the comma or brace after it: 10 may become 1000.
                delimits = before == 1 and mark != '"'
                self._keep(text[start : end - delimits])
                if mark == ":":
                    self._begin_value()
                elif self._key is not None:
                    yield from self._end_value(self._key)
                elif mark == '"':
                    start = end
                    continue
                # Some servers send `{}` as a placeholder before the arguments.
                self.done |= self._depth == 0 and self._found
            if self.done:
                return
            start, self._head, self._length = end, "", 0
        self._keep(text[start:])

    def _keep(self, text: str) -> None:
        text = text if self._length else text.lstrip()
        self._head += text[: _LONGEST_PREVIEW - len(self._head)]
        self._length += len(text)

    def _begin_value(self) -> None:
        try:
            key = json.loads(join_pieces([self._head]), strict=False)
        except ValueError:  # too long to show, or not JSON
            key = None
        self._key = key if isinstance(key, str) else None

    def _end_value(self, key: str) -> Iterator[Member]:
        self._key, self._found = None, True
        preview = join_pieces([self._head])
        if self._length == len(self._head):
            preview = preview.rstrip()
            self._length = len(preview)
        if preview:
            yield Member(key, preview, self._length)
