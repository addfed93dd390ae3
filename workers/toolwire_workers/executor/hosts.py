"""Starting the tool servers, and learning what they offer."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from os import PathLike
from typing import TYPE_CHECKING, Any, TextIO, TypeAlias

import anyio

from toolwire_workers.errors import RunError, needs_extra
from toolwire_workers.executor.tools import Router

if TYPE_CHECKING:
    from toolwire_workers.executor.servers import ServerHost

JsonSource: TypeAlias = str | PathLike[str] | Mapping[str, Any]
"""A JSON file's path, or what it would hold."""


def add_servers(
    router: Router, source: JsonSource, connect_seconds: float, stderr: TextIO | int
) -> list["ServerHost"]:
    with needs_extra("an MCP server"):
        from toolwire_workers.executor.servers import ServerHost
        from toolwire_workers.executor.transports import read_servers

    servers = [
        ServerHost(name, entry, connect_seconds, stderr, router.learn)
        for name, entry in read_servers(source).items()
    ]
    router.hosts += servers
    return servers


def silence_clients() -> None:
    """Their lines quote messages, URLs and rows."""
    for name in ("mcp", "client", "httpx2", "httpcore2", "httpcore", "psycopg"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)


@asynccontextmanager
async def connected(servers: list["ServerHost"]) -> AsyncIterator[None]:
    """Keep them running for the block, which begins once each has been tried."""
    try:
        async with anyio.create_task_group() as tasks:
            for server in servers:
                tasks.start_soon(server.run)
            for server in servers:
                await server.tried.wait()
            yield
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


def require(servers: list["ServerHost"]) -> None:
    for server in servers:
        if server.definitions is None:
            raise RunError(f"cannot list the tools of {server.label}: {server.trouble}")


async def list_tools(source: JsonSource, seconds: float, stderr: TextIO) -> list[Mapping[str, Any]]:
    router = Router()
    servers = add_servers(router, source, seconds, stderr)
    async with connected(servers):
        require(servers)
        router.check()
        return [definition for server in servers for definition in server.definitions or ()]
