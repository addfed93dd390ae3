"""Turn an ended stream into its envelopes: each call, by choice and position, then one `end`."""

from hashlib import blake2b

from msgspec import UNSET, Raw

from toolwire.calls.fitting import Judged, bound_diagnostics, fit_stream, stand_in
from toolwire.calls.verdict import Verdict, judge
from toolwire.envelopes import (
    AssistantTurn,
    Call,
    CallEnvelope,
    EndEnvelope,
    Finish,
    made_up_call_id,
)
from toolwire.outputs import Emitted
from toolwire.schemas import StreamBudget
from toolwire.schemas.errors import OverBudgetError
from toolwire.settings import Settings
from toolwire.stream import TOO_MANY_CALLS, TOO_MUCH_WORK, Ending, Stream
from toolwire.turns import TurnBuilder
from toolwire.usage import usage_of
from toolwire_codecs.calls import Draft
from toolwire_codecs.findings import Diagnostic, Fault, encodable, shorten
from toolwire_codecs.finish_reasons import Outcome
from toolwire_codecs.json.values import encode
from toolwire_codecs.shapes import WireCall, wire_arguments
from toolwire_codecs.targets import EXECUTING_TARGETS, OPTIONAL_IDS, shape_calls, shape_result

_FINISHES: dict[Outcome, Finish] = {
    Outcome.CLEAN: "complete",
    Outcome.UNKNOWN: "eof",
    Outcome.LENGTH: "length",
    Outcome.FILTERED: "filtered",
    Outcome.ERROR: "error",
    Outcome.ABORTED: "aborted",
}
_MISSING_ID = Diagnostic("id_missing", "", "The call had no id, and was given one.")
_SHARED_ID = Diagnostic("id_shared", "", "The call had an earlier one's id, and was given its own.")
_MISSING_CALL = Diagnostic("missing_call", "", "The finish reason announces calls, and none came.")
_UNSEARCHED = Diagnostic(
    "text_unsearched", "", "The text has too much markup, and its end was not searched for calls."
)
_LONGEST_MESSAGE = 8000


def release(stream: Stream, ending: Ending, settings: Settings) -> list[Emitted]:
    response = stream.response
    budget = StreamBudget(settings.max_normalize_steps)
    closed = {number: choice.close(budget) for number, choice in sorted(response.choices.items())}
    if response.tools_in_text:
        ending = _add_text_calls(stream, closed, budget, ending)
    void = ending.void
    if response.failure and not void:
        kind = "an error" if response.failure[0] is Outcome.ERROR else "a refusal or an abort"
        void = f"the provider ended the response with {kind}"
    turns = _turns(stream, closed) if settings.turns else None
    end = _end_envelope(stream, ending)
    end.turns = turns
    judged: list[Judged] = []
    for number, drafts in closed.items():
        choice = response.choices[number]
        taken: set[str] = set()
        for index, draft in enumerate(drafts):
            verdict = judge(draft, choice, stream, void, settings, budget)
            call = _ReleasedCall(stream, number, index, draft, verdict, end.finish, settings)
            call.claim_id(taken)
            judged.append((call.envelope, verdict))
    source = stream.first_offset, stream.last_offset, stream.last_time
    return [Emitted(each, data, *source) for each, data in fit_stream(judged, end, settings)]


class _ReleasedCall:
    def __init__(
        self,
        stream: Stream,
        choice: int,
        index: int,
        draft: Draft,
        verdict: Verdict,
        finish: Finish,
        settings: Settings,
    ) -> None:
        self._stream, self._choice, self._index = stream, choice, index
        self._draft, self._finish, self._settings = draft, finish, settings
        self._call_id, self._name = encodable(draft.id), encodable(verdict.name)
        self._diagnostics = verdict.diagnostics
        # The name as it was sent: a repair depends on the tools, and the id must not.
        call_id = self._call_id if draft.hashed_id is None else draft.hashed_id
        position = index + draft.id_shift
        labels = encode([stream.name, choice, position, call_id, encodable(draft.name)])
        self._id = draft.hash_text(labels)

    def claim_id(self, taken: set[str]) -> None:
        dialect = self._stream.dialect
        if not self._call_id or self._call_id in taken:
            if self._call_id or not (dialect and dialect.ids_optional):
                self._diagnostics.insert(0, _SHARED_ID if self._call_id else _MISSING_ID)
            self._call_id = made_up_call_id(self._id)
        taken.add(self._call_id)

    def envelope(self, verdict: Verdict, *, bare: bool = False) -> CallEnvelope:
        """`bare` leaves out or shortens whatever the stream could have made large."""
        stream, draft, settings = self._stream, self._draft, self._settings
        dialect = stream.dialect.name if stream.dialect else ""
        call = Call(self._call_id, self._name, UNSET, draft.arguments.free_text, draft.opaque)
        if bare:
            call = Call(shorten(call.id, 100), shorten(call.name, 100), UNSET, call.free_text)
        canonical = Raw(verdict.arguments or stand_in(verdict, draft.arguments))
        wire = WireCall(
            self._call_id,
            self._name,
            wire_arguments(canonical, free_text=call.free_text),
            dialect,
            call.opaque,
            first_in_turn=self._index == 0,
            # A provider whose ids are optional is sent none for a call to which it gave none.
            send_id=settings.gemini_ids and (dialect not in OPTIONAL_IDS or bool(draft.id)),
        )
        envelope = CallEnvelope(
            v=1,
            kind="call",
            id=self._id,
            stream=stream.name,
            choice=self._choice,
            index=self._index,
            status="rejected" if verdict.fault else "ok",
            finish=self._finish,
            dialect=dialect,
            model=stream.response.model,
            sequenced=stream.sequenced,
            validated=verdict.validated,
            schema=verdict.schema,
            call=call,
            original=encodable(verdict.text) if verdict.fault or verdict.changed else None,
            diagnostics=bound_diagnostics(verdict.diagnostics, settings.max_diagnostics),
            meta=None if bare else stream.options.meta,
        )
        if fault := verdict.fault:
            message = encodable(shorten(fault.message, 200 if bare else _LONGEST_MESSAGE))
            envelope.error = Fault(fault.code, message, encodable(shorten(fault.path, 1000)))
            targets = stream.options.targets
            recording = tuple(target for target in targets if target not in EXECUTING_TARGETS)
            envelope.providers = shape_calls(wire, recording)
            envelope.retry = {
                target: shape_result(wire, target, message, is_error=True)
                for target in (recording if bare else targets)
            }
        else:
            call.arguments = canonical
            envelope.providers = shape_calls(wire, stream.options.targets)
        return envelope


def _add_text_calls(
    stream: Stream, calls: dict[int, list[Draft]], budget: StreamBudget, ending: Ending
) -> Ending:
    """Returns the ending that stands."""
    response = stream.response
    try:
        limit = None if response.add_text_calls(calls, budget) else TOO_MANY_CALLS
    except OverBudgetError:
        limit = TOO_MUCH_WORK
    if response.scanning and response.scanning.left < 0:
        stream.notices[_UNSEARCHED.code] = _UNSEARCHED
    return limit if limit and not ending.void else ending


def _turns(stream: Stream, calls: dict[int, list[Draft]]) -> list[AssistantTurn]:
    turns = []
    for number, drafts in calls.items():
        if isinstance(turn := stream.response.choices[number].turn, TurnBuilder):
            turns.append(turn.close(number, drafts, lost=stream.fault is not None))
            if turn.omission:
                stream.notices.setdefault(turn.omission.code, turn.omission)
    return turns


def _end_envelope(stream: Stream, ending: Ending) -> EndEnvelope:
    finish, reason = _finish(stream, ending)
    diagnostics = list(stream.notices.values())
    if fault := stream.fault:
        diagnostics.append(Diagnostic(fault.code, "", fault.message))
    if finish == "complete" and any(c.lacks_call for c in stream.response.choices.values()):
        finish, reason = "error", "the finish reason announces calls, and none came"
        diagnostics.append(_MISSING_CALL)
    return EndEnvelope(
        v=1,
        kind="end",
        id=blake2b(encode([stream.name]), digest_size=16).hexdigest(),
        stream=stream.name,
        finish=finish,
        calls=0,
        rejected=0,
        reason=reason and encodable(shorten(reason, 400)),
        dialect=stream.dialect.name if stream.dialect else None,
        model=stream.response.model,
        usage=usage_of(stream.dialect, stream.response.first_usage, stream.response.last_usage),
        diagnostics=diagnostics,
        meta=stream.options.meta,
    )


def _finish(stream: Stream, ending: Ending) -> tuple[Finish, str | None]:
    response = stream.response
    if response.clean and not ending.finish:
        return "complete", None
    worst = response.failure or (Outcome.CLEAN if response.choices else Outcome.UNKNOWN, "")
    for choice in response.choices.values():
        if choice.outcome:
            worst = max(worst, (choice.outcome, choice.reason))
        elif not choice.finished:
            worst = max(worst, (Outcome.UNKNOWN, ""))
    outcome, reason = worst
    if ending.finish and (ending.finish == "aborted" or outcome < Outcome.FILTERED):
        return ending.finish, ending.void
    return _FINISHES[outcome], None if reason in ("", _FINISHES[outcome]) else reason
