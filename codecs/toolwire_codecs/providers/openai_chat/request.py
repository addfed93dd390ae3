"""A request of the Chat API, as a transcript."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from toolwire_codecs.requests import media, openai_tools
from toolwire_codecs.requests.fields import Fields, attach, present
from toolwire_codecs.requests.formats import (
    Draft,
    Format,
    Rules,
    Setting,
    as_text,
    call_shape,
    joined_text,
    left_out,
    lone_text,
    native,
    take_role,
)
from toolwire_codecs.requests.transcript import (
    Call,
    Content,
    Data,
    Media,
    Native,
    Part,
    Reasoning,
    Result,
    Role,
    Text,
    Tool,
    Transcript,
    Turn,
)
from toolwire_codecs.shapes import Shape
from toolwire_codecs.targets import Target

DIALECT = "openai-chat"
_ROLES: dict[str, Role] = {**openai_tools.ROLES, "tool": "user", "function": "user"}


def read(body: Fields) -> Transcript:
    # `functions`, `function_call` and the role `function` are the forms from before tools.
    return Transcript(
        model=body.take("model", str),
        turns=tuple(map(_read_message, body.objects("messages"))),
        tools=tuple(map(_read_tool, body.objects("tools") + body.objects("functions"))),
        tool_choice=openai_tools.read_choice(body)
        or openai_tools.read_choice(body, "function_call"),
        origin=DIALECT,
        extra=body.rest(),
    )


def _read_message(message: Fields) -> Turn:
    written_role = (message.peek("role") or "").lower()
    role = take_role(message, _ROLES)
    listed = message.kind("content") == "["
    if written_role in ("tool", "function"):
        call_id = message.text("tool_call_id")
        name = "" if call_id else message.text("name")
        content = _read_output(message)
        result = Result(call_id, content, False, name, listed, origin=DIALECT, extra=message.rest())
        return Turn(role, (result,), origin=DIALECT)
    parts: list[Part] = []
    if role == "assistant" and message.kind("reasoning_content") == '"':
        parts.append(Reasoning(message.text("reasoning_content"), origin=DIALECT))
    parts += _read_content(message)
    if role == "assistant":
        parts += map(_read_call, message.objects("tool_calls") + message.objects("function_call"))
        message.take_raw("tool_calls")  # an empty array says nothing
    return Turn(role, tuple(parts), listed, origin=DIALECT, extra=message.rest())


def _read_output(message: Fields) -> tuple[Content, ...]:
    if message.kind("content") not in '"[' and (value := message.take_raw("content")):
        return (Data(value, origin=DIALECT),)
    return _read_content(message)


def _read_content(message: Fields) -> tuple[Text | Media | Native, ...]:
    if message.peek("content"):
        return (Text(message.text("content"), origin=DIALECT),)
    return tuple(map(_read_part, message.objects("content")))


def _read_part(part: Fields) -> Text | Media | Native:
    kind = part.take("type", str)
    if kind == "text":
        return Text(part.text("text"), origin=DIALECT, extra=part.rest())
    if kind == "image_url":
        url = part.text(kind) if part.kind(kind) == '"' else part.child(kind).text("url")
        return media.from_url("image", url, DIALECT, part.rest())
    if kind == "input_audio" and part.child(kind).peek("format") in media.AUDIO_TYPES:
        audio = part.child(kind)
        media_type, data = media.AUDIO_TYPES[audio.text("format")], audio.text("data")
        return Media("audio", media_type, data, origin=DIALECT, extra=part.rest())
    if kind == "file" and "file_data" in part.child(kind):
        url, name = part.child(kind).text("file_data"), part.child(kind).take("filename", str)
        return media.from_url("document", url, DIALECT, part.rest(), name)
    text = None if kind == "thinking" else part.peek("refusal") or left_out(kind)
    return native(part, DIALECT, kind, text)


def _read_call(entry: Fields) -> Call:
    inner = "custom" if entry.take("type", str) == "custom" else "function"
    call = entry.child(inner) if inner in entry else entry
    arguments = openai_tools.read_arguments(call, free_text=inner == "custom")
    return Call(entry.text("id"), call.text("name"), arguments, origin=DIALECT, extra=entry.rest())


def _read_tool(entry: Fields) -> Tool | Native:
    kind = entry.peek("type") or "function"
    if kind not in ("function", "custom"):
        return native(entry, DIALECT, kind)
    definition = entry.child(kind) if kind in entry else entry
    return openai_tools.read_tool(entry, definition, DIALECT, free_text=kind == "custom")


def _write(draft: Draft, target: Target) -> Shape:
    transcript = draft.transcript
    turns = (transcript.system, *transcript.turns) if transcript.system else transcript.turns
    messages = [message for turn in turns for message in _messages(turn, target)]
    body = {"model": draft.model, "messages": messages}
    body |= present(tools=list(map(_tool, transcript.tools)), tool_choice=_choice(transcript))
    return attach(body, draft.settings)


def _messages(turn: Turn, target: Target) -> Iterator[Shape]:
    message: Shape = {"role": turn.role}
    content: list[Content] = []
    for part in turn.parts:
        if isinstance(part, Result):
            yield _result(part)
        elif isinstance(part, Call):
            message.setdefault("tool_calls", []).append(call_shape(part, target) | {"id": part.id})
        elif isinstance(part, Reasoning):
            message["reasoning_content"] = message.get("reasoning_content", "") + (part.text or "")
        else:
            content.append(part)
    if content:
        message["content"] = _content(content, listed=turn.listed and turn.origin == DIALECT)
    elif any(isinstance(part, Result) for part in turn.parts):
        return
    if "tool_calls" not in attach(message, turn.extra):
        message.setdefault("content", "")
    yield message


def _result(result: Result) -> Shape:
    if result.origin == DIALECT:
        content = _content(result.content, listed=result.listed)
    else:  # many servers take only a string here
        content = joined_text(result.content)
    return attach(
        {"role": "tool", "tool_call_id": result.call_id, "content": content}, result.extra
    )


def _content(parts: Sequence[Content], *, listed: bool) -> str | list[Shape]:
    text = lone_text(parts)
    if text is None or (listed and parts):
        return [attach(_part(part), part.extra) for part in parts]
    return text


def _part(part: Content) -> Shape:
    match part:
        case Text() | Data():
            return {"type": "text", "text": as_text(part)}
        case Media(kind="image"):
            return {"type": "image_url", "image_url": {"url": media.as_url(part)}}
        case Media(kind="audio"):
            audio = {"data": part.data, "format": media.EXTENSIONS.get(part.media_type or "")}
            return {"type": "input_audio", "input_audio": audio}
        case Media():
            file = present(filename=media.file_name(part, DIALECT), file_data=media.as_url(part))
            return {"type": "file", "file": file}
    return {}


def _tool(tool: Tool | Native) -> Shape:
    if isinstance(tool, Native):
        return attach({}, tool.extra)
    kind = "custom" if tool.free_text else "function"
    return attach({"type": kind, kind: openai_tools.definition(tool)}, tool.extra)


def _choice(transcript: Transcript) -> str | Shape | None:
    choice = transcript.tool_choice
    if choice is None or choice.name is None:
        return choice.mode if choice else None
    kind = openai_tools.chosen_kind(transcript, choice.name)
    return {"type": kind, kind: {"name": choice.name}}


def _takes_media(item: Media) -> bool:
    inline = item.url is None and item.media_type in (media.PDF, *media.AUDIO_TYPES.values())
    return inline or media.is_common_image(item)


_SETTINGS = {
    "max_tokens": Setting(("max_completion_tokens", "max_tokens"), least=1),
    "temperature": Setting(("temperature",), 0, 2),
    "top_p": Setting(("top_p",), 0, 1),
    "stop": Setting(("stop",), 1, 4),
    "stream": Setting(("stream",)),
    "store": Setting(("store",)),
    "parallel_calls": Setting(("parallel_tool_calls",)),
}

CHAT = Format(
    read=read,
    rules=lambda model: Rules(
        takes_media=_takes_media, free_text=True, blank_text=True, system_turns="any"
    ),
    settings=_SETTINGS,
    generate=lambda draft: _write(draft, "openai-chat"),
    count=None,
)
MISTRAL = structs.replace(
    CHAT,
    rules=lambda model: Rules(
        takes_media=media.is_common_image, system_turns="own", user_after_result=False
    ),
    settings={name: setting for name, setting in _SETTINGS.items() if name != "store"}
    | {"max_tokens": Setting(("max_tokens",), 1), "temperature": Setting(("temperature",), 0, 1.5)},
    generate=lambda draft: _write(draft, "mistral"),
)
