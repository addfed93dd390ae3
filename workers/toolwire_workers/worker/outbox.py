"""What a partition writes: records that are sure to fit their topics, gathered for one commit."""

import logging
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version

from msgspec import msgpack, structs

from toolwire.envelopes import CallEnvelope
from toolwire.outputs import DeadLetter, Emitted
from toolwire_workers.files.envelopes import is_repaired
from toolwire_workers.kafka.records import (
    FIRST_OFFSET_HEADER,
    KEY_BYTES,
    KEYLESS_HEADER,
    LAST_OFFSET_HEADER,
    OWN_HEADER_PREFIX,
    RECORD_OVERHEAD,
    SHORTENED_HEADER,
    SMALLEST_LIMIT,
    SOURCE_PARTITION_HEADER,
    SOURCE_TIMESTAMP_HEADER,
    SOURCE_TOPIC_HEADER,
    TRACE_HEADERS,
    Header,
    KafkaRecord,
    Outgoing,
    check_message_limit,
    clip,
    fitting_headers,
    headers_size,
    held_size,
    record_size,
)
from toolwire_workers.worker.journal import ROW_BYTES, Row, encode_pages
from toolwire_workers.worker.limits import Limits
from toolwire_workers.worker.options import WorkerOptions

OWN_HEADER_BYTES = 1024
PASSED_HEADER_BYTES = 4096
TOOL_NAME_BYTES = 256
REASON_BYTES = 256
# Every stream may pass on this much, however much the others do.
USUAL_PASSED_BYTES = 300
# What a record takes in memory, beside the sizes of its parts.
HELD_RECORD_BYTES = 1200

_VERSION = ("toolwire-version", version("toolwire").encode())
_decode_headers = msgpack.Decoder(list[Header]).decode

logger = logging.getLogger(__name__)


def is_own_header(name: str) -> bool:
    return name in ("kind", "status", "tool") or name.startswith(OWN_HEADER_PREFIX)


class RecordBuilder:
    """Makes Kafka records of envelopes, dead letters and journal rows."""

    def __init__(self, options: WorkerOptions, partition: int, limits: Limits) -> None:
        for topic, limit in (
            (options.output_topic, limits.output),
            (options.dead_letter_topic, limits.dead_letter),
            (options.journal, limits.journal),
        ):
            if limit < SMALLEST_LIMIT:
                check_message_limit(topic, limit)
        self._options = options
        self._partition = partition
        self._limits = limits
        self._passed_names = dict.fromkeys((*TRACE_HEADERS, *options.pass_headers))
        self._passed_bytes = min(PASSED_HEADER_BYTES, limits.output // 8)
        self._origin: list[Header] = [
            (SOURCE_TOPIC_HEADER, options.input_topic.encode()),
            (SOURCE_PARTITION_HEADER, b"%d" % partition),
            _VERSION,
        ]
        self._journal = options.journal
        self.journal_key = options.transactional_id(partition).encode()
        framing = RECORD_OVERHEAD + KEY_BYTES + OWN_HEADER_BYTES + self._passed_bytes
        self.max_envelope_bytes = limits.output - framing

    def passed_headers(self, headers: Sequence[Header]) -> list[Header]:
        """The headers that a stream's envelopes inherit. One that does not fit is left out."""
        return fitting_headers(
            [h for h in headers if h[0] in self._passed_names], self._passed_bytes
        )

    def envelope(self, emitted: Emitted, passed: Sequence[Header], now: int) -> Outgoing:
        envelope = emitted.envelope
        headers: list[Header] = [
            ("kind", envelope.kind.encode()),
            *self._origin,
            (FIRST_OFFSET_HEADER, b"%d" % emitted.first_offset),
            (LAST_OFFSET_HEADER, b"%d" % emitted.last_offset),
            (SOURCE_TIMESTAMP_HEADER, b"%d" % emitted.last_time),
            ("toolwire-time", b"%d" % now),
            *passed,
        ]
        if isinstance(envelope, CallEnvelope):
            name = clip(envelope.call.name, TOOL_NAME_BYTES)
            headers[1:1] = [("status", envelope.status.encode()), ("tool", name)]
        key = clip(envelope.stream, KEY_BYTES)
        return Outgoing(self._options.output_topic, key, emitted.encoded, headers)

    def dead_letter(self, letter: DeadLetter, now: int) -> Outgoing:
        source: KafkaRecord = letter.source
        own: list[Header] = [
            ("toolwire-error", letter.code.encode()),
            ("toolwire-reason", clip(letter.reason, REASON_BYTES)),
            *self._origin,
            ("toolwire-source-offset", b"%d" % source.offset),
            (SOURCE_TIMESTAMP_HEADER, b"%d" % source.timestamp),
            ("toolwire-time", b"%d" % now),
        ]
        key, value = source.key, source.value
        if self._limits.letters_need_keys:
            # On a compacted topic a shared key would drop letters, and no value means "delete".
            value = value or b""
            if not key:
                key = f"{self._options.input_topic}:{self._partition}:{source.offset}".encode()
                own.append((KEYLESS_HEADER, b""))
        # A dead letter that was published again carries the account of its last failure.
        replaced = {name for name, _ in own}
        kept = [header for header in source.headers if header[0] not in replaced]
        topic = self._options.dead_letter_topic
        record = Outgoing(topic, key, value, kept + own, self._partition)
        limit = self._limits.dead_letter
        if (size := record_size(record)) > limit:
            mark = (SHORTENED_HEADER, (dict(kept).get(SHORTENED_HEADER) or b"%d" % size)[:20])
            kept = [header for header in kept if header[0] != SHORTENED_HEADER]
            record.headers = [*fitting_headers(kept, limit // 4), *own, mark]
            record.key = key and key[:KEY_BYTES]
            record.value = None
            record.value = value and value[: limit - record_size(record)]
        return record

    def journal_pages(self, rows: list[Row]) -> list[Outgoing]:
        room = self._limits.journal - RECORD_OVERHEAD - len(self.journal_key)
        return [
            Outgoing(self._journal, self.journal_key, page, [], self._partition)
            for page in encode_pages(rows, room)
        ]


class PassedHeaders:
    """The headers that open streams' envelopes will inherit, within `room` bytes."""

    def __init__(self, room: int) -> None:
        self.size = 0
        self._room = room
        self._packed: dict[str, bytes] = {}
        self._warned = False

    def keep(self, stream: str, headers: list[Header]) -> None:
        if self.size > self._room and headers_size(headers) > USUAL_PASSED_BYTES:
            headers = fitting_headers(headers, USUAL_PASSED_BYTES)
            if not self._warned:
                logger.warning("open streams have too many bytes of headers; some are left out")
            self._warned = True
        if headers:
            self._packed[stream] = packed = msgpack.encode(headers)
            self.size += len(packed)

    def of(self, stream: str) -> Sequence[Header]:
        packed = self._packed.get(stream)
        return _decode_headers(packed) if packed else ()

    def drop(self, stream: str) -> None:
        self.size -= len(self._packed.pop(stream, b""))


class Outbox:
    """All that a partition has decided since its last commit. It goes out in one transaction."""

    def __init__(self) -> None:
        self.records: list[Outgoing] = []
        self.size = 0  # in memory
        self.rows: dict[str, Row] = {}

        # For metrics and logs, which count a thing only once it is committed.
        self.consumed = 0
        self.calls: Counter[tuple[str, str, str, bool]] = Counter()  # tool, model, code, repaired
        self.repairs: Counter[str] = Counter()
        self.finishes: Counter[str] = Counter()
        self.ended_at: list[int] = []
        self.dead_letters: Counter[str] = Counter()
        self.first_dead_letter: DeadLetter | None = None
        self.refused_offsets: list[int] = []

    def add_envelope(self, emitted: Emitted, record: Outgoing, passed: int, clock: int) -> None:
        self.records.append(record)
        self.size += HELD_RECORD_BYTES + len(emitted.encoded) + len(record.key or b"") + passed
        envelope = emitted.envelope
        if isinstance(envelope, CallEnvelope):
            code = envelope.error.code if envelope.error else ""
            tool, model = envelope.call.name[:TOOL_NAME_BYTES], envelope.model or ""
            self.calls[tool, model[:TOOL_NAME_BYTES], code, is_repaired(envelope)] += 1
            for diagnostic in envelope.diagnostics:
                self.repairs[diagnostic.code] += 1
        else:
            self.finishes[envelope.finish] += 1
            if envelope.finish != "timeout":
                self.ended_at.append(clock)

    def add_dead_letter(self, letter: DeadLetter, record: Outgoing | None) -> None:
        """With no `record`, the topic takes none, and the letter is only counted and logged."""
        if record is None:
            self.size += HELD_RECORD_BYTES
            self.refused_offsets.append(letter.offset)
        else:
            self.records.append(record)
            self.size += (
                len(record.key or b"") + len(record.value or b"") + held_size(record.headers)
            )
        self.dead_letters["refused" if record is None else letter.code] += 1
        self.first_dead_letter = self.first_dead_letter or structs.replace(letter, source=None)

    def add_row(self, row: Row) -> None:
        """Only a stream's last row matters, so a short stream costs the journal one."""
        self.rows.pop(row.stream, None)
        self.rows[row.stream] = row
        self.size += ROW_BYTES + len(row.stream)
