"""What must hold of any output, whatever went in."""

import json
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from fuzz import reference
from toolwire.engine import Engine
from toolwire.outputs import Emitted
from toolwire_codecs.records import UnreadableError, read_record

TOOLS = b"""[{"name": "pay", "input_schema": {"type": "object", "properties": {
  "cents": {"type": "integer"}, "urgent": {"type": "boolean"}, "unit": {"enum": ["eur", "usd"]},
  "parts": {"type": "array", "items": {"anyOf": [{"type": "number"}, {"$ref": "#"}]}}}}}]"""


def checked_envelopes(outputs: Iterable[object], max_bytes: int) -> list[dict[str, Any]]:
    envelopes = []
    calls: Counter[str] = Counter()
    for encoded in (output.encoded for output in outputs if isinstance(output, Emitted)):
        assert len(encoded) <= max_bytes, "an envelope is over the limit"
        assert encoded.splitlines() == [encoded], "an envelope is not one line"
        envelope = json.loads(encoded.decode(), parse_float=exact_number, parse_int=exact_number)
        if envelope["kind"] == "call":
            _check_call(envelope)
            calls[envelope["status"]] += 1
        else:
            counted = (envelope["calls"], envelope["rejected"])
            assert counted == (calls.total(), calls["rejected"]), "an end miscounts its calls"
            calls.clear()
        envelopes.append(envelope)
    assert not calls, "a stream has no end"
    return envelopes


def _check_call(envelope: dict[str, Any]) -> None:
    is_ok = envelope["status"] == "ok"
    assert is_ok == ("arguments" in envelope["call"]) == ("error" not in envelope)
    if is_ok:
        assert envelope["call"]["id"] and envelope["call"]["name"]
        assert reference.depth(envelope["call"]["arguments"]) <= 128
    else:
        assert "mcp" not in envelope.get("providers", {}), "a rejected call could be run"


def exact_number(text: str) -> Decimal | str:
    """`meta` is copied unread, so it may hold a number that Python cannot."""
    try:
        return Decimal(text)
    except ArithmeticError:
        return text


def feed_value(
    engine: Engine,
    value: bytes,
    offset: int = 0,
    source: Any = None,
    time: int | None = None,
    stream: str | None = None,
    seq: int | None = None,
) -> None:
    """Give the engine a value with its labels, as a worker does."""
    try:
        record = read_record(value, stream, seq)
    except UnreadableError as error:
        engine.unreadable(error, offset, source, time)
    else:
        engine.feed(record, len(value), offset, source, time)
