"""Decide whether a call may run.

The first fault found stands. In order: the stream lost or mixed events; the call has a fault of
its own (its fragments, name, text, or fit to the schema); the stream's ending voided it; `strict`
finds that it rests on trust.
"""

from msgspec import Struct

from toolwire.calls.joining import Reading, read_arguments
from toolwire.normalize import check_call, repair_name
from toolwire.response import Choice
from toolwire.schemas import StreamBudget
from toolwire.schemas.limits import decoding_steps
from toolwire.schemas.rejections import stream_budget_exceeded
from toolwire.settings import Settings
from toolwire.stream import Stream
from toolwire_codecs.calls import Draft, ambiguous, truncated
from toolwire_codecs.findings import Diagnostic, Fault, encodable
from toolwire_codecs.finish_reasons import Outcome
from toolwire_codecs.json.values import Decoded, decode, same_value

_NO_NAME = Fault("missing_name", "The call names no tool. Send it again with the tool's name.")
_BAD_NAME = Fault("missing_name", "The tool's name is not valid text. Send the call again.")
# Text that would have been repaired if it had been whole.
_REPAIRABLE_STARTS = ("```", "{'")


class Verdict(Struct):
    """`arguments` is compact JSON, and is there whenever the text could be read."""

    name: str  # the tool's, after any repair
    text: str
    arguments: bytes | None
    diagnostics: list[Diagnostic]
    fault: Fault | None = None
    changed: bool = False
    validated: bool = False
    schema: str | None = None


def judge(
    draft: Draft,
    choice: Choice,
    stream: Stream,
    void: str | None,
    settings: Settings,
    budget: StreamBudget,
) -> Verdict:
    reading = read_arguments(draft.arguments, settings, budget)
    decoded = reading.result
    diagnostics = [*stream.notices.values(), *draft.notes.values(), *reading.changes]
    arguments = None if isinstance(decoded, Fault) else decoded.compact
    tools, dialect, name = stream.options.tools, stream.dialect, draft.name
    if settings.names and not isinstance(tools, Fault):
        name, repairs = repair_name(name, tools, draft.namespace)
        diagnostics += repairs
    verdict = Verdict(name, reading.text, arguments, diagnostics, changed=bool(reading.changes))
    if draft.markup and arguments is not None:
        verdict.text, verdict.changed = draft.markup, True
    voided = _voided(void or draft.void, choice)
    verdict.fault = (
        stream.fault or draft.fault or _own_fault(draft, reading, choice, stream, budget)
    )
    if not (verdict.fault or voided or choice.clean or draft.vouched) and draft.parsed_whole:
        verdict.fault = _cut_off(choice)  # an SDK or a gateway may have closed the object
    if verdict.fault or isinstance(decoded, Fault):
        return verdict
    if isinstance(tools, Fault):
        verdict.fault = tools
        return verdict
    checked = check_call(
        name,
        decoded,
        tools,
        settings,
        free_text=draft.arguments.free_text,
        object_only=bool(dialect and dialect.object_arguments_only),
        namespace=draft.namespace,
        budget=budget,
    )
    diagnostics += checked.diagnostics
    verdict.validated, verdict.schema = checked.validated, checked.schema
    verdict.arguments = checked.arguments
    verdict.changed |= checked.changed
    verdict.fault = checked.fault or voided
    if not verdict.fault and settings.is_strict(name):
        said_nothing = decoded.value == {} or not isinstance(decoded.value, dict)
        empty = checked.has_properties and said_nothing and checked.arguments == b"{}"
        verdict.fault = _unverified(stream, choice, validated=checked.validated, empty=empty)
    return verdict


def _own_fault(
    draft: Draft, reading: Reading, choice: Choice, stream: Stream, budget: StreamBudget
) -> Fault | None:
    decoded = reading.result
    if not draft.name.strip():
        return _NO_NAME
    if encodable(draft.name) != draft.name:
        return _BAD_NAME
    whole = choice.clean or draft.vouched
    if isinstance(decoded, Fault):
        cut = not whole and reading.text.lstrip().startswith(_REPAIRABLE_STARTS)
        return _cut_off(choice) if cut and decoded.code == "invalid_json" else decoded
    for earlier in draft.earlier_copies:
        budget.charge(2 * decoding_steps(earlier, as_json=True))  # it is compared, too
        if budget.left < 0:
            return stream_budget_exceeded("comparing copies of arguments")
        if _contradicts(earlier, decoded, draft):
            return ambiguous("the provider gave two different accounts of its arguments")
    if draft.misses_fragment or (draft.misnamed and decoded.value in ({}, "")):
        return Fault(
            "suspect_arguments",
            f"The call's arguments came in a field named {draft.misnamed!r}, where they are not "
            "read. It was not run. Send it again.",
        )
    if whole or (isinstance(decoded.value, dict) and decoded.value):
        return None
    no_reason = choice.outcome in (None, Outcome.CLEAN)
    if stream.saw_done and no_reason and decoded.value == {} and not reading.blank:
        return None
    return _cut_off(choice)


def _contradicts(earlier: str, decoded: Decoded, draft: Draft) -> bool:
    if isinstance(decoded.value, str) and draft.arguments.free_text:
        return not decoded.value.startswith(earlier)
    other = decode(earlier, draft.arguments.max_depth)
    if isinstance(other, Fault):
        # A placeholder is no copy of arguments that had begun to arrive.
        return decoded.value == {} and earlier.strip() not in ("", "{")
    return other.value != {} and not same_value(other.value, decoded.value)


def _cut_off(choice: Choice) -> Fault:
    if choice.outcome is Outcome.LENGTH:
        return truncated("the response reached its length limit, so make the call shorter")
    return truncated("the response did not finish cleanly, and more may have been due")


def _voided(cause: str | None, choice: Choice) -> Fault | None:
    if cause is None and choice.outcome is not None and choice.outcome >= Outcome.FILTERED:
        cause = f"the response ended with the reason {choice.reason[:100]!r}"
    return None if cause is None else Fault("voided", f"The call was not run: {cause}.")


def _unverified(stream: Stream, choice: Choice, *, validated: bool, empty: bool) -> Fault | None:
    doubts = {
        "its records were not numbered": not stream.sequenced,
        "no schema was applied": not validated,
        "the response did not finish cleanly": not choice.clean,
        "its arguments are empty although the tool has properties": empty,
    }
    if causes := [cause for cause, holds in doubts.items() if holds]:
        message = f"The call was not run, because it cannot be verified: {'; '.join(causes)}."
        return Fault("unverified", message)
    return None
