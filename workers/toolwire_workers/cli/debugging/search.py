"""Replay a log once, and keep the stories of the streams that were asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from toolwire.engine import Engine
from toolwire.envelopes import EndEnvelope
from toolwire.outputs import Emitted
from toolwire.streams.stream import Stream
from toolwire_workers.cli.debugging.story import Story
from toolwire_workers.engine_options import Setup
from toolwire_workers.replay import Problem, replay_files

_EXAMPLES = 5


@dataclass(frozen=True)
class _WatchedSetup(Setup):
    watch: Callable[[Stream], None]

    def new_engine(self, name_streams: bool = False) -> Engine:
        return Engine(
            self.settings,
            tools=self.tools,
            loader=self.loader,
            name_streams=name_streams,
            watch=self.watch,
        )


class Search:
    """For a call, every open stream is followed, since a pipe cannot be read a second time."""

    def __init__(self, stream: str | None, call: str | None, full: bool) -> None:
        self._stream, self._call, self._full = stream, call, full
        # By name and first line, because a name may come back once it is forgotten.
        self._stories: dict[tuple[str, int], Story] = {}
        self._seen: dict[str, None] = {}

    def run(self, path: str, setup: Setup, max_record_bytes: int) -> Iterator[Story | Problem]:
        watched = _WatchedSetup(
            setup.settings, setup.tools, setup.loader, setup.picker, self._watch
        )
        for results in replay_files([path], watched, max_record_bytes):
            for result in results:
                if isinstance(result, Problem):
                    yield result
                elif isinstance(result, Emitted) and (story := self._conclude(result)):
                    yield story

    def disappointment(self) -> str:
        noun, wanted = ("stream", self._stream) if self._call is None else ("call", self._call)
        others = f"; the first {noun}s there: {', '.join(self._seen)}" if self._seen else ""
        return f"the log has no {noun} {wanted!r}{others}"

    def _watch(self, stream: Stream) -> None:
        if self._stream in (None, stream.name):
            key = (stream.name, stream.first_offset)
            if key not in self._stories:
                self._stories[key] = Story(stream, self._full)
            self._stories[key].note_record()

    def _conclude(self, emitted: Emitted) -> Story | None:
        envelope = emitted.envelope
        key = (envelope.stream, emitted.first_offset)
        if not isinstance(envelope, EndEnvelope):
            self._remember(envelope.stream if self._call is None else envelope.call.id)
            if key in self._stories:
                self._stories[key].calls.append(envelope)
            return None
        if self._call is None:
            self._remember(envelope.stream)
        if story := self._stories.pop(key, None):
            story.note_end(envelope)
        return story if story and (self._call is None or self._call in story.call_ids) else None

    def _remember(self, name: str) -> None:
        if len(self._seen) < _EXAMPLES:
            self._seen[name[:100]] = None
