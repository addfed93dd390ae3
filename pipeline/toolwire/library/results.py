"""A tool's output as the result that each provider takes."""

from dataclasses import is_dataclass
from typing import Any

import msgspec

from toolwire.envelopes import CallEnvelope, made_up_call_id
from toolwire.library.objects import encode_value, fields_of, has_fields
from toolwire_codecs.findings import UnreadableError, encodable
from toolwire_codecs.json.raw import replace_lone_surrogates
from toolwire_codecs.json.values import encode
from toolwire_codecs.limits import DEFAULT_RESULT_LIMIT, SMALLEST_RESULT_LIMIT
from toolwire_codecs.providers import CALL_FORMATS
from toolwire_codecs.shapes import Output, Returned, WireCall, wire_arguments
from toolwire_codecs.targets import OPTIONAL_IDS, TARGETS, shape_result

NO_OUTPUT = "(no output)"  # providers refuse an empty result
_PREVIEW_CHARACTERS = 2000


def tool_results(
    envelope: CallEnvelope,
    output: Any,
    *,
    is_error: bool = False,
    max_result_bytes: int = DEFAULT_RESULT_LIMIT,
) -> dict[str, dict[str, Any]]:
    """The answer to a call, by target, in the same shapes as a rejected call's `retry`.

    `output` is text, a JSON value, a model or struct, an exception, or a tool server's own result,
    such as a `CallToolResult`. Text over `max_result_bytes` is replaced by a JSON stand-in.
    """
    if max_result_bytes < SMALLEST_RESULT_LIMIT:
        raise ValueError(f"max_result_bytes must be at least {SMALLEST_RESULT_LIMIT}")
    read = read_output(output, is_error=is_error)
    text, own = encodable(read.text) if read.text.strip() else NO_OUTPUT, read.own
    if stand_in := oversize_stand_in(text, max_result_bytes):
        text, own = stand_in, {}
    call = envelope.call
    arguments = wire_arguments(msgspec.Raw(b'""'), free_text=call.free_text)
    wire = WireCall(call.id, call.name, arguments, envelope.dialect, call.opaque)
    wire.send_id = _sent_with_id(envelope)
    return {
        target: own.get(target) or shape_result(wire, target, text, is_error=read.is_error)
        for target in TARGETS
    }


def read_output(output: Any, *, is_error: bool = False) -> Output:
    """What a model is told of anything that a tool returned or raised. Raises `TypeError`."""
    if isinstance(output, str):
        return Output(output, is_error)
    if isinstance(output, BaseException):
        return Output(f"{type(output).__name__}: {output}", is_error=True)
    if own := _own_result(output, is_error):
        return own
    if hasattr(output, "model_dump_json"):
        return Output(str(output.model_dump_json()), is_error)
    return Output(_json(output).decode(), is_error)


def oversize_stand_in(text: str, limit: int) -> str | None:
    """The JSON that is sent in place of a result's text, if that is over `limit` bytes."""
    size = len(text.encode())
    if size <= limit:
        return None
    facts = {"error": "result_too_large", "size": size, "limit": limit}
    preview = text[:_PREVIEW_CHARACTERS]
    while len(stand_in := encode(facts | {"preview": preview})) > limit:
        preview = preview[: len(preview) * 3 // 4]
    return stand_in.decode()


def _sent_with_id(envelope: CallEnvelope) -> bool:
    for target, has_id in OPTIONAL_IDS.items():
        if shape := (envelope.providers or {}).get(target):
            return has_id(shape)
    return envelope.dialect not in OPTIONAL_IDS or envelope.call.id != made_up_call_id(envelope.id)


def _own_result(output: Any, is_error: bool) -> Output | None:
    if has_fields(output):
        fields = fields_of(output)
    elif is_dataclass(output):
        fields = getattr(output, "__dict__", {})
    else:
        return None
    classes = frozenset(each.__name__ for each in type(output).__mro__)
    returned = Returned(classes, fields, _plain, is_error)
    readers = (form.own_result for form in CALL_FORMATS.values() if form.own_result)
    return next(filter(None, (read(returned) for read in readers)), None)


def _plain(value: Any) -> Any:
    return msgspec.json.decode(replace_lone_surrogates(_json(value), lambda digits: rb"\ufffd"))


def _json(value: Any) -> bytes:
    try:
        return encode_value(value)
    except UnreadableError as error:
        raise TypeError(f"the tool's output cannot be sent: {error}") from None
