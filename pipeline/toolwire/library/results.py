"""A tool's output as the result that each provider takes."""

from collections.abc import Mapping
from typing import Any

import msgspec

from toolwire.envelopes import CallEnvelope
from toolwire.library.objects import encode_value, fields_of, is_object
from toolwire_codecs.findings import encodable
from toolwire_codecs.providers import CALL_FORMATS
from toolwire_codecs.records import UnreadableError
from toolwire_codecs.shapes import Shape, WireCall, wire_arguments
from toolwire_codecs.targets import OPTIONAL_IDS, TARGETS, shape_result

_NO_OUTPUT = "(no output)"  # providers refuse an empty result


def tool_results(
    envelope: CallEnvelope, output: Any, *, is_error: bool = False
) -> dict[str, dict[str, Any]]:
    """The answer to a call, by target, in the same shapes as a rejected call's `retry`.

    `output` is text, a JSON value, a model or struct, an exception, or a tool server's own result,
    such as a `CallToolResult`.
    """
    own: dict[str, Shape] = {}
    if found := _own_result(output):
        target, error_key, result, text = found
        is_error = is_error or bool(result.get(error_key))
        own[target] = result | {error_key: is_error}
    elif isinstance(output, BaseException):
        text, is_error = f"{type(output).__name__}: {output}", True
    else:
        text = output if isinstance(output, str) else _json_text(output)
    text = encodable(text) if text.strip() else _NO_OUTPUT
    call = envelope.call
    arguments = wire_arguments(msgspec.Raw(b'""'), free_text=call.free_text)
    wire = WireCall(call.id, call.name, arguments, envelope.dialect, call.opaque)
    wire.send_id = _sent_with_id(envelope)
    return {target: shape_result(wire, target, text, is_error=is_error) for target in TARGETS} | own


def _sent_with_id(envelope: CallEnvelope) -> bool:
    for target, has_id in OPTIONAL_IDS.items():
        if shape := (envelope.providers or {}).get(target):
            return has_id(shape)
    return envelope.dialect not in OPTIONAL_IDS or envelope.call.id != f"call_{envelope.id[:24]}"


def _json_text(value: Any) -> str:
    if hasattr(value, "model_dump_json"):
        return str(value.model_dump_json())
    try:
        return encode_value(value).decode()
    except UnreadableError as error:
        raise TypeError(f"the tool's output cannot be sent: {error}") from None


def _own_result(output: Any) -> tuple[str, str, Shape, str] | None:
    """If `output` is a target's own result: the target, its error key, the result and its text."""
    for target, form in CALL_FORMATS.items():
        if (own := form.own_result) is None:
            continue
        named = type(output).__name__ == own.class_name and is_object(output)
        # A dict counts only with the error key, since any tool may return one that has `content`.
        if named or (isinstance(output, Mapping) and own.error_key in output):
            fields = {key: value for key, value in fields_of(output).items() if value is not None}
            result = msgspec.json.decode(_json_text(fields))
            if (text := own.text(result, _json_text)) is not None:
                return target, own.error_key, result, text
    return None
