"""The servers file, and the MCP SDK's transports with what an executor must add to them.

- The SDK would send a `Decimal` as a string, and a float rounds. So a fraction passes through it as
  a marked string, and gets its own digits back on the wire.
- Its errors do not say whether a request left. An `Attempt` gathers the evidence.
"""

import json
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from os import PathLike
from typing import Any, Literal, Self, TextIO, cast
from uuid import uuid4

import anyio
import httpx2
import msgspec
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCRequest
from msgspec import Struct

from toolwire_codecs.json.values import encode
from toolwire_workers.errors import UsageError
from toolwire_workers.files.opening import read_document

_NUMBER_MARK = uuid4().hex
_MARKED_NUMBER = re.compile(f'"{_NUMBER_MARK}([-+.0-9eE]+)"')
# Servers close an idle connection after 5 s, and a request that meets the close would be unknown.
_KEEP_ALIVE_SECONDS = 2.0


class ServerEntry(Struct, frozen=True):
    """Other programs share the file, so keys that are not known here are ignored."""

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    type: Literal["stdio", "http", "streamable-http", "streamableHttp"] | None = None
    prefix: str = ""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("a server has either a `command` or a `url`")
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError("a `url` starts with http:// or https://")


class _ServersFile(Struct, rename="camel"):
    mcp_servers: dict[str, Any]


def read_servers(source: str | PathLike[str] | Mapping[str, Any]) -> dict[str, ServerEntry]:
    """A servers file, or what it would hold. Raises `UsageError`."""
    place = "servers" if isinstance(source, Mapping) else str(source)
    entries = {}
    try:
        document = source if isinstance(source, Mapping) else json.loads(read_document(place))
        origin = place
        for name, entry in msgspec.convert(document, _ServersFile).mcp_servers.items():
            place = f"{origin}: server {name}"
            if not (isinstance(entry, dict) and entry.get("disabled")):
                entries[name] = msgspec.convert(entry, ServerEntry)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{place}: {error}") from None
    return entries


def with_marked_numbers(value: Any) -> Any:
    return json.loads(encode(value), parse_float=lambda digits: _NUMBER_MARK + digits)


class Attempt(Struct):
    """What became of one call's requests. `status` is the last HTTP status."""

    requests: int = 0
    refused: int = 0
    status: int = 0

    @property
    def never_left(self) -> bool:
        """Only evidence counts: with none, the call may have been sent."""
        return self.requests == self.refused > 0


current_attempt: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


@asynccontextmanager
async def open_transport(
    entry: ServerEntry, stderr: TextIO | int, seconds: float, on_close: Callable[[], None]
) -> AsyncIterator[Any]:
    async with AsyncExitStack() as stack:
        if entry.url:
            http = _HttpClient(
                headers=entry.headers,
                timeout=httpx2.Timeout(None, connect=seconds / 4),
                limits=httpx2.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS),
            )
            await stack.enter_async_context(http)
            transport = streamable_http_client(
                entry.url, http_client=http, keep_open_on_network_error=True
            )
        else:
            process = StdioServerParameters(
                command=entry.command or "", args=entry.args, env=entry.env, cwd=entry.cwd
            )
            transport = stdio_client(process, cast(TextIO, stderr))
        reading, writing = await stack.enter_async_context(transport)
        yield reading, _Writer(writing, on_close)


class _ExactRequest(JSONRPCRequest):
    def model_dump_json(self, **options: Any) -> str:
        return _MARKED_NUMBER.sub(r"\1", super().model_dump_json(**options))


class _Writer:
    """The session closes its writing side as soon as the server's output ends."""

    def __init__(self, stream: Any, on_close: Callable[[], None]) -> None:
        self._stream, self._on_close = stream, on_close

    async def send(self, item: SessionMessage) -> None:
        attempt, request = current_attempt.get(), item.message
        if attempt is None or not isinstance(request, JSONRPCRequest):
            await self._stream.send(item)
            return
        item.message = _ExactRequest.model_construct(request.model_fields_set, **vars(request))
        attempt.requests += 1
        try:
            await self._stream.send(item)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            attempt.refused += 1
            raise

    async def aclose(self) -> None:
        self._on_close()
        await self._stream.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class _HttpClient(httpx2.AsyncClient):
    def build_request(self, *arguments: Any, **options: Any) -> httpx2.Request:
        if (message := options.pop("json", None)) is not None:
            options["content"] = _MARKED_NUMBER.sub(r"\1", json.dumps(message)).encode()
        return super().build_request(*arguments, **options)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        attempt = current_attempt.get()
        # A GET that resumes a response says nothing of whether the call was sent.
        if attempt is None or request.method != "POST":
            return await super().send(request, **options)
        try:
            response = await super().send(request, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            attempt.refused += 1
            raise
        attempt.status = response.status_code
        return response
