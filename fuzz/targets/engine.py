"""Any lines give sound envelopes, and a lost or repeated record never changes a call."""

from collections.abc import Iterable
from typing import Any

from fuzz.envelopes import TOOLS, checked_envelopes, feed_value
from toolwire.engine import Engine
from toolwire.schemas import ToolLoader
from toolwire.settings import Settings
from toolwire_codecs.records import UnreadableError
from toolwire_codecs.targets import TARGETS
from toolwire_workers.files.capturing import LogCapture, Named
from toolwire_workers.files.records import LogValue, Unreadable

_ROOMY = Settings(text_calls="recover", targets=TARGETS)
_PLAIN = Settings(targets=("mcp",))
_TIGHT = Settings(
    max_argument_bytes=600,
    max_envelope_bytes=2500,
    max_calls_per_stream=3,
    max_open_streams=2,
    max_diagnostics=2,
    strict=True,
)
_LOADER = ToolLoader()
_TOOLBOX = _LOADER.load(TOOLS)
_KEY = "the key of a Kafka record"


def check(data: bytes) -> None:
    lines = data.split(b"\n")
    settings = _TIGHT if len(data) % 2 else _ROOMY
    engine = Engine(settings, tools=_TOOLBOX, loader=_LOADER)
    for item in LogCapture(None).file(LogValue(line, 1 + n) for n, line in enumerate(lines)):
        if isinstance(item, Named):
            engine.feed(item.record, item.size, item.line)
        elif isinstance(item, Unreadable):
            engine.unreadable(UnreadableError(item.reason, *item.streams), item.line)
    engine.close()
    checked_envelopes(engine.take(), settings.max_envelope_bytes)
    assert not engine.open_streams and not engine.buffered_bytes

    # A line that numbers or names itself is not the record that the headers say it is.
    records = list(
        enumerate(line for line in lines if b'"seq"' not in line and b'"stream"' not in line)
    )
    if len(records) > 1:
        whole = _runnable(records)
        at = len(data) % (len(records) - 1)
        lost = _runnable(records[:at] + records[at + 1 :])
        assert all(call in whole for call in lost), "a lost record changed a call"
        assert _runnable([*records[: at + 1], *records[at:]]) == whole, "a repeat changed a call"


def _runnable(records: Iterable[tuple[int, bytes]]) -> list[dict[str, Any]]:
    engine = Engine(_PLAIN, loader=_LOADER)
    for offset, (seq, value) in enumerate(records):
        feed_value(engine, value, offset, time=1, stream=_KEY, seq=seq)
    engine.close()
    envelopes = checked_envelopes(engine.take(), _PLAIN.max_envelope_bytes)
    return [e["call"] for e in envelopes if e["stream"] == _KEY and e.get("status") == "ok"]
