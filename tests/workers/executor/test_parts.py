"""Signatures, sizes and slots, with no broker."""

import asyncio
import json
import sys
from decimal import Decimal
from functools import partial
from typing import Annotated, Literal

import anyio
import msgspec
import pydantic
import pytest
from msgspec import structs

import toolwire
from devtools.envelopes import response
from toolwire import decode_envelope
from toolwire_workers import function_definitions
from toolwire_workers.executor import slots
from toolwire_workers.executor.approval import ApprovalRules
from toolwire_workers.executor.functions import function_hosts
from toolwire_workers.executor.results import encode_result
from toolwire_workers.executor.transports import read_servers


class Bank(pydantic.BaseModel):
    code: int


class Account(pydantic.BaseModel):
    bank: Bank


class Note(msgspec.Struct):
    text: str


async def pay(
    to: Account,
    cents: Annotated[int, msgspec.Meta(ge=1)],
    call: toolwire.CallEnvelope,
    speed: Literal["slow", "fast"] = "slow",
    note: Note | None = None,
):
    """Pay an account."""
    return [to.bank.code, cents, speed, note.text, call.id]


async def test_a_signature_gives_a_schema_that_the_engine_applies_and_typed_arguments():
    (definition,) = function_definitions([pay])
    assert (definition["name"], definition["description"]) == ("pay", "Pay an account.")
    assert definition["inputSchema"]["required"] == ["to", "cents"]
    good = {"to": {"bank": {"code": 7}}, "cents": 5, "note": {"text": "rent"}}
    bad = [{"cents": 0}, {"to": {"bank": {"code": []}}}, {"speed": "x"}, {"call": {}}]
    blocks = [
        {"type": "tool_use", "id": f"t{n}", "name": "pay", "input": good | change}
        for n, change in enumerate([{}, *bad])
    ]
    message = {"type": "message", "role": "assistant", "content": blocks, "stop_reason": "tool_use"}
    *calls, _ = toolwire.parse(message, tools=[definition])
    assert [call.status for call in calls] == ["ok", *["rejected"] * 4]
    (host,) = function_hosts([pay], 1)
    assert (await host.call("pay", calls[0])).output == [7, 5, "slow", "rent", calls[0].id]


async def test_a_function_that_is_cancelled_from_within_or_exits_is_an_error():
    async def cancelled():
        raise asyncio.CancelledError

    call, _ = response(("f", {}))
    for host in function_hosts([cancelled, lambda: sys.exit(1)], 1):
        assert (await host.call("f", call)).outcome == "error"


def test_bound_arguments_are_not_offered_and_unnamed_ones_are_refused():
    (definition,) = function_definitions({"pay_one": partial(pay, cents=1)})
    assert definition["inputSchema"]["properties"].keys() == {"to", "speed", "note"}
    with pytest.raises(TypeError, match="have names"):
        function_definitions({"f": lambda *values: None})


IMAGE = {
    "content": [{"type": "image", "data": "A" * 99_000, "mimeType": "image/png"}],
    "isError": False,
}


@pytest.mark.parametrize("room", [5500, 100_000])
@pytest.mark.parametrize(
    "output", ["x" * 99_000, "\x00" * 9000, "\ud800" * 30_000, IMAGE, object()], ids=range(5)
)
def test_a_result_always_fits(output, room):
    settings = toolwire.Settings(targets=("anthropic", "openai-chat", "mcp"))
    call, _ = response(("f", {}), settings=settings, meta="m" * 6000)
    encoded = encode_result(call, "ok", output, room)
    result = json.loads(encoded)
    assert len(encoded) <= room
    assert (result["outcome"], result["providers"].keys()) == ("ok", call.providers.keys())
    assert ("meta" in result) == (room > 6000)
    huge = structs.replace(call, call=structs.replace(call.call, id="i" * room, name="n" * room))
    assert len(encode_result(huge, "ok", output, room)) <= room


async def test_slots_are_shared_fairly_and_exceeded_only_for_a_tool_behind_slow_ones(monkeypatch):
    started = []

    async def take(shared, tool):
        with shared.request(tool) as slot:
            await slot
            started.append(tool)
            await asyncio.Event().wait()

    monkeypatch.setattr(slots, "SLOW_SECONDS", 600)
    two = slots.Slots(2)
    tasks = [asyncio.create_task(take(two, tool)) for tool in "aaabcc"]
    await asyncio.sleep(0.01)
    tasks[0].cancel()
    await asyncio.sleep(0.01)
    assert started == [*"aab"]
    monkeypatch.setattr(slots, "SLOW_SECONDS", 0)
    one = slots.Slots(1)
    tasks += [asyncio.create_task(take(*each)) for each in ((two, "a"), (one, "x"), (one, "y"))]
    await asyncio.sleep(0.01)
    assert sorted(started) == [*"aabcx"]
    for task in tasks:
        task.cancel()


class Payment(pydantic.BaseModel):
    amount: Decimal
    currency: Annotated[str, pydantic.AfterValidator({"usd": "USD"}.__getitem__)] = "USD"


async def answer_of(function, text):
    (host,) = function_hosts({"f": function}, 1)
    call, _ = response(("f", text))
    return await host.call("f", decode_envelope(toolwire.to_json(call), numbers="decimal"))


async def test_a_model_gets_every_digit_and_its_validator_may_fail():
    def send(payment: Payment, copies: int = 1):
        return payment.amount, copies

    exact = await answer_of(send, '{"payment":{"amount":12345678901234567.89},"copies":2.0}')
    assert exact.output == (Decimal("12345678901234567.89"), 2)
    refused = await answer_of(send, '{"payment":{"amount":1,"currency":"xyz"}}')
    assert "did not run" in refused.output


def test_a_decimal_is_offered_as_a_number():
    def send(amount: Decimal): ...

    (definition,) = function_definitions([send])
    assert definition["inputSchema"]["properties"] == {"amount": {"type": "number"}}


async def test_what_a_function_raises_after_its_timeout_is_no_answer():
    cleaned = asyncio.Event()

    async def send():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            cleaned.set()
            raise RuntimeError("the payment failed")

    with anyio.move_on_after(0.05) as limit:
        await answer_of(send, "{}")
    assert limit.cancelled_caught
    await asyncio.wait_for(cleaned.wait(), 30)


@pytest.mark.parametrize(("amount", "held"), [("5000", True), (" 5e3", True), ("5", False)])
def test_a_rule_about_numbers_sees_an_amount_in_text(amount, held):
    rules = ApprovalRules({"pay": {"properties": {"amount": {"type": "number", "minimum": 1000}}}})
    call, _ = response(("pay", {"amount": amount}))
    assert rules.holds("pay", call) is held


def test_a_disabled_server_is_not_looked_at():
    assert read_servers({"mcpServers": {"old": {"type": "sse", "disabled": True}}}) == {}
