"""A loopback server that answers as the providers do, and their SDKs' clients pointed at it."""

import json
import struct
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Thread

from tests.support import provider_replies as replies
from tests.support.provider_replies import Reply

COOKIE = "session=private-cookie"
WEATHER = Reply([("get_weather", '{"city":"Oslo","unit":"celsius"}')])

_APIS = {
    "/chat/completions": (replies.chat_events, replies.chat_whole),
    "/responses": (replies.responses_events, replies.responses_whole),
    "/messages": (replies.anthropic_events, replies.anthropic_whole),
    "enerateContent": (replies.gemini_events, replies.gemini_whole),
    "/interactions": (replies.interactions_events, replies.interactions_whole),
    "/converse-stream": (replies.bedrock_events, None),
    "/api/chat": (replies.ollama_events, None),
}
_ERROR = json.dumps(
    {"type": "error", "error": {"type": "overloaded_error", "code": 503, "message": "Overloaded"}}
)
_GEMINI_ERROR = json.dumps({"error": {"code": 503, "message": "Overloaded"}})


def sse(events):
    """The body that carries these events, each of them as its own bytes."""
    for event in events:
        kind = event.startswith('{"type"') and json.loads(event)["type"]
        yield (f"event: {kind}\n" * bool(kind) + f"data: {event}\n\n").encode()


def aws_frame(event):
    ((kind, payload),) = json.loads(event).items()
    sort = "exception" if kind.endswith("Exception") else "event"
    names = {f":{sort}-type": kind, ":message-type": sort, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(text)) + text.encode()
        for name, text in names.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


class _Handler(BaseHTTPRequestHandler):
    """HTTP/1.0, where a body ends with its connection, so a client cannot tell that it was cut."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        path = self.path.partition("?")[0]
        reply = self.server.answer(request)
        if reply.body:
            self._send(*reply.body)
            return
        events, whole = next(api for ending, api in _APIS.items() if path.endswith(ending))
        if not (request.get("stream") or "stream" in path):
            self._send("application/json", [whole(reply).encode()])
            return
        texts = list(events(reply))[: reply.keep]
        if reply.error:
            texts.append(_GEMINI_ERROR if events is replies.gemini_events else _ERROR)
        if events is replies.bedrock_events:
            self._send("application/vnd.amazon.eventstream", map(aws_frame, texts))
        elif events is replies.ollama_events:
            self._send("application/x-ndjson", (f"{text}\n".encode() for text in texts))
        else:
            self._send("text/event-stream", sse(texts))

    def do_GET(self):
        """LiteLLM asks about models in the background, and must not take a test's reply."""
        if "/responses/" in self.path:
            self.do_POST()
        else:
            self.send_error(404)

    def _send(self, content_type, chunks):
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("set-cookie", COOKIE)
        self.end_headers()
        with suppress(ConnectionError):  # the client has stopped reading
            self.wfile.writelines(chunks)

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    """Gives the replies in `script` in turn. With none left, it asks for the weather in Oslo."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = deque()
        self.requests = []
        self._numbers = count(1)

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        self.requests.append(request)
        reply = self.script.popleft() if self.script else WEATHER
        return replace(reply, id=str(next(self._numbers)))

    @property
    def environment(self):
        """What points a program's SDKs here."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "AWS_ENDPOINT_URL": self.url,
            "OLLAMA_HOST": self.url,
            "GOOGLE_GENAI_USE_VERTEXAI": "false",
            "AWS_DEFAULT_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1,localhost",
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), "dummy"),
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy"),
        }
