"""One trace from a request to its tools. Without OpenTelemetry, only its headers are passed on."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from toolwire.envelopes import CallEnvelope
from toolwire_workers.kafka.records import TRACE_HEADERS

_LONGEST_HEADER = 512  # what W3C asks to be passed on


def active_trace() -> dict[str, str]:
    """The headers that continue the active span, if there is one."""
    headers: dict[str, str] = {}
    # A process that never imported OpenTelemetry has no span, and need not pay for the import.
    if "opentelemetry.trace" in sys.modules:
        _propagator().inject(headers)
    return headers


def trace_of(headers: Mapping[str, bytes | None]) -> dict[str, str]:
    found = ((name, headers.get(name)) for name in TRACE_HEADERS)
    return {n: v.decode() for n, v in found if v and v.isascii() and len(v) <= _LONGEST_HEADER}


@contextmanager
def tool_span(
    tool: str, call: CallEnvelope, trace: Mapping[str, str]
) -> Iterator[Callable[[str], None]]:
    """The GenAI conventions' `execute_tool`. Gives a function that takes the outcome.

    It holds no argument, result or error message.
    """
    if (tracer := _tracer()) is None:
        yield lambda _: None
        return
    from opentelemetry.trace import StatusCode

    with tracer.start_as_current_span(
        f"execute_tool {tool}",
        _propagator().extract(trace),
        attributes={
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": call.call.id,
            "gen_ai.tool.type": "function",
            "toolwire.envelope.id": call.id,
        },
        record_exception=False,
        set_status_on_exception=False,
    ) as span:

        def report(outcome: str) -> None:
            if outcome != "ok":
                span.set_attribute("error.type", "tool_error" if outcome == "error" else outcome)
                span.set_status(StatusCode.ERROR)

        yield report


@cache
def _tracer() -> Any:
    try:
        from opentelemetry.trace import get_tracer
    except ImportError:
        return None
    return get_tracer("toolwire")


@cache
def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()
