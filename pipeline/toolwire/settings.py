"""The engine's settings. Flags, variables, the config file and their docs come from here."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from toolwire_codecs.json.pointer import POINTER_PATTERN
from toolwire_codecs.limits import MAX_RECORD_BYTES, MAX_RECORD_EVENTS
from toolwire_codecs.targets import DEFAULT_TARGETS, Target


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How the engine judges calls, and its limits."""

    targets: Annotated[
        tuple[Target, ...], Meta(description="providers whose shapes an envelope carries")
    ] = DEFAULT_TARGETS
    gemini_ids: Annotated[
        bool, Meta(description="put call ids in Gemini parts; Vertex has refused them")
    ] = True
    strict: Annotated[
        bool, Meta(description="reject as unverified every call that rests on trust")
    ] = False
    strict_tools: Annotated[
        tuple[str, ...],
        Meta(
            description="tools to which strict applies, if it is off",
            extra={"flag": "--strict-tool", "metavar": "NAME"},
        ),
    ] = ()
    text_calls: Annotated[
        Literal["reject", "recover", "ignore"],
        Meta(description="what becomes of a call that the model wrote as text"),
    ] = "reject"
    stream_tools: Annotated[
        bool, Meta(description="let a stream's own tools replace the configured ones")
    ] = True
    turns: Annotated[
        bool, Meta(description="put the whole reply, with its text and reasoning, in end envelopes")
    ] = False
    discovery_tool: Annotated[
        str | None, Meta(description="the tool that lists valid names and values, for the model")
    ] = None

    syntax: Annotated[bool, Meta(description="repair syntax that has one reading")] = True
    unwrap: Annotated[bool, Meta(description="read a string that holds a JSON object")] = True
    coerce: Annotated[
        bool, Meta(description="read strings as the numbers, booleans and containers they spell")
    ] = True
    null: Annotated[bool, Meta(description="drop a null that an optional property refuses")] = True
    wrappers: Annotated[
        bool, Meta(description="take arguments out of an undeclared key such as `arguments`")
    ] = True
    suspect: Annotated[
        bool, Meta(description="reject valid arguments that hide what the model meant to pass")
    ] = True
    names: Annotated[
        bool, Meta(description="repair a declared name, and reject a name that holds arguments")
    ] = True

    # Deeper values would come near the interpreter's recursion limit.
    max_depth: Annotated[
        int, Meta(ge=1, le=256, description="nested containers in a call's arguments")
    ] = 128
    max_argument_bytes: Annotated[int, Meta(ge=2, description="size of a call's argument text")] = (
        900_000
    )
    max_envelope_bytes: Annotated[int, Meta(ge=1000, description="size of an encoded envelope")] = (
        1_000_000
    )
    max_output_bytes: Annotated[
        int, Meta(ge=1000, description="size of all the envelopes of a stream")
    ] = 16_000_000
    max_record_bytes: Annotated[
        int, Meta(ge=1000, description="size of one record or line, once inflated")
    ] = MAX_RECORD_BYTES
    max_record_events: Annotated[int, Meta(ge=1, description="events in one record")] = (
        MAX_RECORD_EVENTS
    )
    max_turn_bytes: Annotated[
        int, Meta(ge=1, description="text, reasoning and other parts kept for a stream's turns")
    ] = 900_000
    max_diagnostics: Annotated[int, Meta(ge=1, description="diagnostics per call")] = 100
    max_normalize_steps: Annotated[
        int, Meta(ge=1, description="steps of normalization and validation per call")
    ] = 2_000_000
    max_calls_per_stream: Annotated[int, Meta(ge=1, description="calls in one stream")] = 1024
    max_open_streams: Annotated[
        int, Meta(ge=1, description="streams open at once, per partition")
    ] = 20_000
    max_buffered_bytes: Annotated[
        int, Meta(ge=1, description="memory held by open streams, per partition")
    ] = 256 * 1024 * 1024
    tenant: Annotated[
        Annotated[str, Meta(pattern=POINTER_PATTERN)] | None,
        Meta(
            description="where `meta` names a stream's tenant; the one that holds most gives way",
            extra={"metavar": "POINTER"},
        ),
    ] = None
    max_stream_seconds: Annotated[float, Meta(gt=0, description="age of a stream")] = 3600.0
    settle_seconds: Annotated[
        float, Meta(ge=0, description="quiet after a finish reason, and the wait for a late record")
    ] = 1.0
    idle_seconds: Annotated[
        float, Meta(gt=0, description="quiet after which an unfinished stream times out")
    ] = 600.0
    remember_seconds: Annotated[
        float, Meta(ge=0, description="how long an ended stream's id is refused")
    ] = 600.0
    max_remembered_streams: Annotated[
        int, Meta(ge=0, description="ended streams remembered, per partition")
    ] = 100_000
    max_progress_events: Annotated[
        int, Meta(ge=1, description="progress envelopes kept while nobody reads them")
    ] = 1000

    def is_strict(self, tool: str) -> bool:
        return self.strict or tool in self.strict_tools
