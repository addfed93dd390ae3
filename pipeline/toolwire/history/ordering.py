"""Put turns in an order of roles that the target takes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, takewhile

from msgspec import Raw, structs

from toolwire.history.context import Context, Placed, meaningful_fields
from toolwire_codecs.json.values import encode
from toolwire_codecs.requests.fields import NOTHING, members
from toolwire_codecs.requests.formats import calls_in
from toolwire_codecs.requests.transcript import Call, Part, Reasoning, Result, Text, Turn

_OPENING = "(The conversation continues.)"
_BRIDGE = "(The results have arrived.)"
_SYSTEM_ROLES = ("system", "developer")


def lift_system(
    system: Turn | None, turns: Sequence[Placed], context: Context
) -> tuple[Turn | None, Sequence[Placed]]:
    """Move the system messages that open a conversation to where the target has them."""
    if context.rules.system_turns == "any" or context.target == "mistral":
        return system, turns
    opening = list(takewhile(lambda each: each.turn.role in _SYSTEM_ROLES, turns))
    # A message's own fields have no place in the system text.
    if not opening or any(meaningful_fields(turn.extra) for _, turn in opening):
        return system, turns
    for path, turn in opening:
        if context.owns(turn):
            message = "a system message that opens the conversation joins the system text"
            context.report("role_changed", path, message)
    lifted = [system, *(t for _, t in opening)] if system else [turn for _, turn in opening]
    return structs.replace(_joined(lifted), role="system"), turns[len(opening) :]


def order_turns(turns: Iterable[Placed], context: Context) -> Iterator[Turn]:
    rules = context.rules
    last: Turn | None = None
    opened = False
    for role, run in groupby(_recast_system(turns, context), lambda each: each.turn.role):
        group = list(run)
        if role == "assistant" and not opened and rules.opens_with_user:
            message = f"{context.target} wants a user's message first, so one is added"
            context.report("turn_added", group[0].path, message)
            yield Turn("user", (Text(_OPENING),))
        opened |= role not in _SYSTEM_ROLES
        if role == "assistant":
            yield from _assistant_turns(group, context)
            last = None
            continue
        batch: list[Turn] = []
        for path, turn in group:
            if last and holds_results(last) and not rules.user_after_result:
                message = "this model wants an assistant's message after results, so one is added"
                context.report("turn_added", path, message)
                yield from _merged(batch, context)
                yield Turn("assistant", (Text(_BRIDGE),))
                batch = []
            batch.append(last := turn)
        yield from _merged(batch, context)


def holds_results(turn: Turn) -> bool:
    return any(isinstance(part, Result) for part in turn.parts)


def _recast_system(turns: Iterable[Placed], context: Context) -> Iterator[Placed]:
    """Later system messages stay in place: lifting them would change all that came before."""
    opening = True
    for path, turn in turns:
        opening &= turn.role in _SYSTEM_ROLES
        allowed = context.rules.system_turns
        if turn.role not in _SYSTEM_ROLES or allowed == "any":
            yield Placed(path, turn)
        elif allowed == "own" and (opening or context.owns(turn)):
            yield Placed(path, structs.replace(turn, role="system"))
        else:
            message = f"a {turn.role} message in mid-conversation is sent as the user's"
            context.report("role_changed", path, message)
            yield Placed(path, structs.replace(turn, role="user"))


def _assistant_turns(run: list[Placed], context: Context) -> list[Turn]:
    turns = [turn for _, turn in run]
    if context.target == "openai-responses":
        while turns and all(isinstance(part, Reasoning) for part in turns[-1].parts or [None]):
            message = "reasoning with no item after it would be refused"
            context.report("reasoning_dropped", run[len(turns) - 1].path, message)
            turns.pop()
    calling = [index for index, turn in enumerate(turns) if calls_in(turn)]
    if not calling:
        return _merged(turns, context)
    own, joins = [context.owns(turn) for turn in turns], context.rules.joins_own_turns
    if joins == "never" and any(own):
        return turns
    if joins == "after a call" and all(own) and calling == [len(turns) - 1]:
        return _merged(turns, context)
    joined = _joined(turns)
    return [structs.replace(joined, parts=_calls_last(joined.parts, run[0].path, context))]


def _calls_last(parts: tuple[Part, ...], path: str, context: Context) -> tuple[Part, ...]:
    """Some models refuse text between a call and its result."""
    first = next(index for index, part in enumerate(parts) if isinstance(part, Call))
    late: list[Part] = []
    kept: list[Part] = []
    for part in parts[first:]:
        (late if isinstance(part, Text) and not context.owns(part) else kept).append(part)
    if late:
        context.report("text_moved", path, "text that followed a call now comes before it")
    return (*parts[:first], *late, *kept)


def _merged(turns: list[Turn], context: Context) -> list[Turn]:
    return [_joined(turns)] if turns and context.rules.alternates else turns


def _joined(turns: Sequence[Turn]) -> Turn:
    if len(turns) == 1:
        return turns[0]
    extra = {key: raw for turn in turns for key, raw in members(turn.extra).items()}
    parts = tuple(part for turn in turns for part in turn.parts)
    return structs.replace(turns[0], parts=parts, extra=Raw(encode(extra)) if extra else NOTHING)
