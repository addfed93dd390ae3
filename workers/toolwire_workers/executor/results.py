"""The records of the results topic, each sure to fit it, and their way there."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

import msgspec
from msgspec import Raw, Struct

from toolwire.envelopes import CallEnvelope, EndEnvelope, Outcome, ResultEnvelope
from toolwire.library.results import read_output, tool_results
from toolwire_codecs.findings import Diagnostic, shorten
from toolwire_codecs.json.values import encode
from toolwire_codecs.limits import SMALLEST_RESULT_LIMIT
from toolwire_codecs.targets import TARGETS
from toolwire_workers.errors import BrokerError
from toolwire_workers.executor.background import Batcher
from toolwire_workers.kafka.adapters import Producer
from toolwire_workers.kafka.failures import broker_call
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.producer import deliver, open_producer
from toolwire_workers.kafka.records import (
    KEY_BYTES,
    RECORD_OVERHEAD,
    Header,
    Outgoing,
    clip,
)
from toolwire_workers.outage import Outage

MAX_RESULT_BYTES = 1_000_000

_HEADER_BYTES = 1536  # `kind`, `outcome` and the trace's
_END_FIELDS = ("v", "kind", "id", "stream", "finish", "calls", "rejected")
_SHORTENED = Diagnostic("details_omitted", "", "Only what counts the calls fits the results topic.")


class _Head(Struct):
    outcome: str


class ResultsTopic:
    """Publishing returns once the broker has the record, and rides out an outage."""

    def __init__(self, kafka: KafkaOptions, topic: str, limit: int, outage: Outage) -> None:
        self._kafka, self._topic, self._limit, self._outage = kafka, topic, limit, outage
        self.room = min(MAX_RESULT_BYTES, limit - RECORD_OVERHEAD - KEY_BYTES - _HEADER_BYTES)
        self._batcher = Batcher(self._send)
        self._producer: Producer | None = None
        self._opened = AsyncExitStack()

    async def run(self) -> None:
        async with self._opened:
            await self._batcher.run()

    async def publish_result(self, stream: str, result: bytes, trace: Mapping[str, str]) -> None:
        outcome = msgspec.json.decode(result, type=_Head).outcome.encode()
        await self._publish(stream, result, [("kind", b"result"), ("outcome", outcome)], trace)

    async def publish_end(
        self, envelope: EndEnvelope, end: bytes, trace: Mapping[str, str]
    ) -> None:
        """Pass on the bytes of `end` if they fit, and else only what counts the calls."""
        stream = envelope.stream
        if len(end) > self.room:
            fields = msgspec.json.decode(end, type=dict[str, Raw])
            kept: dict[str, Any] = {name: fields[name] for name in _END_FIELDS}
            kept["diagnostics"] = [_SHORTENED]
            if len(end := encode(kept)) > self.room:
                end = encode(kept | {"id": _short(envelope.id), "stream": _short(stream)})
        await self._publish(stream, end, [("kind", b"end")], trace)

    async def _publish(
        self, stream: str, value: bytes, headers: list[Header], trace: Mapping[str, str]
    ) -> None:
        headers += [(name, text.encode()) for name, text in trace.items()]
        await self._batcher.submit(Outgoing(self._topic, clip(stream, KEY_BYTES), value, headers))

    async def _send(self, records: list[Outgoing]) -> list[None]:
        while True:
            try:
                if self._producer is None:
                    opening = open_producer(self._kafka, self._limit)
                    self._producer = await self._opened.enter_async_context(opening)
                with broker_call(f"write to {self._topic}", self._kafka.broker_timeout_seconds):
                    await deliver(self._producer, records)
            except BrokerError as error:
                self._producer = None
                await self._opened.aclose()
                await self._outage.pause(error)
            else:
                self._outage.end()
                return [None] * len(records)


def encode_result(call: CallEnvelope, outcome: Outcome, output: Any, room: int) -> bytes:
    """The result envelope in at most `room` bytes. `output` is what the model is to be told."""
    targets = [t for t in call.retry or call.providers or () if t in TARGETS] or TARGETS

    def shaped(output: Any, limit: int) -> dict[str, dict[str, Any]]:
        shapes = tool_results(call, output, is_error=outcome != "ok", max_result_bytes=limit)
        return {target: shapes[target] for target in targets}

    limit = room // len(targets)  # each has its own copy of the output
    try:
        providers = shaped(output, limit)
    except Exception as error:  # a function may return anything
        output = f"The tool ran, but its output cannot be sent ({type(error).__name__})."
        providers = shaped(output, limit)
    result = ResultEnvelope(
        v=1,
        kind="result",
        id=call.id,
        stream=call.stream,
        choice=call.choice,
        index=call.index,
        tool=call.call.name,
        outcome=outcome,
        providers=(outcome == "rejected" and call.retry) or providers,
        meta=call.meta,
    )
    if len(encoded := encode(result)) <= room:
        return encoded
    if len(encode(result.meta)) > room // 2:
        result.meta = None
    text = read_output(output).text  # without its attachments
    while limit >= SMALLEST_RESULT_LIMIT:
        result.providers = shaped(text, limit)
        if len(encoded := encode(result)) <= room:
            return encoded
        limit //= 2
    result.providers, result.meta, result.tool = {}, None, _short(result.tool)
    if len(encode(result)) > room:
        result.id, result.stream = _short(result.id), _short(result.stream)
    return encode(result)


def _short(name: str) -> str:
    return shorten(name, 200)
