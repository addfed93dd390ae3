"""Exact JSON values: the final verdict on a whole text, and the way back to bytes."""

import json
import re
from decimal import Decimal, InvalidOperation
from typing import Any, TypeAlias

import msgspec

from toolwire_codecs.findings import Fault, shorten
from toolwire_codecs.json.lexer import TOO_MANY_VALUES, depth, has_too_many_values

# Fractions are Decimal, never float, so that no digit is lost.
Json: TypeAlias = "bool | int | Decimal | str | list[Json] | dict[str, Json] | None"

decode_unchecked = msgspec.json.Decoder(float_hook=Decimal).decode
encode = msgspec.json.Encoder(decimal_format="number").encode
encode_sorted = msgspec.json.Encoder(decimal_format="number", order="sorted").encode

SURROGATE = re.compile("[\ud800-\udfff]")

_MEMBER_DEPTH = 128


class Decoded(msgspec.Struct, frozen=True):
    """A value, and its own text on one line with every literal spelled as it was given."""

    value: Any
    compact: bytes


class _RepeatedKeyError(Exception):
    pass


def decode(text: str, max_depth: int) -> Decoded | Fault:
    """Decode one whole JSON text, or give `depth_exceeded` or `invalid_json`."""
    if text.count("[") + text.count("{") > max_depth and depth(text) > max_depth:
        return too_deep(max_depth)
    try:
        data = text.encode()
        value = decode_unchecked(data)
        compact = msgspec.json.format(data, indent=-1)
        # msgspec keeps the last of repeated keys; a text that survives a round trip has none.
        if encode(value) != compact:
            json.loads(text, parse_float=Decimal, object_pairs_hook=_refuse_repeats)
    except UnicodeEncodeError:
        return _invalid("they hold an unpaired surrogate")
    except (msgspec.ValidationError, InvalidOperation):
        return _invalid("they hold a number that is too large to read")
    except msgspec.DecodeError as error:
        return _invalid(str(error).removeprefix("JSON is malformed: "))
    except _RepeatedKeyError as error:
        return _invalid(f"the key {shorten(repr(error.args[0]), 100)} has two different values")
    return Decoded(value, compact)


def compact_member(value: msgspec.Raw, name: str) -> bytes:
    """A checked, one-line copy of JSON that is passed on unread. `Raw` checks nothing itself."""
    if has_too_many_values(text := bytes(value)):
        raise msgspec.DecodeError(f"`{name}` cannot be used: {TOO_MANY_VALUES}")
    decoded = decode(text.decode(errors="surrogateescape"), _MEMBER_DEPTH)
    if isinstance(decoded, Fault):
        raise msgspec.DecodeError(f"`{name}` is malformed, or nested over {_MEMBER_DEPTH} deep")
    return decoded.compact


def same_value(a: Json, b: Json) -> bool:
    """JSON equality, in which `true` is not `1`."""
    pairs = [(a, b)]
    while pairs:
        a, b = pairs.pop()
        if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
            pairs.extend((item, b[key]) for key, item in a.items())
        elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
            pairs.extend(zip(a, b, strict=True))
        elif isinstance(a, bool) != isinstance(b, bool) or a != b:
            return False
    return True


def too_deep(max_depth: int) -> Fault:
    return Fault(
        "depth_exceeded",
        f"The arguments nest more than {max_depth} levels deep. Send a flatter value.",
    )


def _refuse_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if value is not members[key] and not same_value(value, members[key]):
                raise _RepeatedKeyError(key)
    return members


def _invalid(cause: str) -> Fault:
    return Fault(
        "invalid_json",
        f"The arguments are not valid JSON: {cause}. Call the tool again with valid JSON.",
    )
