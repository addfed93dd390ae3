"""What toolwire publishes, format version 1.

Inside the engine, `arguments`, `meta` and the arguments within `providers` are `msgspec.Raw`
bytes, borrowed until the envelope is encoded. An envelope that was read back holds plain values.
"""

from typing import Any, Literal, TypeAlias

from msgspec import UNSET, Struct

from toolwire_codecs.findings import Diagnostic, Fault

Finish: TypeAlias = Literal["complete", "length", "filtered", "error", "aborted", "timeout", "eof"]
Outcome: TypeAlias = Literal["ok", "error", "rejected", "skipped", "denied", "expired", "unknown"]


class Call(Struct, omit_defaults=True):
    """The canonical call. A rejected call has no `arguments`: they are `msgspec.UNSET`."""

    id: str
    name: str
    arguments: Any = UNSET
    free_text: bool = False
    opaque: dict[str, Any] = {}


class CallEnvelope(Struct, kw_only=True, omit_defaults=True):
    """One tool call and the verdict on it. `id` is the idempotency key for running it."""

    v: Literal[1]
    kind: Literal["call"]
    id: str
    stream: str
    choice: int
    index: int
    status: Literal["ok", "rejected"]
    finish: Finish | None = None
    dialect: str
    model: str | None = None
    sequenced: bool
    validated: bool
    schema: str | None = None
    call: Call
    error: Fault | None = None
    original: str | None = None
    diagnostics: list[Diagnostic]
    providers: dict[str, dict[str, Any]] | None = None
    retry: dict[str, dict[str, Any]] | None = None
    meta: Any = None


class Usage(Struct):
    """A response's tokens. The input includes cached tokens, and the output reasoning."""

    input_tokens: int
    output_tokens: int


class TurnPart(Struct, omit_defaults=True):
    """A piece of a reply. A `call` has the `index` of its envelope.

    Reasoning with a `signature` and no `text` is encrypted or redacted. `opaque` is what else the
    provider wants back, and all that a `native` part has.
    """

    type: Literal["text", "reasoning", "call", "native"]
    text: str | None = None
    signature: str | None = None
    index: int | None = None
    citations: list[Any] = []
    opaque: dict[str, Any] = {}


class AssistantTurn(Struct, omit_defaults=True):
    """One choice's whole reply, in order. If it is `incomplete`, parts were lost or left out."""

    choice: int
    parts: list[TurnPart]
    incomplete: bool = False


class EndEnvelope(Struct, kw_only=True, omit_defaults=True):
    """The last envelope of a stream. `reason` says why, when `finish` alone does not."""

    v: Literal[1]
    kind: Literal["end"]
    id: str
    stream: str
    finish: Finish
    calls: int
    rejected: int
    reason: str | None = None
    dialect: str | None = None
    model: str | None = None
    usage: Usage | None = None
    turns: list[AssistantTurn] | None = None
    diagnostics: list[Diagnostic] = []
    meta: Any = None


class ProgressEnvelope(Struct, kw_only=True, omit_defaults=True):
    """News of a call that is still streaming. It is unchecked text to show, never to run.

    With `started`, a call has begun. With `argument`, the top-level argument `key` is complete:
    `preview` is the start of its JSON text, which has `length` characters in all. `dropped` counts
    the progress envelopes just before this one that were not read in time.
    """

    v: Literal[1]
    kind: Literal["progress"]
    stream: str
    choice: int
    index: int
    event: Literal["started", "argument"]
    tool: str
    call_id: str | None = None
    key: str | None = None
    preview: str | None = None
    length: int | None = None
    dropped: int = 0


class ResultEnvelope(Struct, kw_only=True, omit_defaults=True):
    """What became of a call at an executor. `id` is the call envelope's.

    `providers` holds, for each of the call's targets, the answer to send back to the model. It is
    an error result unless the outcome is `ok`. With `unknown`, the tool may have run.
    """

    v: Literal[1]
    kind: Literal["result"]
    id: str
    stream: str
    choice: int
    index: int
    tool: str
    outcome: Outcome
    providers: dict[str, dict[str, Any]]
    meta: Any = None


def made_up_call_id(envelope_id: str) -> str:
    """The id of a call that came with none, or with another call's."""
    return f"call_{envelope_id[:24]}"
