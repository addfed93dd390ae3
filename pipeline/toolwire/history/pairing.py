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

from toolwire.history.context import HABITS, Context, Placed
from toolwire.history.tools import ToolNames
from toolwire_codecs.json.values import encode
from toolwire_codecs.requests.fields import members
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
SMALLEST_RESULT_LIMIT = 200
_PREVIEW_CHARACTERS = 2000


@dataclass(eq=False)
class _Pair:
    path: str
    call: Call
    wire: Call
    result: Result | None = None


_Spot = tuple[int, int]  # a reply's position in its exchange, and a part's in the reply


class Pairing:
    """Pairs one conversation. `held_elsewhere` says that its earlier calls are on the server."""

    def __init__(self, context: Context, names: ToolNames, *, held_elsewhere: bool) -> None:
        self._context, self._names = context, names
        self._held_elsewhere = held_elsewhere
        self._running: dict[str, str] = {}  # ids of calls that the target lets finish later
        self.ids = CallIds(context)

    def pair(self, turns: Sequence[Placed]) -> Iterator[Placed]:
        pairs: list[_Pair] = []
        replies: list[Placed] = []
        for path, turn in turns:
            if self._context.owns(turn) and any(map(_is_reference, turn.parts)):
                self._held_elsewhere = True
            if turn.role != "assistant":
                replies.append(Placed(path, turn))
                continue
            if replies:
                yield from self._answer(pairs, replies)
                pairs, replies = [], []
            parts = tuple(self._open(part, path, pairs) for part in turn.parts)
            yield Placed(path, structs.replace(turn, parts=parts))
        yield from self._answer(pairs, replies)

    def _open(self, part: Part, path: str, pairs: list[_Pair]) -> Part:
        if not isinstance(part, Call):
            return part
        call_id, name = self.ids.assign(part, path), self._names.assign(part.name, path)
        pairs.append(_Pair(path, part, structs.replace(part, id=call_id, name=name)))
        return pairs[-1].wire

    def _answer(self, pairs: list[_Pair], replies: list[Placed]) -> Iterator[Placed]:
        matched = _match(pairs, replies)
        results = self._results(pairs, matched, replies)
        others = [self._others(reply, index, matched) for index, reply in enumerate(replies)]
        if results and replies and self._stays_whole(replies[0].turn, matched):
            path, first = replies[0]
            parts = first.parts if results == _results_in(first) else (*results, *others[0])
            yield Placed(path, structs.replace(first, parts=parts))
            replies, others = replies[1:], others[1:]
        elif results:
            path = replies[min(matched)[0]].path if matched else pairs[0].path
            yield Placed(path, Turn("user", results))
        for (path, turn), parts in zip(replies, others, strict=True):
            if parts or not turn.parts:
                yield Placed(path, structs.replace(turn, parts=parts))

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
                answers[pair] = self._addressed(_within_limit(part, path, context), pair, path)
        for pair in pairs:
            if self._runs_on(pair):
                self._running[pair.call.id] = pair.wire.id
            elif pair.result is None:
                message = f"the call of {pair.call.name} has no result, so it gets an error result"
                context.report("missing_result", pair.path, message)
                missing = Result("", (Text(_MISSING_RESULT),), context.rules.error_flag)
                answers[pair] = self._addressed(missing, pair, pair.path)
        order = pairs if context.rules.pairs_by_order else answers
        return tuple(answers[pair] for pair in order)

    def _addressed(self, result: Result, pair: _Pair, path: str) -> Result:
        if result.call_id and result.call_id != pair.call.id:
            message = f"the id {result.call_id!r} is left out, as the result's call has none"
            self._context.report("id_changed", path, message)
        name = pair.wire.name if self._context.rules.pairs_by_order else result.name
        extra = self._names.renamed(result.extra, "name")
        return structs.replace(result, call_id=pair.wire.id, name=name, extra=extra)

    def _runs_on(self, pair: _Pair) -> bool:
        """Whether the provider itself marked the call as one that finishes in a later turn."""
        owns = self._context.owns
        if pair.result is None:
            return owns(pair.call) and self._context.rules.runs_on(pair.call)
        return owns(pair.result) and members(pair.result.extra).get("status") == Raw(b'"running"')

    def _others(self, reply: Placed, index: int, matched: dict[_Spot, _Pair]) -> tuple[Part, ...]:
        context, parts = self._context, list[Part]()
        for position, part in enumerate(reply.turn.parts):
            if not isinstance(part, Result):
                parts.append(part)
            elif (index, position) not in matched:
                result = _within_limit(part, reply.path, context)
                if part.call_id in self._running or self._held_elsewhere:
                    call_id = self._running.get(part.call_id, part.call_id)
                    parts.append(structs.replace(result, call_id=call_id))
                    continue
                message = f"no open call matches {part.call_id or part.name!r}; it is kept as text"
                context.report("orphan_result", reply.path, message)
                parts += _as_parts(result)
        return tuple(parts)

    def _stays_whole(self, first: Turn, matched: dict[_Spot, _Pair]) -> bool:
        """Whether the first reply is the target's own, and may hold results beside other parts."""
        context = self._context
        has_results = any(index == 0 for index, _ in matched)
        return has_results and context.owns(first) and context.rules.user_after_result


def _match(pairs: list[_Pair], replies: list[Placed]) -> dict[_Spot, _Pair]:
    """Match by id, first come first served, and then by name where either side has no id."""
    results = [
        ((index, position), part)
        for index, (_, turn) in enumerate(replies)
        for position, part in enumerate(turn.parts)
        if isinstance(part, Result)
    ]
    by_id: defaultdict[str, deque[_Pair]] = defaultdict(deque)
    for pair in pairs:
        by_id[pair.call.id].append(pair)
    matched: dict[_Spot, _Pair] = {}
    for spot, result in results:
        if result.call_id and (sharing := by_id[result.call_id]):
            named = (each for each in sharing if each.call.name == result.name)
            pair = next(named, sharing[0]) if result.name else sharing[0]
            sharing.remove(pair)
            matched[spot], pair.result = pair, result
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
    return matched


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
        made_up = call.envelope is not None and call.id == f"call_{call.envelope[:24]}"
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
    text, limit = "\n".join(each for each in words if each is not None), context.max_result_bytes
    size = len(text.encode())
    if size <= limit:
        return result
    facts = {"error": "result_too_large", "size": size, "limit": limit}
    preview = text[:_PREVIEW_CHARACTERS]
    while len(stand_in := encode(facts | {"preview": preview})) > limit:
        preview = preview[: len(preview) * 3 // 4]
    message = f"a result of {size:,} bytes is over the limit of {limit:,}; a preview is sent"
    context.report("result_too_large", path, message)
    kept = (part for part, each in zip(result.content, words, strict=True) if each is None)
    return structs.replace(result, content=(Text(stand_in.decode()), *kept))


def _as_parts(orphan: Result) -> list[Part]:
    """A result without a call, as part of a user's message."""
    label = " ".join(filter(None, (orphan.name, orphan.call_id)))
    heading = f"[{'Error from' if orphan.is_error else 'Result of'} an earlier tool call {label}"
    attachments = [part for part in orphan.content if isinstance(part, Media | Native)]
    return [Text(f"{heading.rstrip()}]\n{joined_text(orphan.content)}"), *attachments]


def _words(part: Content, context: Context) -> str | None:
    if isinstance(part, Text | Data):
        return as_text(part)
    if context.owns(part):
        return None
    if isinstance(part, Native):
        return part.text
    return None if context.rules.takes_media(part) else decoded_text(part)
