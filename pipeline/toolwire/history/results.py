"""Results that cannot be sent as they are: too large, or without a call."""

from msgspec import structs

from toolwire.history.context import Context
from toolwire_codecs.json.values import encode
from toolwire_codecs.requests.formats import as_text, joined_text
from toolwire_codecs.requests.media import decoded_text
from toolwire_codecs.requests.transcript import Content, Data, Media, Native, Part, Result, Text

SMALLEST_RESULT_LIMIT = 200
_PREVIEW_CHARACTERS = 2000


def within_limit(result: Result, path: str, context: Context) -> Result:
    """The result, or a JSON stand-in for its text. Only what is sent as text is counted."""
    words = [_words(part, context) for part in result.content]
    text, limit = "\n".join(each for each in words if each is not None), context.max_result_bytes
    size = len(text.encode())
    if size <= limit:
        return result
    facts = {"error": "result_too_large", "size": size, "limit": limit}
    preview = text[:_PREVIEW_CHARACTERS]
    while len(stand_in := encode(facts | {"preview": preview})) > limit:
        preview = preview[: len(preview) * 3 // 4]
    message = f"a result of {size:,} bytes is over the limit of {limit:,}; a preview is sent"
    context.report("result_too_large", path, message)
    kept = (part for part, each in zip(result.content, words, strict=True) if each is None)
    return structs.replace(result, content=(Text(stand_in.decode()), *kept))


def as_parts(orphan: Result) -> list[Part]:
    """A result without a call, as part of a user's message."""
    label = " ".join(filter(None, (orphan.name, orphan.call_id)))
    heading = f"[{'Error from' if orphan.is_error else 'Result of'} an earlier tool call {label}"
    attachments = [part for part in orphan.content if isinstance(part, Media | Native)]
    return [Text(f"{heading.rstrip()}]\n{joined_text(orphan.content)}"), *attachments]


def _words(part: Content, context: Context) -> str | None:
    if isinstance(part, Text | Data):
        return as_text(part)
    if context.owns(part):
        return None
    if isinstance(part, Native):
        return part.text
    return None if context.rules.takes_media(part) else decoded_text(part)
