"""One result for each call, right after the turn that made it.

An exchange is a run of assistant turns and all that follows until the model speaks again.
Results move only within their exchange. Once the model has answered, what it saw is settled: a
result that comes later still is kept as text where it came, so that earlier turns never change.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from msgspec import Raw, structs

from toolwire.envelopes import made_up_call_id
from toolwire.history.context import HABITS, Context, Placed
from toolwire.history.tools import ToolNames
from toolwire.library.results import oversize_stand_in
from toolwire_codecs.json.values import encode
from toolwire_codecs.requests.fields import NOTHING, is_blank, members
from toolwire_codecs.requests.formats import as_text, joined_text
from toolwire_codecs.requests.media import decoded_text
from toolwire_codecs.requests.transcript import (
    Call,
    Content,
    Data,
    Media,
    Native,
    Part,
    Result,
    Text,
    Turn,
)
from toolwire_codecs.targets import OPTIONAL_IDS, legal_id

_MISSING_RESULT = "Error: no result was recorded for this call. It may or may not have run."


@dataclass(eq=False, slots=True)
class _Pair:
    path: str
    call: Call
    wire: Call
    result: Result | None = None
    by_order: bool = False  # whether only their order says that the result is this call's


_Spot = tuple[int, int]  # a reply's position in its exchange, and a part's in the reply
_Results = list[tuple[_Spot, Result]]


class Pairing:
    """Pairs one conversation. `held_elsewhere` says that its earlier calls are on the server."""

    def __init__(self, context: Context, names: ToolNames, *, held_elsewhere: bool) -> None:
        self._context, self._names = context, names
        self._held_elsewhere = held_elsewhere
        # The ids in the request of the calls that may finish later, by their id or envelope.
        self._running: dict[str, str] = {}
        self._envelopes: set[str | None] = set()
        self.ids = CallIds(context)

    def pair(self, turns: Sequence[Placed]) -> Iterator[Placed]:
        pairs: list[_Pair] = []
        replies: list[Placed] = []
        for placed in turns:
            path, turn = placed
            if self._context.owns(turn) and any(map(_is_reference, turn.parts)):
                self._held_elsewhere = True
            if turn.role != "assistant":
                replies.append(placed)
                continue
            if replies:
                yield from self._answer(pairs, replies)
                pairs, replies = [], []
            parts = [self._open(p, path, pairs) if isinstance(p, Call) else p for p in turn.parts]
            yield placed.with_parts(tuple(parts))
        yield from self._answer(pairs, replies)

    def _open(self, call: Call, path: str, pairs: list[_Pair]) -> Call:
        self._envelopes.add(call.envelope)
        call_id, name = self.ids.assign(call, path), self._names.assign(call.name, path)
        same = call_id == call.id and name == call.name
        wire = call if same else structs.replace(call, id=call_id, name=name)
        pairs.append(_Pair(path, call, wire))
        return wire

    def _answer(self, pairs: list[_Pair], replies: list[Placed]) -> Iterator[Placed]:
        given = [
            ((index, position), part)
            for index, (_, turn) in enumerate(replies)
            for position, part in enumerate(turn.parts)
            if isinstance(part, Result)
        ]
        if not (pairs or given):
            yield from replies
            return
        matched = _match(pairs, given)
        results = self._results(pairs, matched, replies)
        others = [self._others(reply, index, matched) for index, reply in enumerate(replies)]
        if results and replies and self._stays_whole(replies[0].turn, matched):
            first = replies[0]
            whole = results == _results_in(first.turn)
            yield first if whole else first.with_parts((*results, *others[0]))
            replies, others = replies[1:], others[1:]
        elif results:
            path = replies[min(matched)[0]].path if matched else pairs[0].path
            yield Placed(path, Turn("user", results))
        for reply, parts in zip(replies, others, strict=True):
            if parts or not reply.turn.parts:
                yield reply.with_parts(parts)

    def _results(
        self, pairs: list[_Pair], matched: dict[_Spot, _Pair], replies: list[Placed]
    ) -> tuple[Result, ...]:
        context = self._context
        answers: dict[_Pair, Result] = {}
        interrupted = False
        for index, (path, turn) in enumerate(replies):
            for position, part in enumerate(turn.parts):
                pair = matched.get((index, position))
                if pair is None or not isinstance(part, Result):
                    interrupted |= not isinstance(part, Native)
                    continue
                if interrupted:
                    message = f"the result of {pair.call.name} is moved up to follow its call"
                    context.report("result_moved", path, message)
                if pair.by_order:
                    message = f"several calls have the id {pair.call.id!r}, so order pairs them"
                    context.report("paired_by_order", path, message)
                answers[pair] = self._addressed(_within_limit(part, path, context), pair, path)
        for pair in pairs:
            if self._runs_on(pair):
                for key in (pair.call.id, pair.call.envelope or pair.call.id):
                    self._running[key] = pair.wire.id
            elif pair.result is None:
                message = f"the call of {pair.call.name} has no result, so it gets an error result"
                context.report("missing_result", pair.path, message)
                missing = Result("", (Text(_MISSING_RESULT),), context.rules.error_flag)
                answers[pair] = self._addressed(missing, pair, pair.path)
        order = pairs if context.rules.pairs_by_order else answers
        return tuple([answers[pair] for pair in order])

    def _addressed(self, result: Result, pair: _Pair, path: str) -> Result:
        if result.call_id and result.call_id != pair.call.id:
            message = f"the id {result.call_id!r} is left out, as the result's call has none"
            self._context.report("id_changed", path, message)
        name = pair.wire.name if self._context.rules.pairs_by_order else result.name
        if pair.call.extra is not NOTHING:
            result = self._echoing(result, pair.call, path)
        extra = self._names.renamed(result.extra, "name")
        if result.call_id == pair.wire.id and result.name == name and result.extra is extra:
            return result
        return structs.replace(result, call_id=pair.wire.id, name=name, extra=extra)

    def _echoing(self, result: Result, call: Call, path: str) -> Result:
        context = self._context
        given = members(call.extra) if context.owns(call) else {}
        keys = (key for key in context.rules.echoed_by_results if key in given)
        echoed = {key: given[key] for key in keys if not is_blank(given[key])}
        if not echoed:
            return result
        result = context.without_foreign_fields(result, path)
        extra = Raw(encode(echoed | members(result.extra)))
        return structs.replace(result, origin=call.origin, extra=extra)

    def _runs_on(self, pair: _Pair) -> bool:
        """Whether the provider itself marked the call as one that finishes in a later turn."""
        owns = self._context.owns
        if pair.result is None:
            return owns(pair.call) and self._context.rules.runs_on(pair.call)
        return owns(pair.result) and members(pair.result.extra).get("status") == Raw(b'"running"')

    def _others(self, reply: Placed, index: int, matched: dict[_Spot, _Pair]) -> tuple[Part, ...]:
        context = self._context
        parts: list[Part] = []
        for position, part in enumerate(reply.turn.parts):
            if not isinstance(part, Result):
                parts.append(part)
            elif (index, position) not in matched:
                result = _within_limit(part, reply.path, context)
                key = part.envelope or part.call_id
                if key in self._running or (self._held_elsewhere and key not in self._envelopes):
                    call_id = self._running.get(key, part.call_id)
                    parts.append(structs.replace(result, call_id=call_id))
                    continue
                message = f"no open call matches {part.call_id or part.name!r}; it is kept as text"
                context.report("orphan_result", reply.path, message)
                parts += _as_parts(result)
        return tuple(parts)

    def _stays_whole(self, first: Turn, matched: dict[_Spot, _Pair]) -> bool:
        """Whether the first reply is the target's own, and may hold results beside other parts."""
        context = self._context
        may_stay = context.owns(first) and context.rules.user_after_result
        return may_stay and any(index == 0 for index, _ in matched)


def _match(pairs: list[_Pair], results: _Results) -> dict[_Spot, _Pair]:
    """Match by envelope, then by id, and then by name where either side has no id."""
    matched: dict[_Spot, _Pair] = {}
    by_envelope = {pair.call.envelope: pair for pair in pairs}
    for spot, result in results:
        if result.envelope and (linked := by_envelope.pop(result.envelope, None)):
            matched[spot], linked.result = linked, result
    unlinked = [(spot, result) for spot, result in results if not result.envelope]
    _match_ids(pairs, unlinked, matched)
    if len(matched) < len(results):
        _match_names(pairs, unlinked, matched)
    return matched


def _match_ids(pairs: list[_Pair], results: _Results, matched: dict[_Spot, _Pair]) -> None:
    """Where calls share an id, the results that name their tool choose first."""
    by_id = {pair.call.id: pair for pair in pairs if pair.call.id and pair.result is None}
    answered = {result.call_id for _, result in results}
    if len(by_id) == len(pairs) and len(answered) == len(results):  # as usual, no id is shared
        for spot, result in results:
            if found := by_id.pop(result.call_id, None):
                matched[spot], found.result = found, result
        return
    for named in (True, False):
        sharing: defaultdict[tuple[str, str], deque[_Pair]] = defaultdict(deque)
        for pair in pairs:
            if pair.call.id and pair.result is None:
                sharing[pair.call.id, pair.call.name if named else ""].append(pair)
        for spot, result in results:
            queue = sharing[result.call_id, result.name if named else ""]
            if queue and spot not in matched:
                pair = matched[spot] = queue.popleft()
                pair.result = result
                # Within one turn, order is the rule. Across turns it is only the likelier reading.
                pair.by_order = bool(queue) and queue[-1].path != pair.path


def _match_names(pairs: list[_Pair], results: _Results, matched: dict[_Spot, _Pair]) -> None:
    # The calls that a result may answer, by its name and by whether it has an id.
    fitting: defaultdict[tuple[str, bool], deque[_Pair]] = defaultdict(deque)
    for pair in pairs:
        if name := pair.call.name:
            fitting[name, False].append(pair)
        if not pair.call.id:
            fitting["", False].append(pair)
            if name:
                fitting[name, True].append(pair)
    for spot, result in results:
        queue = fitting[result.name, bool(result.call_id)]
        while queue and spot not in matched:
            if (pair := queue.popleft()).result is None:
                matched[spot], pair.result = pair, result


def _results_in(turn: Turn) -> tuple[Part, ...] | None:
    """The turn's results, if nothing but marks such as cache points stands among them."""
    spoken = [part for part in turn.parts if not isinstance(part, Native) or part.text]
    results = tuple(part for part in spoken if isinstance(part, Result))
    return results if tuple(spoken[: len(results)]) == results else None


def _is_reference(part: Part) -> bool:
    return isinstance(part, Native) and part.kind in HABITS.references


class CallIds:
    """Gives each call of a conversation, in order, its id in the request."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._taken: set[str] = set()
        self._calls = 0
        self.originals: dict[str, str] = {}

    def assign(self, call: Call, path: str) -> str:
        self._calls += 1
        context, target = self._context, self._context.target
        made_up = call.envelope is not None and call.id == made_up_call_id(call.envelope)
        rules, own = context.rules, context.owns(call)
        if (made_up or not call.id) and own and rules.pairs_by_order:
            return ""
        signed = next((each for each in HABITS.signed_ids if each.mark in call.id), None)
        bare, _, signature = call.id.partition(signed.mark) if signed else (call.id, "", "")
        cause = f"{target} does not take it"
        if signed and signature:
            if own and rules.signed_ids and signed.model in context.model.lower():
                wire = call.id
            else:
                wire, cause = legal_id(bare or f"call_{self._calls}", target), signed.cause
        elif own and rules.own_ids and rules.own_ids.fullmatch(call.id):
            wire = call.id
        else:
            wire = legal_id(call.id or f"call_{self._calls}", target)
        suffix = count(self._calls)
        while wire in self._taken:
            wire = legal_id(f"{bare or 'call'}_{next(suffix)}", target)
            cause = "an earlier call has it"
        self._taken.add(wire)
        if call.id and wire != call.id:
            self.originals[wire] = call.id
            context.report("id_changed", path, f"the id {call.id!r} is sent as {wire!r}: {cause}")
        elif not call.id and call.origin not in OPTIONAL_IDS:
            context.report("id_changed", path, f"a call without an id is sent as {wire!r}")
        return wire


def _within_limit(result: Result, path: str, context: Context) -> Result:
    """The result, or a JSON stand-in for its text. Only what is sent as text is counted."""
    words = [_words(part, context) for part in result.content]
    text, limit = "\n".join([each for each in words if each is not None]), context.max_result_bytes
    if (stand_in := oversize_stand_in(text, limit)) is None:
        return result
    size = len(text.encode())
    message = f"a result of {size:,} bytes is over the limit of {limit:,}; a preview is sent"
    context.report("result_too_large", path, message)
    kept = (part for part, each in zip(result.content, words, strict=True) if each is None)
    return structs.replace(result, content=(Text(stand_in), *kept))


def _as_parts(orphan: Result) -> list[Part]:
    """A result without a call, as part of a user's message."""
    label = " ".join(filter(None, (orphan.name, orphan.call_id)))
    heading = f"[{'Error from' if orphan.is_error else 'Result of'} an earlier tool call {label}"
    attachments = [part for part in orphan.content if isinstance(part, Media | Native)]
    return [Text(f"{heading.rstrip()}]\n{joined_text(orphan.content)}"), *attachments]


def _words(part: Content, context: Context) -> str | None:
    if isinstance(part, (Text, Data)):
        return as_text(part)
    if context.owns(part):
        return None
    if isinstance(part, Native):
        return part.text
    return None if context.rules.takes_media(part) else decoded_text(part)
