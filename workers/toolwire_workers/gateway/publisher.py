"""The publisher: one for a process, shared by all its threads and tasks."""

import atexit
import math
import os
from collections.abc import AsyncIterable, Iterable, Mapping
from threading import Lock
from typing import Any, Self, TypeVar, overload
from uuid import uuid4

import anyio

from toolwire.library.intake import Numbering, encode_meta
from toolwire.library.tools import encode_tools
from toolwire_codecs.targets import TARGETS, Target
from toolwire_workers.gateway.backlog import Backlog, Counts
from toolwire_workers.gateway.sender import Sender
from toolwire_workers.gateway.streams import OpenStream, Relay
from toolwire_workers.kafka.options import KafkaOptions, checked_options
from toolwire_workers.kafka.records import OWN_HEADER_PREFIX, Header
from toolwire_workers.tracing import active_trace

T = TypeVar("T")

_CLOSE_SECONDS = 10.0


class Publisher:
    """Publishes responses to `topic` in the background. A slow or absent broker stalls no stream.

    `kafka` is `HOST:PORT`, or `KafkaOptions` for TLS and SASL. Records that do not fit in
    `max_buffered_bytes`, or that wait longer than `max_delay_seconds`, are lost and counted.
    A stream's events gather in one record for up to `batch_seconds`, or until it ends. With 0, each
    event is a record.
    """

    def __init__(
        self,
        kafka: str | KafkaOptions,
        topic: str,
        *,
        max_buffered_bytes: int = 64 << 20,
        max_delay_seconds: float = 30.0,
        batch_seconds: float = 1.0,
    ) -> None:
        if max_buffered_bytes <= 0 or max_delay_seconds <= 0:
            raise ValueError("max_buffered_bytes and max_delay_seconds must be over 0")
        if not 0 <= batch_seconds < math.inf:
            raise ValueError("batch_seconds must be finite, and 0 or more")
        self._options, self._topic = checked_options(kafka, topic), topic
        self._limits = max_buffered_bytes, max_delay_seconds, batch_seconds
        self._backlog = Backlog(*self._limits)
        self._sender: Sender | None = None
        self._process = os.getpid()
        self._lock = Lock()
        self._closed = False

    @property
    def counts(self) -> Counts:
        return self._own_backlog().counts

    @overload
    def wrap(
        self,
        source: Iterable[T] | AsyncIterable[T],
        *,
        tools: Any = None,
        meta: Any = None,
        targets: Iterable[Target] | None = None,
        tap: bool = False,
        headers: Mapping[str, str | bytes] | None = None,
    ) -> Relay[T]: ...

    @overload
    def wrap(
        self,
        source: object,
        *,
        tools: Any = None,
        meta: Any = None,
        targets: Iterable[Target] | None = None,
        tap: bool = False,
        headers: Mapping[str, str | bytes] | None = None,
    ) -> Relay[Any]: ...

    def wrap(
        self,
        source: Any,
        *,
        tools: Any = None,
        meta: Any = None,
        targets: Iterable[Target] | None = None,
        tap: bool = False,
        headers: Mapping[str, str | bytes] | None = None,
    ) -> Relay[Any]:
        """Publish a response while it is read. See `open`, and `toolwire.parse`."""
        return Relay(
            source, self.open(tools=tools, meta=meta, targets=targets, headers=headers), tap
        )

    def open(
        self,
        *,
        tools: Any = None,
        meta: Any = None,
        targets: Iterable[Target] | None = None,
        headers: Mapping[str, str | bytes] | None = None,
    ) -> OpenStream:
        """Begin a stream under a new id, for callers with a loop of their own.

        Its first record has the `headers`, and the active span's `traceparent` if they have none.
        """
        targets = None if targets is None else tuple(targets)
        if not set(targets or ()) <= set(TARGETS):
            raise ValueError(f"targets must be a list of {', '.join(TARGETS)}")
        numbering = Numbering(uuid4().hex)
        definitions = b"" if tools is None else encode_tools(tools)
        opening = numbering.opening(encode_meta(meta), definitions, targets)
        encoded = _encode_headers(headers or {})
        return OpenStream(self._served_backlog(), numbering, opening, encoded)

    def flush(self, seconds: float = _CLOSE_SECONDS) -> bool:
        """Block until the records that wait now are published. False if any is not, in time."""
        return self._own_backlog().flush(seconds)

    def close(self, seconds: float = _CLOSE_SECONDS) -> None:
        """Flush, count what is left as lost, and stop. It also runs when the process exits."""
        atexit.unregister(self.close)
        with self._lock:
            sender, self._sender, self._closed = self._sender, None, True
        if sender and self._process == os.getpid():
            self.flush(seconds)
            self._backlog.close()
            sender.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.close)

    def _served_backlog(self) -> Backlog:
        """The thread starts with the first stream, and again in a child of a forking server."""
        backlog = self._own_backlog()
        with self._lock:
            if self._closed:
                raise RuntimeError("the publisher is closed")
            if self._sender is None:
                self._sender = Sender(self._options, self._topic, backlog)
                atexit.register(self.close)
        return backlog

    def _own_backlog(self) -> Backlog:
        """A forked child leaves its parent's alone: nobody sends it there, and it may be locked."""
        if self._process != os.getpid():
            with self._lock:
                if self._process != os.getpid():
                    self._backlog, self._sender = Backlog(*self._limits), None
                    self._process = os.getpid()
        return self._backlog


def _encode_headers(given: Mapping[str, str | bytes]) -> list[Header]:
    for name, value in given.items():
        if not isinstance(name, str) or not isinstance(value, str | bytes):
            raise TypeError("a header has a name of text, and a value of text or bytes")
        name.encode()  # half a character would fail a whole batch later
        if name.startswith(OWN_HEADER_PREFIX):
            raise ValueError(f"the header {name} has a name that toolwire keeps for itself")
    headers = given if "traceparent" in given else {**given, **active_trace()}
    return [(name, v.encode() if isinstance(v, str) else v) for name, v in headers.items()]
