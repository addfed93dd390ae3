"""Provider streams in; complete, validated, provider-ready tool calls out.

for envelope in toolwire.parse(sdk_stream, tools=tools):
    if envelope.kind == "call" and envelope.status == "ok":
        run(envelope.call.name, envelope.call.arguments)
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolwire.envelopes import (
        AssistantTurn,
        Call,
        CallEnvelope,
        EndEnvelope,
        ProgressEnvelope,
        ResultEnvelope,
        TurnPart,
        Usage,
    )
    from toolwire.library.decoding import Envelope, decode_envelope, to_json
    from toolwire.library.parser import Parser, UnreadableEventError, parse
    from toolwire.library.results import tool_results
    from toolwire.library.sources import tap_response
    from toolwire.library.tools import Tools
    from toolwire.schemas import ToolsError, expand_type_refs
    from toolwire.settings import Settings
    from toolwire_codecs.findings import Diagnostic, Fault

__all__ = [
    "AssistantTurn",
    "Call",
    "CallEnvelope",
    "Diagnostic",
    "EndEnvelope",
    "Envelope",
    "Fault",
    "Parser",
    "ProgressEnvelope",
    "ResultEnvelope",
    "Settings",
    "Tools",
    "ToolsError",
    "TurnPart",
    "UnreadableEventError",
    "Usage",
    "decode_envelope",
    "expand_type_refs",
    "parse",
    "tap_response",
    "to_json",
    "tool_results",
]

# Each name is imported when first used, so that `toolwire --help` does not load the engine.
_HOMES = {
    "toolwire.envelopes": (
        "AssistantTurn",
        "TurnPart",
        "Usage",
        "Call",
        "CallEnvelope",
        "EndEnvelope",
        "ProgressEnvelope",
        "ResultEnvelope",
    ),
    "toolwire.library.decoding": ("Envelope", "decode_envelope", "to_json"),
    "toolwire.library.parser": ("Parser", "UnreadableEventError", "parse"),
    "toolwire.library.results": ("tool_results",),
    "toolwire.library.sources": ("tap_response",),
    "toolwire.library.tools": ("Tools",),
    "toolwire.schemas": ("ToolsError", "expand_type_refs"),
    "toolwire.settings": ("Settings",),
    "toolwire_codecs.findings": ("Diagnostic", "Fault"),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(module), name)
                return value
        raise AttributeError(f"module 'toolwire' has no attribute {name!r}")

    def __dir__():
        return __all__
