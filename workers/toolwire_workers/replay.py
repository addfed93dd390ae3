"""Driving engines over log files: the loop behind `replay` and `explain`."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count, repeat
from typing import TypeAlias

from toolwire.capture import Partition
from toolwire.engine import Engine, Watch
from toolwire.envelopes import CallEnvelope, ProgressEnvelope
from toolwire.outputs import DeadLetter, Emitted
from toolwire_codecs.records import Record, UnreadableError, as_data
from toolwire_workers.engine_options import Setup
from toolwire_workers.files.capturing import LogCapture, Named, partition_of
from toolwire_workers.files.envelopes import NOT_EVENTS, mark_envelopes
from toolwire_workers.files.logs import LogReader
from toolwire_workers.files.records import (
    LogItem,
    NamedEvents,
    Notice,
    Problem,
    Published,
    UsualLines,
)

Result: TypeAlias = Emitted | ProgressEnvelope | Problem


def replay_files(
    paths: Iterable[str],
    setup: Setup,
    on_read: Callable[[int], None] | None = None,
    watch: Watch | None = None,
) -> Iterator[list[Result]]:
    """Envelopes and problems in order, in batches. Each batch comes before the next read."""
    run = Replay(setup, watch)
    limit, follow = setup.settings.max_record_bytes, run.capture.follow
    reader = LogReader(limit, in_bulk=setup.picker is None, follow=follow)
    for path in paths:
        yield from run.play(path, reader.read(path, on_read))
    if results := run.close():
        yield results


class Replay:
    """One engine for plain records, and one for each partition of a Kafka dump.

    Their offsets are line numbers, and their sources are paths.
    """

    def __init__(self, setup: Setup, watch: Watch | None = None) -> None:
        self._setup, self._watch = setup, watch
        self.capture = LogCapture(setup.picker)
        self._engines: dict[Partition, Engine] = {}
        self._untried = set(setup.loader.overrides)

    def play(
        self,
        path: str,
        items: Iterable[LogItem],
        take_envelope: Callable[[Published], None] | None = None,
    ) -> Iterator[list[Result]]:
        """Without `take_envelope`, envelopes among the items are a problem, which is told once.

        It may raise `UnreadableError`.
        """
        told = False
        if take_envelope or not self._setup.picker:
            items = mark_envelopes(items)
        for item in self.capture.file(items):
            if isinstance(item, Published):
                if take_envelope:
                    try:
                        take_envelope(item)
                    except UnreadableError as cause:
                        yield [Problem(path, item.line, str(cause))]
                elif not told:
                    told = True
                    yield [Problem(path, 0, NOT_EVENTS)]
                continue
            if isinstance(item, Notice):
                yield [Problem(path, item.line, item.text, is_error=False)]
                continue
            if isinstance(item, Named):
                engine = self._engine(item.partition)
                if item.origin and item.origin.time is not None:
                    item.record.ts = item.origin.time
                engine.feed(item.record, item.size, item.line, path)
            elif isinstance(item, UsualLines):
                engine = self._engine(None)
                places = count(item.line), repeat(path), repeat(None)
                engine.feed_all(zip(item.records, item.sizes, *places, strict=False))
            elif isinstance(item, NamedEvents):
                engine = self._engine(None)
                placed = zip(item.lines, item.events, strict=True)
                while other := engine.feed_deltas(item.stream, placed, sequenced=False):
                    line, event = other
                    engine.feed(Record(item.stream, data=as_data(event)), len(event), line, path)
            else:
                engine = self._engine(partition_of(item.origin))
                error = UnreadableError(item.reason, *item.streams)
                engine.unreadable(error, item.line, path)
            if engine.outputs and (results := self._take(engine)):
                yield results

    def close(self, now: int | None = None) -> list[Result]:
        """With `now`, streams that a worker would have timed out by then end that way."""
        for engine in self._engines.values():
            if now is not None:
                engine.expire(now)
            engine.close()
        results = [result for engine in self._engines.values() for result in self._take(engine)]
        if self._untried:
            reason = f"no call tried the new definition of {', '.join(sorted(self._untried))}"
            results.append(Problem(self._setup.override_tools or "", 0, reason, is_error=False))
        return results

    def _take(self, engine: Engine) -> list[Result]:
        results = _results(engine)
        if self._untried:
            envelopes = (result.envelope for result in results if isinstance(result, Emitted))
            calls = (envelope for envelope in envelopes if isinstance(envelope, CallEnvelope))
            self._untried.difference_update(envelope.call.name for envelope in calls)
        return results

    def _engine(self, partition: Partition) -> Engine:
        if (engine := self._engines.get(partition)) is None:
            engine = self._engines[partition] = self._setup.new_engine(self._watch)
        return engine


def _results(engine: Engine) -> list[Result]:
    results: list[Result] = []
    for output in engine.take():
        if isinstance(output, (Emitted, ProgressEnvelope)):
            results.append(output)
        elif isinstance(output, DeadLetter):
            is_error = output.code != "late"  # that was read, so it is only a warning
            results.append(Problem(output.source, output.offset, output.reason, is_error))
    return results
