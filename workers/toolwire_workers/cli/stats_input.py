"""Files and topics into a `Tally`: envelopes as they are, and provider events once judged."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain

from toolwire.outputs import Emitted
from toolwire_codecs.records import UnreadableError
from toolwire_workers.cli.display import ProblemReport, ProgressBar
from toolwire_workers.cli.stats import Tally
from toolwire_workers.engine_options import Setup
from toolwire_workers.files.envelopes import summarize
from toolwire_workers.files.logs import LogReader
from toolwire_workers.files.records import Problem, Published
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.replay import Replay, Result
from toolwire_workers.terminal import warn


class Counting:
    """`failed` says that some input was unreadable."""

    def __init__(self, tally: Tally, setup: Setup, since: int | None) -> None:
        self.failed = False
        self._tally, self._setup, self._since = tally, setup, since
        self._needs_time = since is not None or "hour" in tally.fields
        self._undated = 0
        self._replay = Replay(setup)

    def read_files(self, paths: Sequence[str]) -> None:
        reader = LogReader(self._setup.settings.max_record_bytes, in_bulk=not self._setup.picker)
        with closing(ProgressBar(paths)) as bar:
            self._count((self._play_file(path, reader, bar) for path in paths), bar, None)

    def _play_file(self, path: str, reader: LogReader, bar: ProgressBar) -> Iterator[list[Result]]:
        """`toolwire record` saves a quiet hour as an empty file, which is no fault."""
        items = reader.read(path, bar.advance)
        if (first := next(items, None)) is None:
            yield [Problem(path, 0, "there are no envelopes or events in it", is_error=False)]
        else:
            yield from self._replay.play(path, chain([first], items), self._take)

    def read_topics(self, kafka: KafkaOptions, topics: Sequence[str]) -> None:
        from toolwire_workers.cli.topics import earliest_start, play_topic
        from toolwire_workers.kafka.recorder import Selection

        start = earliest_start(self._since, self._setup.settings)
        selections = (Selection(topic, start) for topic in topics)
        plays = (play_topic(self._replay, kafka, each, self._take) for each in selections)
        self._count(plays, ProgressBar(()), int(time.time() * 1000))

    def _count(
        self, plays: Iterable[Iterable[list[Result]]], bar: ProgressBar, now: int | None
    ) -> None:
        def tell(text: str) -> None:
            bar.erase()
            warn(text)

        with closing(ProblemReport(tell)) as problems:
            for play in plays:
                for results in play:
                    self._note(results, problems)
            self._note(self._replay.close(now), problems)
        if self._undated:
            effect = "have no hour" if self._since is None else "count whatever --since says"
            tell(
                f"{self._undated:,} envelopes have no time, so they {effect}; "
                "a topic has times, and so has its copy from toolwire record"
            )

    def _note(self, results: list[Result], problems: ProblemReport) -> None:
        for result in results:
            if isinstance(result, Emitted):
                try:
                    self._take_judged(result)
                except UnreadableError as error:
                    result = Problem(f"stream {result.envelope.stream}", 0, str(error))
            if isinstance(result, Problem):
                problems.add(result)
                self.failed |= result.is_error

    def _take_judged(self, emitted: Emitted) -> None:
        envelope = emitted.envelope
        judged = Published(1, envelope.kind, envelope.stream, emitted.encoded, 0, None)
        self._add(judged, int(emitted.last_time) if emitted.last_time > 0 else None)

    def _take(self, envelope: Published) -> None:
        self._add(envelope, envelope.origin.time if envelope.origin else None)

    def _add(self, envelope: Published, when: int | None) -> None:
        if when is not None and self._since is not None and when < self._since:
            return
        if summary := summarize(envelope):
            self._undated += when is None and self._needs_time
            self._tally.add(summary, when)
