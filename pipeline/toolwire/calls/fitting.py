"""Make each envelope fit its limits, by leaving out what can be spared and saying so."""

from typing import Protocol

from msgspec import structs

from toolwire.calls.verdict import Verdict
from toolwire.envelopes import Call, CallEnvelope, EndEnvelope
from toolwire.settings import Settings
from toolwire.turns import text_omitted
from toolwire_codecs.findings import Diagnostic, Fault, encodable, shorten
from toolwire_codecs.json.arguments import PREVIEW_CHARACTERS, ArgumentDecoder
from toolwire_codecs.json.values import encode

_LONGEST_DIAGNOSTIC = 1000
_LONGEST_RAW = 2000


class _Build(Protocol):
    def __call__(self, verdict: Verdict, *, bare: bool = False) -> CallEnvelope: ...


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


def fit_call(build: _Build, verdict: Verdict, settings: Settings) -> tuple[CallEnvelope, bytes]:
    limit = settings.max_envelope_bytes
    envelope = build(verdict)
    encoded = encode(envelope)
    if len(encoded) <= limit:
        return envelope, encoded
    if verdict.fault is None:
        encoded = _trim(envelope, limit, ("original", "providers"), verdict.diagnostics)
        if len(encoded) <= limit:
            return envelope, encoded
    preview = verdict.text[:PREVIEW_CHARACTERS]
    fault = verdict.fault or _too_large(len(encoded), limit)
    # A rejected call is always given a form for the history, so its arguments go first.
    small = structs.replace(verdict, fault=fault, arguments=None)
    if verdict.fault is None:
        small.text = f"{preview}...[{len(encoded)} bytes in all; the limit is {limit}]"
    for bare in (False, True):
        envelope = build(small, bare=bare)
        if verdict.fault is None:
            envelope.original = encodable(preview)
        spare = ("original", "providers", "retry", "model") if bare else ("original", "providers")
        if bare:
            envelope.diagnostics = [_notice("details", limit)]
        encoded = _trim(envelope, limit, spare, [] if bare else verdict.diagnostics)
        if len(encoded) <= limit:
            return envelope, encoded
    envelope.call = Call(envelope.call.id[:10], envelope.call.name[:10])
    envelope.error = Fault(fault.code, "The call was not run.")
    envelope.diagnostics = [_notice("details", limit)]
    return envelope, encode(envelope)


def fit_end(envelope: EndEnvelope, settings: Settings) -> tuple[EndEnvelope, bytes]:
    encoded = encode(envelope)
    if envelope.turns and len(encoded) > settings.max_envelope_bytes:
        encoded = _trim_turns(envelope, settings.max_envelope_bytes)
    if len(encoded) > settings.max_envelope_bytes:
        left_out = "details" if envelope.meta is None else "meta"
        envelope.meta = None
        envelope.diagnostics = [
            *(each for each in envelope.diagnostics if each.code == "text_omitted"),
            _notice(left_out, settings.max_envelope_bytes),
        ]
        encoded = encode(envelope)
    if len(encoded) > settings.max_envelope_bytes:
        envelope.reason = envelope.model = None
        encoded = encode(envelope)
    return envelope, encoded


def _trim_turns(envelope: EndEnvelope, limit: int) -> bytes:
    """Leave out whole parts, the largest first, and `turns` itself if that is not enough."""
    notice = text_omitted(f"it does not fit max_envelope_bytes ({limit})")
    envelope.diagnostics = [*(d for d in envelope.diagnostics if d.code != notice.code), notice]
    turns = envelope.turns or []
    excess = len(encode(envelope)) - limit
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
    envelope: CallEnvelope, limit: int, spare: tuple[str, ...], diagnostics: list[Diagnostic]
) -> bytes:
    """Leave out the spare fields one by one, then the diagnostics, until the envelope fits."""
    encoded = encode(envelope)
    notices: list[Diagnostic] = []
    for field in spare:
        if len(encoded) > limit and getattr(envelope, field) is not None:
            setattr(envelope, field, None)
            notices.append(_notice(field, limit))
            envelope.diagnostics.append(notices[-1])
            encoded = encode(envelope)
    if len(encoded) > limit and len(diagnostics) > 1:
        envelope.diagnostics = bound_diagnostics(diagnostics, 1) + notices
        encoded = encode(envelope)
    return encoded


def _notice(field: str, limit: int) -> Diagnostic:
    return Diagnostic(f"{field}_omitted", "", f"Left out to fit max_envelope_bytes ({limit}).")


def _too_large(size: int, limit: int) -> Fault:
    return Fault(
        "arguments_too_large",
        f"The call takes {size} bytes with all that goes with it, and the limit is {limit}. "
        "Send less in one call, or split the work over several calls.",
    )


def _bounded(text: str) -> str:
    return encodable(shorten(text, _LONGEST_DIAGNOSTIC))
