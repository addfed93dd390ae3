"""What an application does with toolwire: it parses responses, or it publishes them.

The last release runs this file too, so it uses only what both versions have.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import toolwire
from benchmarks.results import check, cpu_time
from benchmarks.workloads import (
    DONE,
    SHAPES,
    TOOLS,
    Response,
    interleave,
    responses,
    sse,
)
from toolwire_workers.gateway import Publisher

MODEL_PACE = 50  # events a second in one response


def _event_chunks(response: Response) -> list[bytes]:
    return list(map(sse, response.events()))


def _large_chunks(response: Response) -> list[bytes]:
    body = b"".join(_event_chunks(response))
    return [body[at : at + 4096] for at in range(0, len(body), 4096)]


def _dicts(response: Response) -> list[Any]:
    return [event for event in response.events() if event != DONE]  # no SDK passes it on


def _sdk_objects(response: Response) -> list[Any]:
    from openai._models import construct_type
    from openai.types.chat import ChatCompletionChunk

    return [construct_type(type_=ChatCompletionChunk, value=each) for each in _dicts(response)]


FORMS: dict[str, Callable[[Response], list[Any]]] = {
    "SSE bytes, an event a chunk": _event_chunks,
    "SSE bytes, 4 KB a chunk": _large_chunks,
    "dicts": _dicts,
    "SDK objects": _sdk_objects,
}


@cache
def _sources(workload: str, streams: int, form: str) -> list[tuple[Response, list[Any]]]:
    return [(each, FORMS[form](each)) for each in responses(SHAPES[workload].of(streams))]


def parse(workload: str, streams: int, form: str) -> float:
    """CPU seconds an event."""
    sources, tools = _sources(workload, streams, form), toolwire.Tools(TOOLS)
    spent, parsed = cpu_time(
        lambda: [list(toolwire.parse(iter(items), tools=tools)) for _, items in sources]
    )
    calls = {}
    for (response, _), (call, end) in zip(sources, parsed, strict=True):
        if call.status == "ok" and call.validated and end.kind == "end":
            calls[response.name] = call.call.arguments
    check("parse", calls, {response.name: response.arguments for response, _ in sources})
    return spent / sum(len(response.events()) for response, _ in sources)


def publish(
    address: str,
    topic: str,
    workload: str,
    streams: int,
    form: str,
    rate: int,
    paced: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Send `rate` events a second, from as many open responses as that takes at a model's pace.

    Gives the `events`, the `cpu_seconds` of all the publisher's threads, and the `expected` calls.
    """
    shape = SHAPES[workload].of(streams)
    tools = toolwire.Tools(TOOLS) if shape.own_tools else None
    # `None` ends a stream.
    scripts = ([(r.name, each) for each in (*FORMS[form](r), None)] for r in responses(shape))
    script = list(interleave(scripts, rate // MODEL_PACE))
    opened = {}

    def play() -> float:
        """Gives the CPU that this loop spent on itself and on sleeping."""
        began, own, sent = time.monotonic(), -time.thread_time(), 0
        for name, event in script:
            if paced and (early := began + sent / rate - time.monotonic()) > 0:
                time.sleep(early)
                time.thread_time()  # the first reading after a sleep is slow, and is not counted
            own += time.thread_time()
            if name not in opened:
                opened[name] = publisher.open(tools=tools)
            if event is None:
                opened[name].end()
            else:
                opened[name].send(event)
                sent += 1
            own -= time.thread_time()
        if not publisher.flush(60) or publisher.counts.lost:
            raise RuntimeError(f"the publisher did not deliver everything: {publisher.counts}")
        return own + time.thread_time()

    # Room for a sender that does not wait: nothing may be lost.
    settings |= {"max_buffered_bytes": 1 << 30, "max_delay_seconds": 120}
    with Publisher(address, topic, **settings) as publisher:
        with publisher.open() as first:  # so that connecting is not counted
            first.send(script[0][1])
        publisher.flush(60)
        spent, own = cpu_time(play)
    return {
        "events": len(script) - streams,
        "cpu_seconds": spent - own,
        "expected": {opened[each.name].id: each.arguments for each in responses(shape)},
    }


def serve() -> None:
    """Answer each line, which names a function and its arguments, with a line."""
    for line in sys.stdin:
        name, arguments = json.loads(line)
        print(json.dumps({"parse": parse, "publish": publish}[name](*arguments)), flush=True)
