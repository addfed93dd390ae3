"""Turn what an engine's streams have read so far into `progress` envelopes."""

from collections import deque
from collections.abc import Iterator
from typing import Literal

from toolwire.progress.envelope import ProgressEnvelope
from toolwire.progress.members import MemberScanner
from toolwire.streams.stream import Stream
from toolwire_codecs.calls import Draft
from toolwire_codecs.findings import encodable, shorten

# A record does not say which call it fed. Looking at all of them would be quadratic, so each record
# pays for a look at the newest call and at this many unfinished ones, in turn.
_LOOKS_PER_RECORD = 16
_LONGEST_LABEL = 256


class Progress:
    """Give `watch` to one engine, and `forget` each stream that it ends."""

    def __init__(self, limit: int) -> None:
        self._unread: deque[ProgressEnvelope] = deque(maxlen=limit)
        self._dropped = 0
        self._streams: dict[str, _StreamNews] = {}

    def watch(self, stream: Stream) -> None:
        news = self._streams.get(stream.name)
        if news is None or news.stream is not stream:
            news = self._streams[stream.name] = _StreamNews(stream)
        for envelope in news.gather():
            self._dropped += len(self._unread) == self._unread.maxlen
            self._unread.append(envelope)

    def forget(self, stream: str) -> None:
        self._streams.pop(stream, None)

    def take(self) -> list[ProgressEnvelope]:
        if not self._unread:
            return []
        envelopes = list(self._unread)
        self._unread.clear()
        envelopes[0].dropped, self._dropped = self._dropped, 0
        return envelopes


class _StreamNews:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._known: dict[int, int] = {}  # by choice: how many of its calls
        self._unfinished: deque[_CallNews] = deque()
        self._newest: _CallNews | None = None

    def gather(self) -> Iterator[ProgressEnvelope]:
        unfinished = self._unfinished
        looks = len(unfinished)
        for _ in range(looks if self.stream.ending else min(looks, _LOOKS_PER_RECORD)):
            yield from self._look(unfinished.popleft())
        if self._newest and looks > _LOOKS_PER_RECORD:
            yield from self._newest.gather()
        for number, choice in self.stream.response.choices.items():
            for index in range(self._known.get(number, 0), len(choice.drafts)):
                self._known[number] = index + 1
                self._newest = _CallNews(self.stream.name, number, index, choice.drafts[index])
                yield from self._look(self._newest)

    def _look(self, call: "_CallNews") -> Iterator[ProgressEnvelope]:
        yield from call.gather()
        if not call.finished:
            self._unfinished.append(call)


class _CallNews:
    def __init__(self, stream: str, choice: int, index: int, draft: Draft) -> None:
        self.finished = False
        self._stream, self._choice, self._index, self._draft = stream, choice, index, draft
        self._started = False
        self._arguments = draft.arguments
        self._scanner = MemberScanner()
        self._pieces_read = 0
        self._told: set[str] = set()

    def gather(self) -> Iterator[ProgressEnvelope]:
        draft, arguments = self._draft, self._draft.arguments
        if self.finished or draft.dropped or not draft.name:
            return
        if not self._started:
            self._started = True
            yield self._envelope("started")
        if arguments is not self._arguments:  # the provider restated them
            self._arguments, self._scanner, self._pieces_read = arguments, MemberScanner(), 0
        if arguments.overflowed or arguments.free_text:
            self.finished = True
        elif len(arguments.pieces) > self._pieces_read:
            text = "".join(arguments.pieces[self._pieces_read :])
            self._pieces_read = len(arguments.pieces)
            for member in self._scanner.feed(text):
                if member.key not in self._told:
                    self._told.add(member.key)
                    envelope = self._envelope("argument")
                    envelope.key = encodable(member.key)
                    envelope.preview, envelope.length = encodable(member.preview), member.length
                    yield envelope
            self.finished = self._scanner.done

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
