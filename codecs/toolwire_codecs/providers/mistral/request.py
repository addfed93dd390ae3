"""A whole request to Mistral: Chat's, with what Mistral demands."""

import re

from msgspec import structs

from toolwire_codecs.providers import openai_chat
from toolwire_codecs.providers.mistral import NAME
from toolwire_codecs.providers.openai_chat import request as chat
from toolwire_codecs.requests.fields import Fields
from toolwire_codecs.requests.formats import Habits, RequestFormat, Setting
from toolwire_codecs.requests.media import is_common_image
from toolwire_codecs.requests.transcript import Turn

_OWN_MODEL = re.compile(r"(open-)?(mi[sx]|magis|minis|codes|devs|pix|vox)tral-")


def _prefill_fault(turn: Turn) -> str | None:
    return None if Fields(turn.extra).kind("prefix") == "t" else "it is not marked as a `prefix`"


_RULES = structs.replace(
    chat.RULES,
    takes_media=is_common_image,
    free_text=False,
    blank_text=False,
    signed_ids=False,
    system_turns="own",
    user_after_result=False,
    own_user_after_result=True,
    prefill_fault=_prefill_fault,
    same_strict_mode=(),
)

FORMAT = RequestFormat(
    read=chat.FORMAT.read,
    replies=chat.FORMAT.replies,
    habits=Habits(implied=(b'"prefix":false',)),
    rules=lambda model: _RULES,
    # It refuses the fields of every other server that speaks Chat.
    home=lambda transcript: openai_chat.NAME if _OWN_MODEL.match(transcript.model or "") else None,
    settings={name: setting for name, setting in chat.FORMAT.settings.items() if name != "store"}
    | {"max_tokens": Setting(("max_tokens",), 1), "temperature": Setting(("temperature",), 0, 1.5)},
    generate=lambda request: chat.write(request, NAME),
    count=None,
)
