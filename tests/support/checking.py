"""Checks argument text against a schema, as the engine does once a call is complete."""

import json
from decimal import Decimal

from toolwire.normalize import check_call
from toolwire.schemas import ToolLoader
from toolwire.settings import Settings
from toolwire_codecs.json.values import Decoded, decode, encode

_LOADER = ToolLoader()


def toolbox_of(schema, catalog=None):
    """One tool, `tool`. A string is taken as the schema's JSON text."""
    text = schema.encode() if isinstance(schema, str) else encode(schema)
    loader = _LOADER if catalog is None else ToolLoader(catalog)
    return loader.load(b'[{"name":"tool","input_schema":%b}]' % text)


def decoded(arguments):
    """A string is taken as the arguments' JSON text."""
    result = decode(arguments if isinstance(arguments, str) else encode(arguments).decode(), 128)
    assert isinstance(result, Decoded), result
    return result


def check(
    schema, arguments, *, catalog=None, free_text=False, object_only=False, budget=None, **settings
):
    toolbox = None if schema is None else toolbox_of(schema, catalog)
    return check_call(
        "tool",
        decoded(arguments),
        toolbox,
        Settings(**settings),
        free_text=free_text,
        object_only=object_only,
        budget=budget,
    )


def outcome(schema, arguments, **options):
    """The text that would go out, or the error code."""
    checked = check(schema, arguments, **options)
    return checked.fault.code if checked.fault else checked.arguments.decode()


def exact(text):
    return json.loads(text, parse_float=Decimal)


def with_property(schema, **rest):
    """An object whose one property, `x`, has this schema."""
    return {"type": "object", "properties": {"x": schema}, **rest}
