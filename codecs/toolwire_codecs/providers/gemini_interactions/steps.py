"""The steps of an interaction, which the older form calls contents or outputs, and their deltas."""

import msgspec
from msgspec import Raw

from toolwire_codecs.dialect import ABSENT, ArgumentFields, outline_of
from toolwire_codecs.json.raw import NULL, decode_tolerantly

FUNCTION_CALL = "function_call"
ARGUMENT_DELTAS = ("arguments_delta", "arguments")
# google-genai hands on a kind that it does not know under this name, with the original in `raw`.
SDK_UNKNOWN = "UNKNOWN"
PROVIDER_RUN = frozenset(
    f"{tool}_call"
    for tool in (
        *("code_execution", "file_search", "google_maps", "google_search"),
        *("mcp_server_tool", "processing", "retrieval", "url_context"),
    )
)

_MAX_SIGNATURE_BYTES = 256 * 1024
_MAX_SIGNATURES = 64


class Step(ArgumentFields):
    type: str | None = None
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    partial_arguments: Raw = ABSENT
    signature: Raw = ABSENT
    error: Raw = ABSENT
    raw: Raw = ABSENT

    @property
    def is_for_client(self) -> bool:
        if self.type in PROVIDER_RUN or self.is_result:
            return False
        return (self.type or "").endswith("_call") or bool(self.id and self.name and self.arguments)

    @property
    def is_result(self) -> bool:
        return (self.type or "").endswith("_result")

    @property
    def tool(self) -> str:
        return self.name or ("" if self.type == FUNCTION_CALL else self.type or "")

    @property
    def is_signed(self) -> bool:
        return len(self.signature) > 2 and bytes(self.signature).startswith(b'"')


_STEP = msgspec.json.Decoder(Step)


def decode_step(body: Raw) -> Step:
    step = _decode(body)
    return _decode(step.raw) if step.type == SDK_UNKNOWN else step


def _decode(body: Raw) -> Step:
    if not body or body == NULL:
        return Step()
    try:
        return decode_tolerantly(_STEP, body)
    except msgspec.ValidationError:
        # A new kind may use a known field in its own way.
        kind = outline_of(body).type
        if not kind or kind in (FUNCTION_CALL, "function_result", *ARGUMENT_DELTAS):
            raise
        return Step(type=kind)


class Thoughts:
    """The signatures of the thoughts since the last call, which go back with the next one."""

    def __init__(self) -> None:
        self._signatures: list[bytes] = []

    def note(self, step: Step) -> None:
        held = self._signatures
        if step.type in ("thought", "thought_signature") and step.is_signed:
            if (signature := bytes(step.signature)) not in held:
                held.append(signature)
            while len(held) > _MAX_SIGNATURES or sum(map(len, held[:-1])) > _MAX_SIGNATURE_BYTES:
                del held[0]

    def take(self) -> Raw:
        held, self._signatures = self._signatures, []
        return Raw(b"[%b]" % b",".join(held)) if held else ABSENT
