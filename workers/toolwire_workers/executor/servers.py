"""An MCP server as a host of tools. One that dies or stops answering is connected again."""

import asyncio
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TextIO

import anyio
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from mcp.types import INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR

from toolwire.envelopes import CallEnvelope
from toolwire_workers.errors import RunError
from toolwire_workers.executor.tools import Answer, Host, NotSentError
from toolwire_workers.executor.transports import (
    Attempt,
    ServerEntry,
    current_attempt,
    open_transport,
    with_marked_numbers,
)

_MAX_PAGES = 1000
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0

logger = logging.getLogger("toolwire.executor")


class _Connection:
    def __init__(self) -> None:
        self.client: Client | None = None
        self.calls = 0
        self.lost = asyncio.Event()
        self.doubted = asyncio.Event()


class ServerHost:
    """`stderr` takes what a server that we start writes there."""

    def __init__(
        self,
        name: str,
        entry: ServerEntry,
        connect_seconds: float,
        stderr: TextIO | int,
        on_listed: Callable[[Host], None],
    ) -> None:
        self.name, self.label = name, f"server {name}"
        self.ready = asyncio.Event()
        self.tried = asyncio.Event()  # the first attempt to connect is over
        self.definitions: Sequence[Mapping[str, Any]] | None = None
        self.trouble = ""
        self.cannot_start = False
        self._entry, self._seconds, self._stderr = entry, connect_seconds, stderr
        self._on_listed = on_listed
        self._connection = _Connection()

    async def run(self) -> None:
        """Keep a connection until cancelled. A lost one lingers for its calls, beside the next."""
        pause = _FIRST_PAUSE
        async with anyio.create_task_group() as connections:
            while True:
                began = anyio.current_time()
                self._connection = connection = _Connection()
                connections.start_soon(self._hold, connection)
                await connection.lost.wait()
                lasted = connection.client and anyio.current_time() - began > _LONGEST_PAUSE
                pause = _FIRST_PAUSE if lasted else min(2 * pause, _LONGEST_PAUSE)
                await anyio.sleep(pause)

    async def call(self, tool: str, call: CallEnvelope) -> Answer:
        connection = self._connection
        if connection.client is None or connection.lost.is_set():
            raise NotSentError
        if not isinstance(call.call.arguments, dict):
            return Answer("error", "The tool did not run: its arguments must be a JSON object.")
        context = {"toolwire/id": call.id, "toolwire/stream": call.stream}
        if call.meta is not None:
            context["toolwire/meta"] = call.meta
        arguments, meta = with_marked_numbers([call.call.arguments, context])
        name = tool.removeprefix(self._entry.prefix)
        token = current_attempt.set(attempt := Attempt())
        connection.calls += 1
        try:
            result = await connection.client.call_tool(name, arguments, meta=meta)
        except anyio.get_cancelled_exc_class():
            connection.doubted.set()
            raise
        except Exception as error:
            return self._failed(connection, attempt, error)
        finally:
            connection.calls -= 1
            current_attempt.reset(token)
        return Answer("error" if result.is_error else "ok", result)

    def _failed(self, connection: _Connection, attempt: Attempt, error: Exception) -> Answer:
        turned_away = isinstance(error, SessionNotFoundError) and attempt.requests == 1
        if attempt.never_left or (turned_away and attempt.status == 404):
            self._lose(connection)
            raise NotSentError from None
        if isinstance(error, ConnectionClosedError | RequestTimeoutError | SessionNotFoundError):
            self._lose(connection)
            return Answer("unknown", "The connection to its server was lost.")
        # The SDK words a proxy's failure and an unreadable reply as errors of the server's own.
        if isinstance(error, MCPError) and (
            400 <= attempt.status < 500
            or (attempt.status < 500 and error.code not in (PARSE_ERROR, INVALID_REQUEST))
        ):
            return Answer("error", error.error)
        return Answer("unknown", "Its server gave no readable answer.")

    def _lose(self, connection: _Connection) -> None:
        if connection is self._connection:
            self.ready.clear()
        connection.lost.set()
        connection.doubted.set()

    async def _hold(self, connection: _Connection) -> None:
        transport = open_transport(
            self._entry, self._stderr, self._seconds, lambda: self._lose(connection)
        )
        trouble = "the connection ended"
        try:
            with anyio.fail_after(self._seconds) as limit:
                async with Client(transport, cache=None, validate_tool_results=False) as client:
                    self.definitions = await self._list(client)
                    limit.deadline = math.inf
                    self._connected(connection, client)
                    await self._watch(connection, client)
        except Exception as error:
            trouble = self._explain(error)
        self._lose(connection)
        if trouble != self.trouble:
            logger.warning("a tool server is away", extra={"server": self.name, "cause": trouble})
        self.trouble = trouble
        self.tried.set()

    async def _watch(self, connection: _Connection, client: Client) -> None:
        """After a call's timeout, a question tells a slow tool from a server that hangs."""
        await connection.doubted.wait()
        while not connection.lost.is_set():
            connection.doubted.clear()
            self.ready.clear()  # a call sent to a server that hangs would be one more `unknown`
            try:
                with anyio.fail_after(self._seconds):
                    await client.list_tools()
            except Exception:
                self._lose(connection)
            if not connection.lost.is_set():
                self.ready.set()
            await connection.doubted.wait()
        while connection.calls:  # noqa: ASYNC110
            await anyio.sleep(0.05)

    def _connected(self, connection: _Connection, client: Client) -> None:
        self._on_listed(self)
        if not connection.lost.is_set():
            connection.client, self.trouble = client, ""
            self.ready.set()
            self.tried.set()

    async def _list(self, client: Client) -> list[dict[str, Any]]:
        definitions: dict[str, dict[str, Any]] = {}
        cursor = None
        for _ in range(_MAX_PAGES):
            try:
                page = await client.list_tools(cursor=cursor)
            except MCPError as error:
                if error.code == METHOD_NOT_FOUND and not client.server_capabilities.tools:
                    break
                raise
            for tool in page.tools:
                name = self._entry.prefix + tool.name
                fields = tool.model_dump(mode="json", by_alias=True, exclude_none=True)
                definitions[name] = fields | {"name": name}
            if not (cursor := page.next_cursor):
                break
        if cursor:
            raise RunError(f"its list of tools has over {_MAX_PAGES} pages")
        return list(definitions.values())

    def _explain(self, error: BaseException) -> str:
        """Other errors' messages may quote a URL's secret or a server's output."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"no answer in {self._seconds:g} s"
        if isinstance(error, FileNotFoundError | PermissionError):
            self.cannot_start = True
            return f"cannot run {error.filename or self._entry.command}: {error.strerror}"
        if isinstance(error, MCPError | RunError):
            cause = f" ({type(error.__cause__).__name__})" if error.__cause__ else ""
            return f"{error!s:.200}{cause}"
        return type(error).__name__
