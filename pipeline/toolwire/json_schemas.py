"""JSON Schemas for users of other languages: the types, plus the rules that types cannot state."""

from typing import Any

import msgspec

from toolwire.envelopes import CallEnvelope, EndEnvelope, ProgressEnvelope, ResultEnvelope
from toolwire_codecs.providers import DIALECTS
from toolwire_codecs.records import MAX_STREAM_NAME_BYTES, Record

_DRAFT = "https://json-schema.org/draft/2020-12/schema"
_RECORD_FIELDS = {
    "stream": "Names one attempt at one response, and is never used again.",
    "seq": "Counts the stream's records from 0, so that a loss shows.",
    "ts": "Milliseconds since 1970. It counts only in files.",
    "data": 'A provider\'s event, "[DONE]", an array of events, or embedded JSON or SSE text.',
    "dialect": "The provider's format. It is detected when absent.",
    "tools": "Tool definitions in any provider's shape.",
    "targets": "The providers whose shapes this stream's envelopes carry.",
    "meta": "Any value. It is copied to the stream's envelopes.",
    "await_end": "Release the calls only at `end`.",
    "end": 'true ends the stream, and "abort" voids its calls.',
    "flag": '"lost" says that the sender lost events. The other values are toolwire\'s own.',
    "unless_finished": 'With the flag "lost": a stream that had finished has lost nothing.',
}


def record_schema() -> dict[str, Any]:
    fields = {f.name: msgspec.json.schema(f.type) for f in msgspec.structs.fields(Record)}
    fields["stream"] = {"type": "string", "minLength": 1, "maxLength": MAX_STREAM_NAME_BYTES}
    fields["dialect"] = {"enum": [*DIALECTS, None]}
    return {
        "$schema": _DRAFT,
        "title": "toolwire record",
        "description": "A wrapped record: one value of the input topic, or one line of a log.",
        "type": "object",
        "required": ["stream"],
        "properties": {
            name: {"description": _RECORD_FIELDS[name]} | field for name, field in fields.items()
        },
    }


def envelope_schema() -> dict[str, Any]:
    kinds, types = msgspec.json.schema_components(
        [CallEnvelope, EndEnvelope, ProgressEnvelope, ResultEnvelope]
    )
    for definition in types.values():
        fields = definition["properties"]
        definition["properties"] = {name: _without_defaults(fields[name]) for name in fields}
        definition["description"] = " ".join(definition["description"].split())
    types["Call"]["description"] = "The canonical call. A rejected call has no `arguments`."
    has_arguments = {"required": ["arguments"]}
    types["CallEnvelope"] |= {
        "if": {"properties": {"status": {"const": "ok"}}},
        "then": {"properties": {"call": has_arguments, "error": False, "retry": False}},
        "else": {"properties": {"call": {"not": has_arguments}}, "required": ["error"]},
    }
    return {
        "$schema": _DRAFT,
        "title": "toolwire envelope",
        "description": "One record of the output or results topic, or of `replay`. Format 1.",
        "oneOf": list(kinds),
        "$defs": types,
    }


def _without_defaults(field: dict[str, Any]) -> dict[str, Any]:
    return {keyword: value for keyword, value in field.items() if keyword != "default"}
