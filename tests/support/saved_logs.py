"""One small Chat response, and the ways in which people save such events."""

import gzip
import json
import struct
from zlib import crc32

from toolwire_codecs.limits import MAX_RECORD_BYTES
from toolwire_workers.files.logs import LogReader
from toolwire_workers.files.records import LogValue, Unreadable

ARGUMENTS = {"to": "Zoë 🌍", "note": 'a "b" [c] {d}\\'}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "pay",
            "parameters": {"type": "object", "properties": {"cents": {"type": "integer"}}},
        },
    }
]


def chunk(delta, finish=None, response="chatcmpl-1"):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return {"id": response, "object": "chat.completion.chunk", "model": "m", "choices": choices}


def chat_events(arguments=None, response="chatcmpl-1"):
    text = arguments or json.dumps(ARGUMENTS, ensure_ascii=False)
    opening = {"index": 0, "id": "call_1", "function": {"name": "pay", "arguments": ""}}
    deltas = [{"role": "assistant", "tool_calls": [opening]}] + [
        {"tool_calls": [{"index": 0, "function": {"arguments": part}}]}
        for part in (text[:7], text[7:11], text[11:])
    ]
    return [*(chunk(d, None, response) for d in deltas), chunk({}, "tool_calls", response)]


def whole_response(arguments, response="chatcmpl-1"):
    call = {"id": "call_1", "type": "function", "function": {"name": "pay", "arguments": arguments}}
    message = {"role": "assistant", "tool_calls": [call]}
    choices = [{"index": 0, "message": message, "finish_reason": "tool_calls"}]
    return {"id": response, "object": "chat.completion", "model": "m", "choices": choices}


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def json_lines(events):
    return "".join(f"{compact(event)}\n" for event in events)


def sse(events):
    return "".join(f"data: {compact(event)}\n\n" for event in events)


def pretty(events, indent=2):
    return "".join(json.dumps(event, indent=indent) + "\n" for event in events)


def multi_line_sse(events):
    blocks = (json.dumps(event, indent=1).splitlines() for event in events)
    return "".join("".join(f"data: {line}\n" for line in block) + "\n" for block in blocks)


HTTP_OK = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nSet-Cookie: id={secret}\r\n\r\n"
HTTP_DETOURS = (
    "HTTP/1.1 100 Continue\r\n\r\n"
    "HTTP/1.1 307 Temporary Redirect\r\nLocation: /v2\r\n\r\n<html>\n{moved}</html>"
    "HTTP/2 200 \r\ndate: today\r\nid: 7\r\n\r\n"
)

LAYOUTS = {
    "json lines": json_lines,
    "json lines with spaces": lambda events: "".join(f"  {json.dumps(e)} \n" for e in events),
    "blank lines": lambda events: "\n \n" + json_lines(events).replace("\n", "\n\n\t\n"),
    "no last line end": lambda events: json_lines(events).rstrip(),
    "lines glued by cat": lambda events: json_lines(events[:3]).rstrip() + json_lines(events[3:]),
    "one line": lambda events: " ".join(map(compact, events)),
    "trailing commas": lambda events: json_lines(events).replace("\n", ",\n"),
    "json-seq": lambda events: "".join(f"\x1e{compact(event)}\n" for event in events),
    "encoded twice": lambda events: json_lines(map(compact, events)),
    "sse": sse,
    "sse with names": lambda events: sse(events).replace("data: {", "event: a.b\ndata: {"),
    "sse without spaces": lambda events: sse(events).replace("data: ", "data:"),
    "sse without blank lines": lambda events: sse(events).replace("\n\n", "\n"),
    "sse on one line": lambda events: sse(events).replace("\n\n", ""),
    "sse without a last blank line": lambda events: sse(events).rstrip(),
    "sse with other fields": lambda events: sse(events).replace(
        "data: ", ": hi {\nevent: ping\ndata: 17\n\nid: 3\nretry: 5\nx-by: me\nevent: a\ndata: "
    ),
    "sse, indented": lambda events: multi_line_sse(events).replace("data:", "    data:"),
    "sse with multi-line data": multi_line_sse,
    "sse with pretty data": lambda events: "".join(f"data: {pretty([e])}\n" for e in events),
    "pretty": pretty,
    "pretty, unindented": lambda events: pretty(events, indent=0),
    "pretty, with tabs": lambda events: pretty(events, indent="\t"),
    "array": compact,
    "pretty array": lambda events: json.dumps(events, indent=2),
    "unindented array": lambda events: json.dumps(events, indent=0),
    "array as Gemini streams it": lambda events: (
        "[" + "\n,\r\n".join(json.dumps(event, indent=2) for event in events) + "\n]"
    ),
    "array a line": lambda events: json_lines([event] for event in events),
    "curl -i": lambda events: HTTP_OK + sse(events),
    "curl -i with detours": lambda events: HTTP_DETOURS + json_lines(events),
    "mixed": lambda events: (
        json_lines(events[:1]) + sse(events[1:2]) + pretty(events[2:3]) + compact(events[3:])
    ),
}

ENCODINGS = {
    "utf-8": str.encode,
    "crlf": lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\r\n", "\n").replace("\n", "\r").encode(),
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16 with a mark": lambda text: text.encode("utf-16"),
    "utf-16-be with a mark": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-16-le": lambda text: text.encode("utf-16-le"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip of utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "gzip twice": lambda text: gzip.compress(gzip.compress(text.encode())),
    "gzip in two members, padded": lambda text: (
        gzip.compress(text.encode()[:9]) + gzip.compress(text.encode()[9:]) + b"\0" * 9
    ),
}


def bedrock_frame(kind, payload, header=":event-type"):
    headers = b"\x04flag\x00" + b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(text)) + text.encode()
        for name, text in ((header, kind), (":content-type", "application/json"))
    )
    body = compact(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + struct.pack(">I", crc32(prelude)) + headers + body
    return frame + struct.pack(">I", crc32(frame))


def read(data, step=None, limit=MAX_RECORD_BYTES):
    """The records in `data` when it arrives `step` bytes at a time."""
    data = data.encode() if isinstance(data, str) else data
    step = step or max(len(data), 1)
    chunks = (data[start : start + step] for start in range(0, len(data), step))
    return [r for r in LogReader(limit).parse(chunks) if isinstance(r, LogValue | Unreadable)]


def values(records):
    return [json.loads(r.value) for r in records if isinstance(r, LogValue)]


def problems(records):
    return [(r.line, r.reason) for r in records if isinstance(r, Unreadable)]
