"""An MCP server that writes down each call as it starts, to judge executors by.

    python ledger_server.py LEDGER [PORT]

With a port it serves streamable HTTP. It lists its tools two to a page.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

TOOLS = ("pay", "echo", "fail", "crash", "files.read")


def stdio_entry(ledger: Path) -> dict[str, Any]:
    """Its entry in a servers file."""
    return {"command": sys.executable, "args": [__file__, str(ledger)]}


def read_ledger(path: Path) -> list[dict[str, Any]]:
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def main(ledger: str, port: str = "") -> None:
    import anyio
    from mcp import types
    from mcp.server import Server
    from mcp.server.stdio import stdio_server

    descriptor = os.open(ledger, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    async def list_tools(_: Any, params: Any) -> types.ListToolsResult:
        start = int((params and params.cursor) or 0)
        names = TOOLS[start : start + 2]
        page = [types.Tool(name=name, input_schema={"type": "object"}) for name in names]
        more = str(start + 2) if start + 2 < len(TOOLS) else None
        return types.ListToolsResult(tools=page, next_cursor=more)

    async def call_tool(_: Any, params: Any) -> types.CallToolResult:
        arguments, meta = params.arguments or {}, params.meta or {}
        line = {"tool": params.name, "arguments": arguments, "time": time.time()}
        line |= {key.removeprefix("toolwire/"): v for key, v in meta.items() if "io." not in key}
        os.write(descriptor, json.dumps(line).encode() + b"\n")
        if params.name == "crash":
            os._exit(1)
        if seconds := arguments.get("seconds"):
            await anyio.sleep(seconds)
        text = "x" * arguments.get("size", 0) or f"{params.name} done"
        content = [types.TextContent(text=text)]
        return types.CallToolResult(content=content, is_error=params.name == "fail")

    server = Server("ledger", on_list_tools=list_tools, on_call_tool=call_tool)

    async def serve() -> None:
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())

    if port:
        import uvicorn

        uvicorn.run(
            server.streamable_http_app(), host="127.0.0.1", port=int(port), log_level="error"
        )
    else:
        anyio.run(serve)


if __name__ == "__main__":
    main(*sys.argv[1:])
