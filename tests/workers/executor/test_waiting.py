"""The agent's side: waiting for results, and one trace from request to tool."""

import asyncio
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from devtools.cluster import read_committed
from devtools.envelopes import response
from devtools.ledger_server import read_ledger, stdio_entry
from tests.support import provider_replies as replies
from toolwire.history import Transcript, append_response, append_text, project
from toolwire_workers import Publisher, Results, ResultsTimeoutError, tracing

pytestmark = pytest.mark.xdist_group("executor")


def results_of(loop, **options):
    return Results(loop.address, loop.topics.output, loop.topics.results, **options)


async def test_waits_get_their_own_stream_early_or_late_or_a_timeout(loop):
    gate = asyncio.Event()
    functions = {"quick": lambda: "done", "slow": gate.wait}
    async with results_of(loop) as results, loop.running(functions=functions):
        early = await loop.send(("quick", {}), ("quick", "{]"))
        await loop.write(early)
        late = await loop.send(("slow", {}), ("quick", {}))
        await loop.results(8)
        answered = await asyncio.to_thread(results.wait, early[0].stream)
        assert [each.kind for each in answered] == ["call", "call", "end", "result", "result"]
        assert [each.outcome for each in answered[3:]] == ["ok", "rejected"]
        with pytest.raises(ResultsTimeoutError, match="of 2 results") as caught:
            await results.wait_async(late[0].stream, 0.2)
        assert [each.id for each in caught.value.envelopes[:3]] == [each.id for each in late]
        waits = asyncio.gather(*(results.wait_async(late[0].stream) for _ in range(2)))
        gate.set()
        first, second = await waits
        assert (first, [each.index for each in first[3:]]) == (second, [0, 1])
    async with results_of(loop, start="earliest") as results:
        assert await results.wait_async(early[0].stream) == answered
    transcript = append_response(append_text(Transcript(), "user", "Go."), answered)
    body = json.loads(project(transcript, "anthropic", "m").encode())
    done, refused = body["messages"][-1]["content"]
    assert ("done" in json.dumps(done["content"]), refused["is_error"]) == (True, True)


async def test_it_forgets_the_oldest_streams_but_none_that_is_awaited(loop):
    async with results_of(loop, max_buffered_bytes=1) as results:
        (forgotten,) = await loop.send(validated=False)
        awaited = response(("f", {}))
        waiting = asyncio.create_task(results.wait_async(awaited[0].stream))
        await asyncio.sleep(0.1)
        await loop.write(awaited)
        async with loop.running(functions={"f": lambda: 1}):
            assert len(await waiting) == 3
        with pytest.raises(ResultsTimeoutError, match="no end"):
            await results.wait_async(forgotten.stream, 0.05)


async def test_one_trace_runs_from_the_publisher_through_a_worker_to_the_tool(
    loop, start_worker, monkeypatch
):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    monkeypatch.setattr(tracing, "_tracer", lambda: tracer)
    flags = ("--create-topics", "--partitions", "1", "--pass-header", "tenant")
    worker = start_worker(loop.address, loop.topics, *flags)
    async with loop.running(servers={"mcpServers": {"a": stdio_entry(loop.ledger)}}):
        await asyncio.to_thread(worker.wait_ready)
        async with Publisher(loop.address, loop.topics.input) as publisher:
            with pytest.raises(ValueError, match="keeps for itself"):
                publisher.open(headers={"toolwire-stream": "x"})
            with tracer.start_as_current_span("request") as request:
                events = replies.chat_events(replies.Reply([("fail", '{"to":"acct-secret"}')]))
                list(publisher.wrap(events, headers={"tenant": "acme"}))
        assert await loop.outcomes(2) == [("fail", "error")]
    trace_id = f"{request.context.trace_id:032x}"
    (span,) = (each for each in exporter.get_finished_spans() if each.name == "execute_tool fail")
    assert (span.parent.span_id, span.attributes["error.type"]) == (
        request.context.span_id,
        "tool_error",
    )
    assert span.attributes["gen_ai.operation.name"] == "execute_tool"
    assert "acct-secret" not in span.to_json()
    assert read_ledger(loop.ledger)[0]["traceparent"].startswith(
        f"00-{trace_id}-{span.context.span_id:016x}"
    )
    call, _ = await read_committed(loop.address, loop.topics.output)
    assert dict(call.headers)["tenant"] == b"acme"
    for record in await read_committed(loop.address, loop.topics.results):
        assert trace_id in dict(record.headers)["traceparent"].decode()
