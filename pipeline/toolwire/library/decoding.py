"""Envelopes as typed values, and the way back to JSON."""

from collections.abc import Callable
from decimal import Decimal
from math import isfinite
from typing import Any, Literal, TypeAlias

import msgspec

from toolwire.envelopes import CallEnvelope, EndEnvelope, ProgressEnvelope, ResultEnvelope
from toolwire_codecs.json.values import encode
from toolwire_codecs.targets import EXECUTING_TARGETS

Envelope: TypeAlias = CallEnvelope | EndEnvelope | ProgressEnvelope | ResultEnvelope
Numbers: TypeAlias = Literal["lossless", "decimal", "float"]


class NewerFormatError(ValueError):
    """The envelope is of a later format version than this toolwire reads."""


class _Head(msgspec.Struct):
    v: int
    kind: str


class _Shapes(msgspec.Struct):
    providers: dict[str, dict[str, Any]] = {}


def lossless_number(text: str) -> float | Decimal:
    number = float(text)
    return (
        number if repr(number) == text or Decimal(repr(number)) == Decimal(text) else Decimal(text)
    )


def _rounded(text: str) -> float | Decimal:
    number = float(text)
    return number if isfinite(number) else Decimal(text)


_KINDS = {
    "call": CallEnvelope,
    "end": EndEnvelope,
    "progress": ProgressEnvelope,
    "result": ResultEnvelope,
}
_HOOKS: dict[str, Callable[[str], Any]] = {
    "lossless": lossless_number,
    "decimal": Decimal,
    "float": _rounded,
}
_DECODERS = {
    (kind, numbers): msgspec.json.Decoder(struct, float_hook=hook)
    for kind, struct in _KINDS.items()
    for numbers, hook in _HOOKS.items()
}
_HEAD = msgspec.json.Decoder(_Head)
_SHAPES = msgspec.json.Decoder(_Shapes, float_hook=_rounded)


def check_numbers(numbers: str) -> None:
    if numbers not in _HOOKS:
        raise ValueError(f"numbers must be one of {', '.join(_HOOKS)}, not {numbers!r}")


def decode_envelope(data: bytes | str, *, numbers: Numbers = "lossless") -> Envelope:
    """One line of `replay`, or one record of the output or results topic. Raises `ValueError`.

    `numbers` says what a number with a fraction or an exponent becomes. `lossless`: a `float` if
    that prints as the same number, else a `Decimal`. `decimal`: always a `Decimal`. `float`: always
    a `float`, rounded if need be. Shapes for a conversation's history always hold floats.
    """
    check_numbers(numbers)
    try:
        head = _HEAD.decode(data)
        if head.v > 1:
            raise NewerFormatError(f"the envelope is of format {head.v}; upgrade toolwire")
        if head.kind not in _KINDS:
            raise ValueError("not an envelope: its `kind` is unknown")
        envelope: Envelope = _DECODERS[head.kind, numbers].decode(data)
    except (msgspec.DecodeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"not an envelope: {error}") from None
    if (
        isinstance(envelope, CallEnvelope | ResultEnvelope)
        and envelope.providers
        and numbers != "float"
    ):
        # History goes back through an SDK, whose `json.dumps` takes no Decimal.
        for target, shape in _SHAPES.decode(data).providers.items():
            if target not in EXECUTING_TARGETS:
                envelope.providers[target] = shape
    return envelope


def to_json(value: Any) -> bytes:
    """An envelope, or a part of one, as JSON in which a `Decimal` is a number with every digit."""
    return encode(value)
