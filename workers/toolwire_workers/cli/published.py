"""What was published for the stream or call that `explain` is asked about."""

from collections.abc import Iterator

from toolwire.envelopes import CallEnvelope
from toolwire.library.decoding import decode_envelope
from toolwire_codecs.records import UnreadableError
from toolwire_workers.cli.diff import difference_of
from toolwire_workers.cli.explain import Story, call_label
from toolwire_workers.cli.findings import code_and_path
from toolwire_workers.files.envelopes import CallSummary, summarize
from toolwire_workers.files.records import Published
from toolwire_workers.kafka.records import (
    FIRST_OFFSET_HEADER,
    LAST_OFFSET_HEADER,
    SOURCE_PARTITION_HEADER,
    SOURCE_TOPIC_HEADER,
)

_OFFSET_HEADERS = (SOURCE_PARTITION_HEADER, FIRST_OFFSET_HEADER, LAST_OFFSET_HEADER)


class PublishedCalls:
    """`sources` says where a worker read these calls' streams: offsets by topic and partition."""

    def __init__(self, stream: str | None, call: str | None, since: int | None) -> None:
        self.calls: dict[bytes, CallEnvelope] = {}
        self.sources: dict[str, dict[int, range]] = {}
        self.any_envelope = False
        self._stream, self._call, self._since = stream, call, since

    @property
    def only_stream(self) -> str | None:
        """The stream in question, unless it is not known yet or several have the call's id."""
        streams = {call.stream for call in self.calls.values()}
        return streams.pop() if len(streams) == 1 else self._stream

    def take(self, envelope: Published) -> None:
        when = envelope.origin.time if envelope.origin else None
        if when is not None and self._since is not None and when < self._since:
            return
        self.any_envelope = True
        summary = summarize(envelope)
        if isinstance(summary, CallSummary):
            if summary.stream != self._stream and self._call not in (summary.id, summary.call.id):
                return
            try:
                call = decode_envelope(envelope.value)
            except ValueError:
                raise UnreadableError("the envelope is malformed") from None
            assert isinstance(call, CallEnvelope)
            self.calls[envelope.value] = call
        elif envelope.kind != "end" or envelope.stream != self._stream:
            return
        self._note_source(dict(envelope.origin.headers) if envelope.origin else {})

    def _note_source(self, headers: dict[str, bytes | None]) -> None:
        try:
            topic = (headers[SOURCE_TOPIC_HEADER] or b"").decode()
            partition, first, last = (int(headers[name] or b"") for name in _OFFSET_HEADERS)
        except (KeyError, ValueError):  # no worker wrote it
            return
        partitions = self.sources.setdefault(topic, {})
        known = partitions.get(partition, range(first, last + 1))
        partitions[partition] = range(min(known.start, first), max(known.stop, last + 1))

    def differences(self, stories: list[Story]) -> Iterator[str]:
        """A stream that was sent again has several stories, and any of them may be the one."""
        for data, call in self.calls.items():
            position = call.choice, call.index
            own = [story for story in stories if story.stream.name == call.stream]
            found = [story.encoded[position] for story in own if position in story.encoded]
            changes = [difference_of((call.stream, *position, 0), data, here) for here in found]
            if not own or None in changes:
                continue
            here = _verdict(decode_envelope(found[0])) if found else "not a call at all"
            if here == _verdict(call) and (change := changes[0]):
                here += f" but with other {', '.join((change.old or {}) | (change.new or {}))}"
            label = f"{call.stream} {call_label(*position)}"
            yield f"{label} was published as {_verdict(call)}, and here it is {here}"
        if self._stream and (self.calls or self.sources):
            published = {(call.choice, call.index) for call in self.calls.values()}
            for position in sorted({p for story in stories for p in story.encoded} - published):
                yield f"{self._stream} {call_label(*position)} is not among the published calls"


def _verdict(call: object) -> str:
    assert isinstance(call, CallEnvelope)
    return f"rejected ({code_and_path(call.error)})" if call.error else "ok"
