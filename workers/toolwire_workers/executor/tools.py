"""The tools that an executor offers, whatever runs them."""

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

import anyio
from msgspec import Struct

from toolwire.envelopes import CallEnvelope
from toolwire_codecs.targets import TARGETS, legal_name
from toolwire_workers.errors import UsageError, unknown

logger = logging.getLogger("toolwire.executor")


class Answer(Struct, frozen=True):
    """`output` is anything that `tool_results` takes."""

    outcome: Literal["ok", "error", "unknown"]
    output: Any


class NotSentError(Exception):
    """The call certainly did not reach its tool, and may be tried again."""


class Host(Protocol):
    """What runs tools: an MCP server or a function."""

    label: str
    ready: asyncio.Event  # set while a call would be sent at once
    definitions: Sequence[Mapping[str, Any]] | None  # in MCP's shape; None until they are known

    async def call(self, tool: str, call: CallEnvelope) -> Answer:
        """Raises only `NotSentError`."""


class Tool(Struct, frozen=True):
    name: str
    host: Host


class Router:
    """Finds a call's tool by its name, or by the stand-in that a provider's request had for it."""

    def __init__(self) -> None:
        self.hosts: list[Host] = []
        self._tools: dict[str, Tool] = {}
        self._stand_ins: dict[str, Tool] = {}
        self._changed = asyncio.Event()
        self._clashes: list[str] = []
        self._checked = False

    def learn(self, host: Host) -> None:
        """A name stays with the first host that offered it, so a call never changes its server."""
        for definition in host.definitions or ():
            tool = self._tools.setdefault(name := definition["name"], Tool(name, host))
            if tool.host is not host:
                clash = f"{tool.host.label} and {host.label} both offer the tool {name}"
                if clash not in self._clashes:
                    self._clashes.append(clash)
                    if self._checked:
                        logger.error("the first keeps the name", extra={"cause": clash})
            for target in TARGETS:
                self._stand_ins.setdefault(legal_name(name, target), tool)
        self._changed.set()
        self._changed = asyncio.Event()

    def check(self, listed: Mapping[str, Iterable[str]] = {}) -> None:
        """At the start: no name is offered twice, and each one that a setting lists is offered."""
        self._checked = True
        if self._clashes:
            raise UsageError(f'{self._clashes[0]}; give a server a "prefix" in the servers file')
        away = "".join(f"; {h.label} has not answered" for h in self.hosts if h.definitions is None)
        for setting, names in listed.items():
            for name in names:
                if name not in self._tools:
                    raise UsageError(f"{setting}: {unknown('tool', name, self._tools)}{away}")

    def known(self, name: str) -> Tool | None:
        return self._tools.get(name) or self._stand_ins.get(name)

    @property
    def complete(self) -> bool:
        return all(host.definitions is not None for host in self.hosts)

    async def find(self, name: str, deadline: float) -> Tool | None:
        """A name that is not known may be that of a server which has not answered yet."""
        while not self.known(name) and not self.complete and anyio.current_time() < deadline:
            with anyio.CancelScope(deadline=deadline):
                await self._changed.wait()
        return self.known(name)
