"""The registry of dialects. A new dialect is a new module and one entry here."""

from toolwire_codecs.dialect import Dialect, Outline
from toolwire_codecs.providers.anthropic import stream as anthropic
from toolwire_codecs.providers.bedrock import stream as bedrock_converse
from toolwire_codecs.providers.cohere import stream as cohere_v2
from toolwire_codecs.providers.gemini import stream as gemini
from toolwire_codecs.providers.mcp import stream as mcp
from toolwire_codecs.providers.ollama import stream as ollama_native
from toolwire_codecs.providers.openai_chat import stream as openai_chat
from toolwire_codecs.providers.openai_responses import stream as openai_responses

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect
    for dialect in (
        openai_chat.DIALECT,
        openai_responses.DIALECT,
        anthropic.DIALECT,
        gemini.DIALECT,
        mcp.DIALECT,
        bedrock_converse.DIALECT,
        ollama_native.DIALECT,
        cohere_v2.DIALECT,
    )
}


def detect(outline: Outline) -> Dialect | None:
    for dialect in DIALECTS.values():
        if dialect.recognizes(outline):
            return dialect
    return None
