"""The request formats, by target."""

from toolwire_codecs.providers.anthropic.request import ANTHROPIC
from toolwire_codecs.providers.bedrock.request import BEDROCK
from toolwire_codecs.providers.gemini.request import GEMINI
from toolwire_codecs.providers.openai_chat.request import CHAT, MISTRAL
from toolwire_codecs.providers.openai_responses.request import RESPONSES
from toolwire_codecs.requests.formats import Format

FORMATS: dict[str, Format] = {
    "openai-chat": CHAT,
    "openai-responses": RESPONSES,
    "anthropic": ANTHROPIC,
    "gemini": GEMINI,
    "bedrock-converse": BEDROCK,
    "mistral": MISTRAL,
}
