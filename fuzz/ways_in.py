"""Every way in that a response can take, each giving its verdicts in one form."""

import dataclasses
import json
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias
from unittest import mock

import msgspec

import toolwire
from toolwire.library.intake import Numbering
from toolwire.outputs import Emitted
from toolwire.progress import watch_progress
from toolwire.schemas import ToolLoader
from toolwire.settings import Settings
from toolwire_codecs.providers import DIALECTS
from toolwire_workers.cli import explain
from toolwire_workers.engine_options import Setup
from toolwire_workers.files.logs import LogReader
from toolwire_workers.files.pick import Picker
from toolwire_workers.gateway.backlog import Backlog
from toolwire_workers.gateway.streams import OpenStream
from toolwire_workers.kafka.records import Outgoing
from toolwire_workers.publish import Destination, Upload
from toolwire_workers.replay import Replay
from toolwire_workers.worker.intake import feed_records

STREAM = "s"


class Verdict(NamedTuple):
    """What a consumer acts on. `outcome` is `ok` or the error's code."""

    choice: int
    name: str
    outcome: str
    arguments: bytes | None


Verdicts: TypeAlias = list[Verdict]

_LOADER = ToolLoader()
_SETTINGS = Settings(turns=True)


class _Head(msgspec.Struct):
    kind: str
    id: str
    choice: int = 0
    call: dict[str, msgspec.Raw] = {}
    error: dict[str, Any] = {}
    turns: msgspec.Raw = msgspec.Raw(b"null")


def verdicts(envelopes: Iterable[bytes]) -> Verdicts:
    heads = (msgspec.json.decode(envelope, type=_Head) for envelope in envelopes)
    return [
        Verdict(
            head.choice,
            msgspec.json.decode(head.call["name"]),
            head.error.get("code", "ok"),
            _canonical(head.call.get("arguments")),
        )
        for head in heads
        if head.kind == "call"
    ]


def turns(envelopes: Iterable[bytes]) -> list[Any]:
    heads = (msgspec.json.decode(envelope, type=_Head) for envelope in envelopes)
    return [json.loads(bytes(h.turns), parse_float=Decimal) for h in heads if h.kind == "end"]


def identities(envelopes: Iterable[bytes]) -> list[tuple[str, str]]:
    """Each call's `id` and outcome. A loss is worded by whoever saw it."""
    heads = (msgspec.json.decode(envelope, type=_Head) for envelope in envelopes)
    return sorted((head.id, head.error.get("code", "ok")) for head in heads if head.kind == "call")


def _canonical(arguments: msgspec.Raw | None) -> bytes | None:
    """The library hands out values, so spelling cannot be compared."""
    if arguments is None:
        return None
    return toolwire.to_json(json.loads(bytes(arguments), parse_float=Decimal))


@contextmanager
def no_short_path() -> Iterator[None]:
    with ExitStack() as stack:
        for dialect in DIALECTS.values():
            stack.enter_context(mock.patch.object(dialect.reader, "read_delta", lambda *_: False))
            stack.enter_context(mock.patch.object(dialect.reader, "read_deltas", lambda *_: 0))
            stack.enter_context(mock.patch.object(dialect.reader, "glance", lambda *_: None))
        yield


def published(
    events: Iterable[Any],
    stream: str = STREAM,
    *,
    batch_seconds: int = 1,
    max_record_bytes: int = 1 << 20,
) -> list[bytes]:
    """The values that the publisher has for the broker."""
    backlog, numbering = Backlog(1 << 30, math.inf, batch_seconds), Numbering(stream)
    backlog.fit_batches(max_record_bytes)
    with OpenStream(backlog, numbering, numbering.opening()) as opened:
        for event in events:
            opened.send(event)
    values: list[bytes] = []
    while records := backlog.oldest(math.inf):
        values += [record.value for record in records]
        backlog.settle([True] * len(records))
    return values


class Ways:
    """`tools` is JSON text."""

    def __init__(self, tools: bytes | None = None) -> None:
        self._tools = tools
        self._setup = Setup(_SETTINGS, _LOADER.load(tools) if tools else None, _LOADER, None)

    def of_log(self, log: bytes) -> dict[str, list[bytes]]:
        """The envelopes of a saved log. They are the same to the byte, but for lost records."""
        ways = {
            "replay": self.replay(log),
            "replay, a few bytes at a time": self.replay(log, step=7),
            "replay --progress": self.replay(log, watch=watch_progress),
            "explain": self._explain(log),
            "publish": self._publish(log),
        }
        with no_short_path():
            return ways | {"replay, without the short path": self.replay(log)}

    def of_body(self, body: bytes) -> dict[str, list[bytes]]:
        """The envelopes of one response's bytes, where the way in knows that it is one response."""
        pieces = [body[at : at + 11] for at in range(0, len(body), 11)]
        data = json.dumps(body.decode(errors="surrogateescape"), ensure_ascii=False)
        text = data.encode(errors="surrogateescape")
        record = b'{"stream":"s","seq":0,"await_end":true,"end":true,"data":%b}\n' % text
        picked = Picker(["stream=/id", "data=/body", "end=true"])
        return {
            "parse": self._parse(body),
            "parse, a few bytes at a time": self._parse(pieces),
            "the publisher": self._publisher(pieces),
            "the publisher, in small batches": self._publisher(pieces, max_record_bytes=1000),
            "the publisher, without batches": self._publisher(pieces, batch_seconds=0),
            "a bare Kafka record": self._bare_record(body),
            "a wrapped record": self.replay(record),
            "--pick": self.replay(b'{"id":"s","body":%b}' % text, picker=picked),
        }

    def of_objects(self, events: list[Any]) -> dict[str, Verdicts]:
        ways = {
            "parse on dicts": self._parse(events),
            "publisher on dicts": self._publisher(events),
            "publisher on dicts, without batches": self._publisher(events, batch_seconds=0),
        }
        return {way: verdicts(envelopes) for way, envelopes in ways.items()}

    def replay(
        self, log: bytes, *, step: int = 1 << 16, watch: Any = None, picker: Picker | None = None
    ) -> list[bytes]:
        run = Replay(dataclasses.replace(self._setup, picker=picker), watch)
        chunks = (log[at : at + step] for at in range(0, len(log), step))
        reader = LogReader(in_bulk=not picker, follow=run.capture.follow)
        batches = [*run.play("log", reader.parse(chunks)), run.close()]
        return [each.encoded for batch in batches for each in batch if isinstance(each, Emitted)]

    def _explain(self, log: bytes) -> list[bytes]:
        """It follows every stream, as it does in the search for a call."""
        return self.replay(log, watch=explain.Search(None, "a call", full=True).watch)

    def _publish(self, log: bytes) -> list[bytes]:
        sent: list[Outgoing] = []
        upload = Upload(Destination("t", 1, 1 << 30), None, "", sent.extend, lambda problem: None)
        upload.send("log", [log])
        return self._worker(sent)

    def _publisher(self, events: Iterable[Any], **batching: int) -> list[bytes]:
        return self._worker([Outgoing("t", None, v, []) for v in published(events, **batching)])

    def _bare_record(self, body: bytes) -> list[bytes]:
        # A value that starts with a brace is one JSON object, and a comment says that it is text.
        return self._worker([Outgoing("t", STREAM.encode(), b":\n" + body, [])])

    def _worker(self, sent: list[Outgoing]) -> list[bytes]:
        engine = self._setup.new_engine()
        records: Any = [
            SimpleNamespace(offset=n, timestamp=0, key=r.key, value=r.value, headers=r.headers)
            for n, r in enumerate(sent)
        ]
        feed_records(engine, None, records, 0, lambda: False)
        engine.close()
        return [output.encoded for output in engine.take() if isinstance(output, Emitted)]

    def _parse(self, source: Any) -> list[bytes]:
        envelopes: list[Any] = []
        with suppress(toolwire.UnreadableEventError):
            for each in toolwire.parse(
                source, tools=self._tools, settings=_SETTINGS, stream=STREAM, numbers="decimal"
            ):
                envelopes.append(each)
        return list(map(toolwire.to_json, envelopes))
