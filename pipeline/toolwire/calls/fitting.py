"""Make each envelope fit its limits, by leaving out what can be spared and saying so."""

from collections.abc import Iterator
from typing import Protocol, TypeAlias

from msgspec import Struct, structs

from toolwire.calls.verdict import Verdict
from toolwire.envelopes import Call, CallEnvelope, EndEnvelope
from toolwire.settings import Settings
from toolwire.turns import text_omitted
from toolwire_codecs.findings import Diagnostic, Fault, encodable, shorten
from toolwire_codecs.json.arguments import PREVIEW_CHARACTERS, ArgumentDecoder
from toolwire_codecs.json.values import encode

_LONGEST_DIAGNOSTIC = 1000
_LONGEST_RAW = 2000
_LEAST_ENVELOPE = 1000
_REJECTION_BYTES = 4000  # with `retry` for each target
_NOTICE_BYTES = 250  # `meta` as a key, and the notices of two fields left out


class _Build(Protocol):
    def __call__(self, verdict: Verdict, *, bare: bool = False) -> CallEnvelope: ...


Judged: TypeAlias = tuple[_Build, Verdict]
_Fitted: TypeAlias = tuple[CallEnvelope | EndEnvelope, bytes]


class _Limit(Struct, frozen=True):
    """The room that an envelope has, and the setting that is the cause."""

    size: int
    setting: str
    value: int

    def __str__(self) -> str:
        return f"{self.setting} ({self.value})"


def bound_diagnostics(diagnostics: list[Diagnostic], limit: int) -> list[Diagnostic]:
    """At most `limit` diagnostics, the last of them a notice if some are left out."""
    if not diagnostics:
        return []
    kept = diagnostics if len(diagnostics) <= limit else diagnostics[: limit - 1]
    bounded = [Diagnostic(d.code, _bounded(d.path), _bounded(d.message)) for d in kept]
    if left_out := len(diagnostics) - len(kept):
        notice = f"{left_out} of {len(diagnostics)} diagnostics are left out."
        bounded.append(Diagnostic("diagnostics_omitted", "", notice))
    return bounded


def stand_in(verdict: Verdict, arguments: ArgumentDecoder) -> bytes:
    """A JSON string that stands in a conversation's history for text that could not be read."""
    text = shorten(verdict.text, _LONGEST_RAW)
    if verdict.fault and verdict.fault.code == "arguments_too_large" and arguments.overflowed:
        text += f"...[{arguments.size} bytes in all; the limit is {arguments.max_bytes}]"
    return encode(encodable(text))


def fit_stream(judged: list[Judged], end: EndEnvelope, settings: Settings) -> list[_Fitted]:
    """A stream's envelopes, each within its own limit and all within theirs."""
    own = _Limit(settings.max_envelope_bytes, "max_envelope_bytes", settings.max_envelope_bytes)
    room = settings.max_output_bytes - _least_for_end(end, settings)
    calls: list[tuple[CallEnvelope, bytes]] = []
    left = room
    for build, verdict in judged:
        calls.append(_fit_call(build, verdict, own))
        if (left := left - len(calls[-1][1])) < 0:
            calls = list(_share(judged, room, end, own, settings))
            left = room - sum(len(encoded) for _, encoded in calls)
            break
    end.calls, end.rejected = len(calls), sum(call.error is not None for call, _ in calls)
    left += settings.max_output_bytes - room
    return [*calls, _fit_end(end, own if left >= own.size else _output_limit(left, settings))]


def _least_for_end(end: EndEnvelope, settings: Settings) -> int:
    """Its text gives way to the calls, and the rest does not."""
    size = _LEAST_ENVELOPE + len(encode(end.stream)) + len(end.meta or b"")
    return min(size, settings.max_envelope_bytes, settings.max_output_bytes // 4)


def _output_limit(size: int, settings: Settings) -> _Limit:
    return _Limit(size, "max_output_bytes", settings.max_output_bytes)


def _share(
    judged: list[Judged], room: int, end: EndEnvelope, own: _Limit, settings: Settings
) -> Iterator[tuple[CallEnvelope, bytes]]:
    """Set aside room for each call's rejection, then for its arguments, then for what is spare."""
    needs, shares = [], []
    for_rejection = min(_REJECTION_BYTES + len(encode(end.stream)), room // len(judged))
    meta = len(end.meta or b"")
    for build, verdict in judged:
        envelope = build(verdict)
        envelope.original = envelope.providers = envelope.meta = None
        envelope.diagnostics = bound_diagnostics(verdict.diagnostics, 1)
        needs.append(len(encode(envelope)) + meta + _NOTICE_BYTES)
        shares.append(min(needs[-1], for_rejection))
    spare = room - sum(shares)
    for place, need in enumerate(needs):
        if need - shares[place] <= spare and need - _NOTICE_BYTES <= own.size:
            spare -= need - shares[place]
            shares[place] = need
    for (build, verdict), share in zip(judged, shares, strict=True):
        size = share + max(spare, 0)
        fitted = _fit_call(
            build, verdict, own if size >= own.size else _output_limit(size, settings)
        )
        spare += share - len(fitted[1])
        yield fitted


def _fit_call(build: _Build, verdict: Verdict, limit: _Limit) -> tuple[CallEnvelope, bytes]:
    envelope = build(verdict)
    if envelope.meta and (meta := len(envelope.meta)) > limit.size:
        # Measured, not encoded: each of a thousand calls would copy it several times.
        envelope.original = envelope.providers = envelope.meta = None
        size = len(encode(envelope)) + len(',"meta":') + meta
        return _fit_rejection(build, verdict, size, limit, only_bare=True)
    encoded = encode(envelope)
    if len(encoded) <= limit.size:
        return envelope, encoded
    if verdict.fault is None:
        encoded = _trim(envelope, limit, ("original", "providers"), verdict.diagnostics)
        if len(encoded) <= limit.size:
            return envelope, encoded
    return _fit_rejection(build, verdict, len(encoded), limit)


def _fit_rejection(
    build: _Build, verdict: Verdict, size: int, limit: _Limit, *, only_bare: bool = False
) -> tuple[CallEnvelope, bytes]:
    """For a call that takes `size` bytes, which is too many."""
    preview = verdict.text[:PREVIEW_CHARACTERS]
    fault = verdict.fault or _too_large(size, limit)
    # A rejected call is always given a form for the history, so its arguments go first.
    small = structs.replace(verdict, fault=fault, arguments=None)
    if verdict.fault is None:
        small.text = f"{preview}...[{size} bytes in all; the limit is {limit.size}]"
    for bare in (True,) if only_bare else (False, True):
        envelope = build(small, bare=bare)
        if verdict.fault is None:
            envelope.original = encodable(preview)
        spare = ("original", "providers", "retry", "model") if bare else ("original", "providers")
        if bare:
            envelope.diagnostics = [_notice("details", limit)]
        encoded = _trim(envelope, limit, spare, [] if bare else verdict.diagnostics)
        if len(encoded) <= limit.size:
            return envelope, encoded
    envelope.call = Call(envelope.call.id[:10], envelope.call.name[:10])
    envelope.error = Fault(fault.code, "The call was not run.")
    envelope.diagnostics = [_notice("details", limit)]
    return envelope, encode(envelope)


def _fit_end(envelope: EndEnvelope, limit: _Limit) -> tuple[EndEnvelope, bytes]:
    encoded = encode(envelope)
    if envelope.turns and len(encoded) > limit.size:
        encoded = _trim_turns(envelope, limit)
    if len(encoded) > limit.size:
        left_out = "details" if envelope.meta is None else "meta"
        envelope.meta = None
        envelope.diagnostics = [
            *(each for each in envelope.diagnostics if each.code == "text_omitted"),
            _notice(left_out, limit),
        ]
        encoded = encode(envelope)
    if len(encoded) > limit.size:
        envelope.reason = envelope.model = None
        encoded = encode(envelope)
    return envelope, encoded


def _trim_turns(envelope: EndEnvelope, limit: _Limit) -> bytes:
    """Leave out whole parts, the largest first, and `turns` itself if that is not enough."""
    notice = text_omitted(f"it does not fit {limit}")
    envelope.diagnostics = [*(d for d in envelope.diagnostics if d.code != notice.code), notice]
    turns = envelope.turns or []
    excess = len(encode(envelope)) - limit.size
    parts = [(len(encode(p)), p, turn) for turn in turns for p in turn.parts if p.type != "call"]
    left_out = set()
    for size, part, turn in sorted(parts, key=lambda entry: -entry[0]):
        if excess > 0:
            excess -= size - (0 if turn.incomplete else len(',"incomplete":true'))
            turn.incomplete = True
            left_out.add(id(part))
    for turn in turns:
        turn.parts = [part for part in turn.parts if id(part) not in left_out]
    if excess > 0:
        envelope.turns = None
    return encode(envelope)


def _trim(
    envelope: CallEnvelope, limit: _Limit, spare: tuple[str, ...], diagnostics: list[Diagnostic]
) -> bytes:
    """Leave out the spare fields one by one, then the diagnostics, until the envelope fits."""
    encoded = encode(envelope)
    notices: list[Diagnostic] = []
    for field in spare:
        if len(encoded) > limit.size and getattr(envelope, field) is not None:
            setattr(envelope, field, None)
            notices.append(_notice(field, limit))
            envelope.diagnostics.append(notices[-1])
            encoded = encode(envelope)
    if len(encoded) > limit.size and len(diagnostics) > 1:
        envelope.diagnostics = bound_diagnostics(diagnostics, 1) + notices
        encoded = encode(envelope)
    return encoded


def _notice(field: str, limit: _Limit) -> Diagnostic:
    return Diagnostic(f"{field}_omitted", "", f"Left out to fit {limit}.")


def _too_large(size: int, limit: _Limit) -> Fault:
    advice = (
        f"the limit is {limit.size}. Send less in one call, or split the work over several calls"
    )
    if limit.setting == "max_output_bytes":
        advice = f"the calls of its response do not all fit {limit}. Send it again by itself"
    message = f"The call takes {size} bytes with all that goes with it, and {advice}."
    return Fault("arguments_too_large", message)


def _bounded(text: str) -> str:
    return encodable(shorten(text, _LONGEST_DIAGNOSTIC))
