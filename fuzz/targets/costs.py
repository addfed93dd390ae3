"""However a stream is amplified, its work, its output and its memory stay within their budgets.

Work is counted in lines of Python run. It must be explained by the size of the input, or by steps
that were charged to a budget.
"""

import gc
import json
import random
import sys
import tracemalloc
from collections.abc import Callable
from types import FrameType
from typing import Any
from zlib import crc32

from fuzz.amplification import amplified
from fuzz.envelopes import checked_envelopes, feed_value
from toolwire.engine import Engine
from toolwire.outputs import Emitted
from toolwire.schemas import ToolLoader
from toolwire.schemas.limits import Budget
from toolwire.settings import Settings

SIZE = 120
LINES_PER_BYTE, LINES_PER_STEP, LINES_PER_CALL = 8, 40, 1500
_SETTINGS = Settings(turns=True, text_calls="recover", max_output_bytes=400_000)
_CHARGING = (Budget.spend.__code__, Budget.charge.__code__)


def check(data: bytes) -> None:
    if events := _events(data):
        records = amplified(events, random.Random(crc32(data)), SIZE)
        check_records([json.dumps(record).encode() for record in records])


def check_records(values: list[bytes]) -> None:
    loader = ToolLoader()
    engine = Engine(_SETTINGS, loader=loader)

    def feed() -> None:
        for offset, value in enumerate(values):
            feed_value(engine, value, offset)

    lines, steps = _work(lambda: (feed(), engine.close()))
    outputs = engine.take()
    envelopes = checked_envelopes(outputs, _SETTINGS.max_envelope_bytes)
    explained = LINES_PER_BYTE * sum(map(len, values)) + LINES_PER_CALL * len(envelopes)
    assert lines <= explained + LINES_PER_STEP * steps, "work was not charged to a budget"
    sent = sum(len(output.encoded) for output in outputs if isinstance(output, Emitted))
    assert sent <= _SETTINGS.max_output_bytes, "the output is over its limit"

    # The first run has filled the caches, which have bounds of their own.
    engine = Engine(_SETTINGS, loader=loader)
    held = held_after(lambda: (feed(), engine.take()))
    assert held <= 1.25 * engine.buffered_bytes + 30_000, "memory was not counted"


def _events(data: bytes) -> list[Any]:
    events = []
    for line in data.split(b"\n")[:100]:
        try:
            value = json.loads(line[:2000])
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict) and line.count(b"{") + line.count(b"[") < 50:
            events.append(value)
    return events


def _work(job: Callable[[], object]) -> tuple[int, int]:
    lines = steps = 0

    def count(frame: FrameType, event: str, _: object) -> Any:
        nonlocal lines, steps
        lines += 1
        if event == "call" and frame.f_code in _CHARGING:
            steps += frame.f_locals["steps"]
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        job()
    finally:
        sys.settrace(before)
    return lines, steps


def held_after(job: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        job()
        gc.collect(1)
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
