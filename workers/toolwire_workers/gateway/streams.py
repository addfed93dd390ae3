"""One response on its way to the topic."""

from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import aclosing, closing
from types import TracebackType
from typing import Any, Generic, Literal, Self, TypeVar

from toolwire.library.intake import Intake, Numbering
from toolwire.library.sources import async_pull, pull
from toolwire_codecs.json.values import encode
from toolwire_codecs.records import EventText, Record, UnreadableError, as_data
from toolwire_workers.gateway.backlog import Backlog
from toolwire_workers.gateway.batches import LossCounter, can_share_a_record
from toolwire_workers.kafka.records import Header

T = TypeVar("T")

_IMMUTABLE_TEXT = (bytes, str)


class OpenStream:
    """`send` each event, then `end` or `abort`. None of them waits, and the first ending stands.

    As a context manager, it ends with the block, and aborts if the block raises.
    """

    def __init__(
        self,
        backlog: Backlog,
        numbering: Numbering,
        opening: Record,
        headers: Sequence[Header] = (),
    ) -> None:
        self.id = numbering.stream
        self._backlog, self._numbering = backlog, numbering
        self._key = self.id.encode()
        self._intake = Intake()
        self._losses = LossCounter()
        self._ending: Literal[True, "abort"] | None = None
        self._catching_up = False
        backlog.add(self._key, encode(opening), self._losses, first=True, headers=headers)

    @property
    def lost(self) -> int:
        """Its records that are given up so far. The broker may still have one that was sent."""
        self._catch_up()
        return self._losses.lost

    def send(self, event: Any) -> None:
        """An SDK's event, a dict, or any chunk of the body."""
        if self._ending:
            return
        if not (isinstance(event, _IMMUTABLE_TEXT) and self._backlog.keep_chunk(self._key, event)):
            self._catch_up()
            self._publish(self._intake.feed(event))

    def end(self) -> None:
        """Release its calls."""
        if not self._ending:
            self._catch_up()
            self._publish(self._intake.close())
            self._finish(True)

    def abort(self) -> None:
        """Have its calls rejected as `voided`."""
        self._finish("abort")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self.abort()
        self.end()

    def _catch_up(self) -> None:
        """Read the chunks that wait in its batch. The sender does so too, when the batch is due."""
        with self._backlog.lock:
            if self._catching_up:
                return
            ending, self._catching_up = self._ending, True
            try:
                self._backlog.read_chunks(self._key, self._publish_chunks)
            finally:
                self._catching_up = False
            if self._ending and not ending:  # the collector has aborted it meanwhile
                self._publish_ending(self._ending)

    def _publish_chunks(self, chunks: list[bytes | str]) -> None:
        for chunk in chunks:
            self._intake.add(chunk)
        self._publish(self._intake.take())

    def _publish(self, events: list[EventText]) -> None:
        """A record that is dropped keeps its number, and the gap tells the worker."""
        backlog, key = self._backlog, self._key
        for event in events:
            if isinstance(event, UnreadableError):
                backlog.count_loss(self._losses)
                backlog.add(key, encode(self._numbering.event(event)), LossCounter())
                continue
            data = as_data(event)
            shares = backlog.batch_seconds and can_share_a_record(data)
            if not (shares and backlog.extend_batch(key, data)):
                record = self._numbering.event(event)
                if not (shares and backlog.begin_batch(key, record, self._losses, self._catch_up)):
                    backlog.add(key, encode(record), self._losses)

    def _finish(self, end: Literal[True, "abort"]) -> None:
        with self._backlog.lock:
            self._catch_up()
            if not self._ending:
                self._ending = end
                if not self._catching_up:
                    self._publish_ending(end)

    def _publish_ending(self, end: Literal[True, "abort"]) -> None:
        if not self._backlog.end_batch(self._key, end):
            record = encode(self._numbering.ending(end, lost=self._losses.lost > 0))
            self._backlog.add(self._key, record, self._losses, last=True)


class Relay(Generic[T]):
    """Yields a source's events unchanged, with `for` or `async for`, and publishes each.

    The stream ends when the source does. In a `with` block it ends with the block instead, which
    leaves time to `veto` it. An error, a cancellation or stopping early aborts it.
    """

    def __init__(self, source: Any, stream: OpenStream, tap: bool) -> None:
        self.id = stream.id
        self._source, self._stream, self._tap = source, stream, tap
        self._begun = self._held = self._exhausted = False

    @property
    def lost(self) -> int:
        return self._stream.lost

    def veto(self) -> None:
        """Have its calls rejected as `voided`. Events still pass. Too late once it has ended."""
        if self._exhausted and not self._held:
            raise RuntimeError("the stream has ended; to veto after the last event, use `with`")
        self._stream.abort()

    def __iter__(self) -> Generator[T, None, None]:
        self._begin()
        events = pull(self._source, self._stream.send, self._stream.abort, tap=self._tap)
        try:
            with closing(events):
                yield from events
            self._exhausted = True
        finally:
            self._conclude()

    async def __aiter__(self) -> AsyncGenerator[T, None]:
        self._begin()
        events = async_pull(self._source, self._stream.send, self._stream.abort, tap=self._tap)
        try:
            async with aclosing(events):
                async for event in events:
                    yield event
            self._exhausted = True
        finally:
            self._conclude()

    def __enter__(self) -> Self:
        self._held = True
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._held = False
        if kind:
            self._stream.abort()
        self._conclude()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.__exit__(kind)

    def _begin(self) -> None:
        if self._begun:
            raise RuntimeError("a response can be read only once")
        self._begun = True

    def _conclude(self) -> None:
        if not self._exhausted:
            self._stream.abort()
        elif not self._held:
            self._stream.end()
