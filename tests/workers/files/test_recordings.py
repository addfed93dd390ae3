"""Cassettes that the real vcrpy records from a loopback server, and HAR files."""

import base64
import gzip
import json
import threading
import urllib.request
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer

import cramjam
import pytest
import requests
import vcr

from tests.support.command_line import toolwire
from tests.support.saved_logs import (
    ENCODINGS,
    TOOLS,
    bedrock_frame,
    chat_events,
    compact,
    problems,
    read,
    sse,
    whole_response,
)

CENTS = [{"cents": 5}]  # only the request's tools can make a number of "5"
STREAM = (sse(chat_events('{"cents":"5"   }')) + "data: [DONE]\n\n").encode()
REQUEST = {"model": "m", "messages": [], "tools": TOOLS}
SPEC = {"name": "pay", "inputSchema": {"json": TOOLS[0]["function"]["parameters"]}}
BEDROCK_REQUEST = {"messages": [], "toolConfig": {"tools": [{"toolSpec": SPEC}]}}
BEDROCK = b"".join(
    bedrock_frame(kind, {"contentBlockIndex": 0, **payload})
    for kind, payload in (
        ("messageStart", {"role": "assistant"}),
        ("contentBlockStart", {"start": {"toolUse": {"toolUseId": "t1", "name": "pay"}}}),
        ("contentBlockDelta", {"delta": {"toolUse": {"input": '{"cents":"5"}'}}}),
        ("contentBlockStop", {}),
        ("messageStop", {"stopReason": "tool_use"}),
        ("metadata", {"usage": {}}),
    )
)
BODIES = {
    "/stream": STREAM,
    "/whole": compact(whole_response('{"cents":"5"}')).encode(),
    "/gzip": gzip.compress(STREAM),
    "/deflate": zlib.compress(STREAM),
    "/br": bytes(cramjam.brotli.compress(STREAM)),
    "/zstd": bytes(cramjam.zstd.compress(STREAM)),
    "/bedrock": BEDROCK,
    "/page": b"<html>\n" * 200,
    "/image": b"\x89PNG\r\n\x1a\n\xff",
    "/token": b'{"access_token":"SECRET"}',
    "/count": b'{"input_tokens":5}',
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Set-Cookie", "SECRET")
        if self.path in ("/gzip", "/deflate", "/br", "/zstd"):
            self.send_header("Content-Encoding", self.path[1:])
        self.send_header("Content-Length", len(BODIES[self.path]))
        self.end_headers()
        self.wfile.write(BODIES[self.path])

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def by_urllib(url, body):
    request = urllib.request.Request(url, compact(body).encode(), {"Authorization": "SECRET"})
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()


def by_requests(url, body):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, json=body, headers={"Authorization": "SECRET"})


@pytest.fixture
def record(address, tmp_path):
    def cassette(*exchanges, serializer="yaml", post=by_urllib):
        path = tmp_path / "cassette"
        with vcr.use_cassette(str(path), serializer=serializer, record_mode="all"):
            for route, body in exchanges:
                post(address + route, body)
        return path

    return cassette


@pytest.mark.parametrize("post", [by_urllib, by_requests])
@pytest.mark.parametrize("serializer", ["yaml", "json"])
def test_a_cassette_gives_a_stream_for_each_model_call(record, serializer, post):
    others = [("/token", {}), ("/page", {}), ("/count", REQUEST)]
    calls = [("/stream", REQUEST), ("/whole", REQUEST), ("/stream", {"messages": []})]
    path = record(*others, *calls, serializer=serializer, post=post)
    outcome = toolwire("replay", path, path)
    assert (outcome.status, outcome.err) == (0, "")
    assert outcome.verdicts == [*CENTS, *CENTS, {"cents": "5"}] * 2
    assert len(outcome.envelopes) == 12
    assert "SECRET" in path.read_text()
    assert "SECRET" not in repr(read(path.read_bytes()))


@pytest.mark.parametrize("route", ["/gzip", "/deflate", "/br", "/zstd", "/bedrock"])
def test_binary_bodies_are_unpacked(record, route):
    path = record(("/image", {}), (route, BEDROCK_REQUEST if route == "/bedrock" else REQUEST))
    assert "!!binary" in path.read_text()
    outcome = toolwire("replay", path)
    assert (outcome.status, outcome.verdicts) == (0, CENTS)


def test_a_cassette_in_any_encoding_and_with_a_preamble(record):
    text = "# recorded in May\n---\n" + record(("/stream", REQUEST)).read_text()
    for name, encode in ENCODINGS.items():
        assert (name, toolwire("replay", stdin=encode(text)).verdicts) == (name, CENTS)


@pytest.mark.parametrize("serializer", ["yaml", "json"])
def test_a_torn_cassette_gives_what_came_before(record, serializer):
    text = record(("/stream", REQUEST), ("/stream", REQUEST), serializer=serializer).read_text()
    outcome = toolwire("replay", stdin=text[: text.rindex("finish_reason")])
    assert (outcome.status, outcome.verdicts, outcome.err.count("\n")) == (1, CENTS, 1)


def test_yaml_tags_are_never_run_and_aliases_cannot_blow_up(tmp_path):
    mark = tmp_path / "ran"
    read(f"interactions:\n- request: !!python/object/apply:os.mkdir ['{mark}']\n")
    assert not mark.exists()
    doubling = "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    [(_, reason)] = problems(read(f"interactions:\n- a0: &a0 x\n{doubling}", limit=10_000))
    assert "over the limit" in reason


def test_older_httpx_cassettes_and_parsed_bodies():
    request = f"- request: {{parsed_body: {compact(REQUEST)}}}\n"
    older = f"  response: {{status_code: 200, content: {compact(STREAM.decode())}}}\n"
    parsed = f"  response: {{parsed_body: {BODIES['/whole'].decode()}}}\n"
    outcome = toolwire(
        "replay", stdin=f"version: 1\ninteractions:\n{request}{older}{request}{parsed}"
    )
    assert outcome.verdicts == CENTS * 2


def entry(request, body, status=200, encode=False):
    content = {"text": base64.b64encode(body).decode(), "encoding": "base64"} if encode else {}
    return {
        "request": {
            "url": "https://example.com/?key=SECRET",
            "headers": [{"name": "Authorization", "value": "SECRET"}],
            "postData": {"text": compact(request)},
        },
        "response": {"status": status, "content": content or {"text": body.decode()}},
    }


def har(*entries, **layout):
    log = {"version": "1.2", "creator": {"name": "x"}, "n": 1, "entries": entries, "pages": []}
    return json.dumps({"log": log}, **layout)


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"indent": 0}, {"sort_keys": True}])
def test_a_har_file_gives_a_stream_for_each_model_call(layout):
    text = har(
        entry({}, BODIES["/image"], encode=True),
        {"request": {"method": "GET"}, "response": {"status": 0, "content": {}}},
        entry(REQUEST, STREAM),
        entry(REQUEST, BODIES["/gzip"], encode=True),
        entry(BEDROCK_REQUEST, BEDROCK, encode=True),
        **layout,
    )
    outcome = toolwire("replay", stdin=text + text)
    assert (outcome.status, outcome.verdicts) == (0, CENTS * 6)
    assert "SECRET" not in repr(read(text))
    assert read(text, step=13) == read(text)


@pytest.mark.parametrize("kind", ["additional_tools", "tool_search_output"])
@pytest.mark.parametrize("listed", [[], [{"type": "function", "name": "other"}]])
def test_tools_that_the_request_loads_on_its_way_are_applied(kind, listed):
    steps = ["hello", {"role": "user"}, {"type": kind, "tools": TOOLS}, {"type": kind}]
    request = {"model": "m", "tools": listed, "input": steps}
    assert toolwire("replay", stdin=har(entry(request, STREAM))).verdicts == CENTS


def test_the_call_of_an_mcp_exchange_is_in_its_request():
    params = {"name": "pay", "arguments": {"cents": 5}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    assert toolwire("replay", stdin=har(entry(request, b'{"result":{}}'))).verdicts == CENTS


def test_a_failed_request_is_told_and_a_missing_body_is_an_error():
    failed = entry(REQUEST, b'{"error":{"message":"slow down"}}', status=429)
    outcome = toolwire("replay", stdin=har(failed, entry(REQUEST, STREAM)))
    assert (outcome.status, outcome.verdicts, outcome.envelopes[0]["finish"]) == (0, CENTS, "error")
    assert "status 429" in outcome.err
    outcome = toolwire("replay", stdin=har(entry(REQUEST, b""), entry(REQUEST, STREAM)))
    assert (outcome.status, outcome.verdicts) == (1, CENTS)
    assert "the response to this request was not saved" in outcome.err


def test_a_request_may_be_compressed_and_one_that_is_cut_off_is_told():
    exchange = entry(REQUEST, STREAM)
    packed = base64.b64encode(gzip.compress(compact(REQUEST).encode())).decode()
    exchange["request"]["postData"] = {"text": packed, "encoding": "base64"}
    assert toolwire("replay", stdin=har(exchange)).verdicts == CENTS
    exchange["request"]["postData"] = {"text": compact(REQUEST)[:-5]}
    outcome = toolwire("replay", stdin=har(exchange))
    assert (outcome.status, outcome.calls[0]["validated"]) == (0, False)
    assert outcome.err == "<stdin>:1: the request is not JSON, so its tools are not known\n"


def test_a_torn_event_within_a_body_spoils_only_its_own_stream():
    torn = sse(chat_events('{"abc":99991}')).replace('9999"', "\n\n").encode()
    outcome = toolwire("replay", stdin=har(entry(REQUEST, torn), entry(REQUEST, STREAM)))
    assert (outcome.status, outcome.verdicts) == (1, ["lost_events", *CENTS])


def test_only_each_entry_of_a_har_file_has_to_fit_the_limit():
    text = har(entry({}, b"x" * 50_000), *[entry(REQUEST, STREAM)] * 20)
    outcome = toolwire("replay", "--max-record-bytes", 10_000, stdin=text)
    assert (outcome.verdicts, outcome.err.count("over the limit")) == (CENTS * 20, 1)


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br", "zstd"])
@pytest.mark.parametrize("saved", ["as it came", "as text", "decoded, in base64"])
def test_a_body_is_decompressed_by_its_header_unless_it_is_text(encoding, saved):
    body = BODIES[f"/{encoding}"] if saved == "as it came" else STREAM
    exchange = entry(REQUEST, body, encode=saved != "as text")
    exchange["response"]["headers"] = [{"name": "Content-Encoding", "value": encoding}]
    assert toolwire("replay", stdin=har(exchange)).verdicts == CENTS


def encoded_entry(body, encoding):
    exchange = entry(REQUEST, body, encode=True)
    exchange["response"]["headers"] = [{"name": "content-encoding", "value": encoding}]
    return exchange


@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (zlib.compress(STREAM, wbits=-15), "deflate"),
        (bytes(cramjam.brotli.compress(b"\n" * 3_000_000 + STREAM, level=4)), "br"),
        (bytes(cramjam.brotli.compress(BODIES["/gzip"])), "gzip, br"),
        (b'data: {"type":"ping"}\n\n' * 120 + STREAM, "identity"),
    ],
    ids=["raw deflate", "very compressible", "two encodings", "many pings"],
)
def test_an_unusual_body_is_read(body, encoding):
    outcome = toolwire("replay", stdin=har(encoded_entry(body, encoding)))
    assert (outcome.status, outcome.verdicts) == (0, CENTS)


def test_a_body_whose_compressed_data_is_cut_off_is_a_loss():
    outcome = toolwire("replay", stdin=har(encoded_entry(BODIES["/deflate"][:-30], "deflate")))
    assert (outcome.status, outcome.verdicts) == (1, ["lost_events"])


@pytest.mark.parametrize(
    ("request_body", "reply", "status", "said"),
    [
        (REQUEST, {"result": {"answer": "?"}}, 1, "dialect"),
        ({"messages": []}, {"result": {"tool_calls": [{"name": "pay"}]}}, 1, "dialect"),
        ({"messages": []}, {"result": {"answer": "?"}}, 0, "shows no call"),
    ],
)
def test_a_reply_in_no_known_dialect_is_reported(tmp_path, request_body, reply, status, said):
    entries = [
        {
            "request": {"postData": {"text": compact(asked)}},
            "response": {"status": 200, "content": {"text": compact(answer)}},
        }
        for asked, answer in ((REQUEST, whole_response('{"cents":5}')), (request_body, reply))
    ]
    path = tmp_path / "saved.har"
    path.write_text(compact({"log": {"entries": entries}}))
    outcome = toolwire("replay", path)
    assert (outcome.status, len(outcome.calls)) == (status, 1)
    assert said in outcome.err


def test_a_strict_tool_that_is_not_declared_is_named(tmp_path):
    (tools := tmp_path / "tools.json").write_text(compact(TOOLS))
    (log := tmp_path / "log.jsonl").write_text(compact(whole_response('{"cents":5}')))
    assert "'Pay' is not" in toolwire("replay", log, "--tools", tools, "--strict-tool", "Pay").err
