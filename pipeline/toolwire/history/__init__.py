"""A conversation from any provider, as a request for any other.

`transcripts` makes a transcript. `projection` fits its `tools`, does the `pairing` of calls with
results, fits its `turns` and `settings`, and hands it to the target's writer. No step knows a
provider: each asks the target's `Rules`, which it finds in the `context`.
"""

from toolwire.history.definitions import replace_tools
from toolwire.history.projection import Projection, project
from toolwire.history.responses import append_response
from toolwire.history.transcripts import (
    append_call,
    append_result,
    append_text,
    append_turn,
    encode_transcript,
    read_transcript,
)
from toolwire_codecs.requests.fields import HistoryError
from toolwire_codecs.requests.transcript import (
    Arguments,
    Call,
    Data,
    Media,
    Native,
    Reasoning,
    Result,
    Text,
    Tool,
    ToolChoice,
    Transcript,
    Turn,
)

__all__ = [
    "Arguments",
    "Call",
    "Data",
    "HistoryError",
    "Media",
    "Native",
    "Projection",
    "Reasoning",
    "Result",
    "Text",
    "Tool",
    "ToolChoice",
    "Transcript",
    "Turn",
    "append_call",
    "append_response",
    "append_result",
    "append_text",
    "append_turn",
    "encode_transcript",
    "project",
    "read_transcript",
    "replace_tools",
]
