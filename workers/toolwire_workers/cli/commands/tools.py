"""Print the tool definitions of MCP servers.

The output is a JSON array for --tools or, with --target, the `tools` of that provider's request.
Whatever had to change for the target goes to standard error. It needs toolwire[execute].

examples:
  toolwire tools --servers servers.json > tools.json
  toolwire tools --servers servers.json --target anthropic
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from toolwire_codecs.targets import RequestTarget
from toolwire_workers.cli.findings import with_message
from toolwire_workers.errors import RunError
from toolwire_workers.executor.options import DEFAULT_CONNECT_SECONDS, ConnectSeconds, ServersFile
from toolwire_workers.terminal import print_json, warn


class Options(Struct, kw_only=True):
    servers: ServersFile
    target: Annotated[
        RequestTarget | None,
        Meta(description="the provider whose request they are for", extra={"flag_only": True}),
    ] = None
    model: Annotated[str, Meta(description="the model, where a target's rules depend on it")] = ""
    connect_seconds: ConnectSeconds = DEFAULT_CONNECT_SECONDS


def run(options: Options) -> int:
    import asyncio
    import logging

    from toolwire_codecs.json.values import encode
    from toolwire_workers.executor.hosts import list_tools, silence_clients

    silence_clients()
    logging.getLogger("toolwire.executor").setLevel(logging.ERROR)  # the error says it all
    definitions = asyncio.run(list_tools(options.servers, options.connect_seconds, sys.stderr))
    if options.target and definitions:
        definitions = _for_target(definitions, options.target, options.model)
    print_json(encode(definitions))
    return 0


def _for_target(definitions: Sequence[Mapping[str, Any]], target: str, model: str) -> Any:
    from msgspec import Raw

    from toolwire.history import HistoryError, Tool, Transcript, append_text, project
    from toolwire_codecs.json.values import encode

    tools = tuple(
        Tool(name=d["name"], description=d.get("description"), schema=Raw(encode(d["inputSchema"])))
        for d in definitions
    )
    try:
        request = project(append_text(Transcript(tools=tools), "user", "."), target, model)
    except HistoryError as error:
        raise RunError(str(error)) from None
    for diagnostic in request.diagnostics:
        if diagnostic.path.startswith("/tools"):
            warn(with_message(diagnostic))
    holders = (request.body, *request.body.values())
    return next((h["tools"] for h in holders if isinstance(h, dict) and "tools" in h), [])
