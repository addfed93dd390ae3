"""The Model Context Protocol: a `tools/call` request is a whole stream."""

import msgspec
from msgspec import Raw, Struct

from toolwire_codecs.dialect import ABSENT, ArgumentFields, Dialect, Outline, Reader, value_text
from toolwire_codecs.finish_reasons import Outcome
from toolwire_codecs.json.raw import decode_tolerantly


class _Params(ArgumentFields, rename="camel"):
    name: str | None = None
    request_state: Raw = ABSENT
    input_responses: Raw = ABSENT


class _Request(Struct, gc=False):
    jsonrpc: str | None = None
    id: Raw = ABSENT
    method: str | None = None
    params: Raw = ABSENT


_REQUEST = msgspec.json.Decoder(_Request)
_PARAMS = msgspec.json.Decoder(_Params)
_ID = msgspec.json.Decoder(str | int | float | None)


class McpReader(Reader):
    def read(self, event: bytes | Raw) -> bool:
        request = decode_tolerantly(_REQUEST, event)
        if request.method != "tools/call":
            return request.jsonrpc is not None
        params = decode_tolerantly(_PARAMS, request.params or b"{}")
        request_id = decode_tolerantly(_ID, request.id or b"null")
        self.sink.identify(None, None, opens=True)
        choice = self.sink.choice(0)
        draft = choice.open_call("" if request_id is None else str(request_id), params.name or "")
        draft.arguments.feed(value_text(params.arguments))
        draft.keep("requestState", params.request_state)
        draft.keep("inputResponses", params.input_responses)
        draft.vouched = True
        params.note_misnamed(draft, "arguments")
        choice.finish(Outcome.CLEAN, "request")
        self.sink.terminate()
        return True


def _recognizes(outline: Outline) -> bool:
    return "jsonrpc" in outline.fields or outline.text("method") == "tools/call"


DIALECT = Dialect("mcp", _recognizes, McpReader, object_arguments_only=True)
