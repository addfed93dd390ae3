"""A whole request to Chat: its reader, its writer, and what it demands.

The public functions are for Responses, which has the same pieces in other places, and for Mistral.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Raw, structs

from toolwire_codecs.json.values import encode
from toolwire_codecs.providers import openai_responses
from toolwire_codecs.providers.anthropic import is_claude
from toolwire_codecs.providers.openai_chat import NAME
from toolwire_codecs.requests import formats, media
from toolwire_codecs.requests.fields import NOTHING, Fields, attach, present
from toolwire_codecs.requests.formats import Evidence, FittedRequest, Habits, Rules, Setting
from toolwire_codecs.requests.transcript import (
    Arguments,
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
    ToolChoice,
    Transcript,
    Turn,
)
from toolwire_codecs.shapes import Shape, types_of
from toolwire_codecs.targets import Target

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "developer",
    "user": "user",
    "assistant": "assistant",
}
OPENAI_MODEL = re.compile(r"(^|/)(gpt-(?!oss)|chatgpt|codex|o\d|ft:)")
CHAT_BLOCKS = ("image_url", "input_audio", "file", "refusal")
_USUAL_KEYS = ("functions", "max_completion_tokens", "response_format", "stream_options", "stop")
_ROLES: dict[str, Role] = {**ROLES, "tool": "user", "function": "user"}
# What some servers add to a reply and want back, and others refuse.
_SERVER_FIELDS = (
    *("reasoning", "reasoning_details", "thinking_blocks", "encrypted_content"),
    *("extra_content", "provider_specific_fields"),
)
# How a model's name begins: `anthropic/`, `accounts/`, `gpt`. A bare alias tells nothing.
_FAMILY = re.compile(r"[^/]+/|[a-z]+(?=[-:.\d])")
# By a piece of reasoning's type: the list that holds it, and its keys for text and signature.
_PLAIN_DETAIL = ("reasoning_details", "text", "signature")
_DETAILS: dict[str | None, tuple[str, str, str]] = {
    "reasoning.summary": ("reasoning_details", "summary", "signature"),
    "reasoning.encrypted": ("reasoning_details", "text", "data"),
    "thinking": ("thinking_blocks", "thinking", "signature"),
    "redacted_thinking": ("thinking_blocks", "text", "data"),
}


# Reading


def _read(body: Fields) -> Transcript:
    # `functions`, `function_call` and the role `function` are the forms from before tools.
    return Transcript(
        model=body.take("model", str),
        turns=tuple(map(_read_message, body.objects("messages"))),
        tools=tuple(map(_read_tool, body.objects("tools") + body.objects("functions"))),
        tool_choice=read_choice(body) or read_choice(body, "function_call"),
        origin=NAME,
        extra=body.rest(),
    )


def _read_message(message: Fields) -> Turn:
    written_role = (message.peek("role") or "").lower()
    role = formats.take_role(message, _ROLES)
    listed = message.kind("content") == "["
    if written_role in ("tool", "function"):
        call_id = message.text("tool_call_id")
        # Beside an id the name stays among the message's own fields, to be sent back.
        name = (message.peek("name") or "") if call_id else message.text("name")
        content = formats.read_output(message, "content", NAME, _read_part)
        result = Result(call_id, content, False, name, listed, origin=NAME, extra=message.rest())
        return Turn(role, (result,), origin=NAME)
    parts: list[Part] = []
    if role == "assistant" and message.kind("reasoning_content") == '"':
        parts.append(Reasoning(message.text("reasoning_content"), origin=NAME))
    parts += formats.read_content(message, "content", NAME, _read_part)
    if role == "assistant":
        parts += map(_read_call, message.objects("tool_calls") + message.objects("function_call"))
        message.take_raw("tool_calls")  # an empty array says nothing
    return Turn(role, tuple(parts), listed, origin=NAME, extra=message.rest())


def _read_answer(message: Fields) -> Result:
    content = formats.read_output(message, "content", NAME, _read_part)
    return Result(message.text("tool_call_id"), content)


def _read_part(part: Fields) -> Text | Media | Native:
    kind = part.take("type", str)
    if kind == "text":
        return Text(part.text("text"), origin=NAME, extra=part.rest())
    if kind == "image_url":
        url = part.text(kind) if part.kind(kind) == '"' else part.child(kind).text("url")
        return media.from_url("image", url, NAME, part.rest())
    if kind == "input_audio" and part.child(kind).peek("format") in media.AUDIO_TYPES:
        audio = part.child(kind)
        media_type, data = media.AUDIO_TYPES[audio.text("format")], audio.text("data")
        return Media("audio", media_type, data, origin=NAME, extra=part.rest())
    if kind == "file" and "file_data" in part.child(kind):
        url, name = part.child(kind).text("file_data"), part.child(kind).take("filename", str)
        return media.from_url("document", url, NAME, part.rest(), name)
    text = None if kind == "thinking" else part.peek("refusal") or formats.left_out(kind)
    return formats.native(part, NAME, kind, text)


def _read_call(entry: Fields) -> Call:
    inner = "custom" if entry.take("type", str) == "custom" else "function"
    call = entry.child(inner) if inner in entry else entry
    arguments = read_arguments(call, free_text=inner == "custom")
    return Call(entry.text("id"), call.text("name"), arguments, origin=NAME, extra=entry.rest())


def _read_tool(entry: Fields) -> Tool | Native:
    kind = entry.peek("type") or "function"
    if kind not in ("function", "custom"):
        return formats.native(entry, NAME, kind)
    inner = entry.child(kind) if kind in entry else entry
    return read_tool(entry, inner, NAME, free_text=kind == "custom")


def read_arguments(call: Fields, *, free_text: bool) -> Arguments:
    if free_text:
        return Arguments.from_free_text(call.text("input"))
    if call.kind("arguments") == '"':
        return Arguments.from_text(call.text("arguments"))
    return Arguments.from_json(call.take_raw("arguments"))


def read_tool(entry: Fields, definition: Fields, origin: str, *, free_text: bool) -> Tool:
    entry.take_raw("type")
    return Tool(
        definition.text("name"),
        definition.take("description", str),
        definition.take_raw("parameters") or NOTHING,
        definition.take("strict", bool),
        free_text,
        origin=origin,
        extra=entry.rest(),
    )


def read_choice(body: Fields, key: str = "tool_choice") -> ToolChoice | None:
    """A choice in any other form stays among the settings."""
    match body.peek(key):
        case "auto" | "none" | "required" as mode:
            body.take_raw(key)
            return ToolChoice(mode)
    if body.kind(key) != "{":
        return None
    choice = body.child(key)
    kind = choice.peek("type") or "function"
    if kind not in ("function", "custom"):
        return None
    choice.take_raw("type")
    return ToolChoice("required", (choice.child(kind) if kind in choice else choice).text("name"))


# Writing


def write(request: FittedRequest, target: Target = NAME) -> Shape:
    transcript = request.transcript
    turns = (transcript.system, *transcript.turns) if transcript.system else transcript.turns
    messages = [message for turn in turns for message in _messages(turn, target)]
    body = {"model": request.model, "messages": messages}
    choice = tool_choice(transcript, nested=True)
    body |= present(tools=list(map(_tool, transcript.tools)), tool_choice=choice)
    return attach(body, request.settings)


def _messages(turn: Turn, target: Target) -> Iterator[Shape]:
    message: Shape = {"role": turn.role}
    content: list[Content] = []
    for part in turn.parts:
        if isinstance(part, Result):
            yield _result(part)
        elif isinstance(part, Call):
            message.setdefault("tool_calls", []).append(
                formats.call_shape(part, target) | {"id": part.id}
            )
        elif isinstance(part, Reasoning):
            content += _add_reasoning(message, part)
        else:
            content.append(part)
    if content:
        message["content"] = _content(content, listed=turn.listed and turn.origin == NAME)
    elif any(isinstance(part, Result) for part in turn.parts):
        return
    if "tool_calls" not in attach(message, turn.extra):
        message.setdefault("content", "")
    yield message


def _add_reasoning(message: Shape, part: Reasoning) -> list[Content]:
    """Put it in the field that it came in, as `reply.py` noted. Returns what belongs in content."""
    how, text = Fields(part.extra), part.text or ""
    field = how.peek("field")
    if fields := how.take_raw("message"):
        attach(message, fields)
    elif detail := how.take_raw("detail"):
        key, words, signature = _DETAILS.get(Fields(detail).peek("type"), _PLAIN_DETAIL)
        told = text if words == "thinking" else part.text  # Claude wants it even if it is empty
        entry = present(**{words: told, signature: part.signature})
        message.setdefault(key, []).append(attach(entry, detail))
    elif field == "content":
        block = {"type": "thinking", "thinking": [{"type": "text", "text": text}]}
        return [Native("thinking", origin=NAME, extra=Raw(encode(block)))]
    else:
        field = field or "reasoning_content"
    if field in ("reasoning", "reasoning_content"):
        message[field] = message.get(field, "") + text
    return []


def _result(result: Result) -> Shape:
    if result.origin == NAME:
        content = _content(result.content, listed=result.listed)
    else:  # many servers take only a string here
        content = formats.joined_text(result.content)
    return attach(
        {"role": "tool", "tool_call_id": result.call_id, "content": content}, result.extra
    )


def _content(parts: Sequence[Content], *, listed: bool) -> str | list[Shape]:
    text = formats.lone_text(parts)
    if text is None or (listed and parts):
        return [attach(_part(part), part.extra) for part in parts]
    return text


def _part(part: Content) -> Shape:
    match part:
        case Text() | Data():
            return {"type": "text", "text": formats.as_text(part)}
        case Media(kind="image"):
            return {"type": "image_url", "image_url": {"url": media.as_url(part)}}
        case Media(kind="audio"):
            audio = {"data": part.data, "format": media.EXTENSIONS.get(part.media_type or "")}
            return {"type": "input_audio", "input_audio": audio}
        case Media():
            file = present(filename=file_name(part, NAME), file_data=media.as_url(part))
            return {"type": "file", "file": file}
    return {}


def _tool(tool: Tool | Native) -> Shape:
    if isinstance(tool, Native):
        return attach({}, tool.extra)
    kind = "custom" if tool.free_text else "function"
    return attach({"type": kind, kind: definition(tool)}, tool.extra)


def tool_choice(transcript: Transcript, *, nested: bool) -> str | Shape | None:
    choice = transcript.tool_choice
    if choice is None or choice.name is None:
        return choice.mode if choice else None
    named = (t for t in transcript.tools if isinstance(t, Tool) and t.name == choice.name)
    kind = "custom" if any(tool.free_text for tool in named) else "function"
    name = {"name": choice.name}
    return {"type": kind, kind: name} if nested else {"type": kind, **name}


def definition(tool: Tool) -> Shape:
    schema = None if tool.schema is NOTHING or tool.free_text else tool.schema
    return present(
        name=tool.name, description=tool.description, parameters=schema, strict=tool.strict
    )


def file_name(item: Media, dialect: str) -> str | None:
    """OpenAI wants a name with a file's data."""
    if item.name or item.origin == dialect or item.url:
        return item.name
    return f"document.{media.EXTENSIONS.get(item.media_type or '', 'bin')}"


# Rules and marks


def _evidence(sample: formats.Sample) -> Evidence:
    tools = (tool for tool in sample.tools if "input_schema" not in tool)
    if any("function" in tool or "custom" in tool for tool in tools):
        return Evidence.TOOLS
    for message in sample.messages:
        own_role = message.peek("role") in ("tool", "function", "developer")
        if own_role or message.holds("tool_calls") or "function_call" in message:
            return Evidence.TOOLS
    if any(block.peek("type") in CHAT_BLOCKS for block in sample.blocks):
        return Evidence.CONTENT
    system = any(message.peek("role") == "system" for message in sample.messages[:1])
    usual = system or any(key in sample.body for key in _USUAL_KEYS)
    return Evidence.USUAL_SETTINGS if usual else Evidence.DEFAULT


def _give_items(node: Shape, is_root: bool, own: bool) -> Iterator[str]:
    if "array" in types_of(node) and "items" not in node:
        node["items"] = {}
        yield "an array without items is given items of any kind"


def _takes_media(item: Media) -> bool:
    inline = item.url is None and item.media_type in (media.PDF, *media.AUDIO_TYPES.values())
    return inline or media.is_common_image(item)


def _family(model: str) -> str | None:
    found = _FAMILY.match(model.lower())
    return found[0] if found else None


def _note_server_fields(
    model: str, transcript: Transcript, report: formats.Report
) -> Iterator[Turn]:
    """Only the models' names hint that the server is another, so nothing is taken out."""
    family = _family(model)
    for index, turn in enumerate(transcript.turns):
        author = turn.model if turn.stream else transcript.model
        if family and author and _family(author) != family and turn.role == "assistant":
            own = [entry for entry in (turn, *turn.parts) if entry.origin == NAME]
            extras = [Fields(entry.extra) for entry in own]
            names = [key for key in _SERVER_FIELDS if any(each.holds(key) for each in extras)]
            written: Shape = {}
            for entry in own:
                if isinstance(entry, Reasoning) and (entry.text or entry.extra is not NOTHING):
                    _add_reasoning(written, entry)
            names = names or list(written)
            if names:
                message = f"{model} may refuse what came from {author}: {', '.join(names)}"
                report("field_kept", f"/turns/{index}", message)
        yield turn


def rules_for(model: str) -> Rules:
    """Servers take more of their own requests than OpenAI does, or Claude behind a gateway."""
    return structs.replace(
        RULES,
        checks_media_types=is_claude(model),
        cache_mark="cache_control" if is_claude(model) else None,
        needs_properties="all" if OPENAI_MODEL.search(model) else "foreign",
    )


def _rules(model: str) -> Rules:
    return structs.replace(rules_for(model), mend_turns=partial(_note_server_fields, model))


RULES = Rules(
    takes_media=_takes_media,
    free_text=True,
    blank_text=True,
    system_turns="any",
    lifts_system=False,
    needs_properties="foreign",
    refused_at_root=("enum", "const", "not"),
    weaken_node=_give_items,
    strict_tools=float("inf"),
    same_strict_mode=(NAME, openai_responses.NAME),
)
FORMAT = formats.RequestFormat(
    evidence=_evidence,
    read=_read,
    replies=formats.Replies(_read_answer, _read_part),
    habits=Habits(
        naming_tools=("tool_choice",),
        implied=(b'"detail":"auto"', b'"n":1', b'"logprobs":false'),
        switches=("web_search_options",),
    ),
    rules=_rules,
    settings={
        "max_tokens": Setting(("max_completion_tokens", "max_tokens"), least=1),
        "temperature": Setting(("temperature",), 0, 2),
        "top_p": Setting(("top_p",), 0, 1),
        "stop": Setting(("stop",), 1, 4),
        "stream": Setting(("stream",)),
        "store": Setting(("store",)),
        "parallel_calls": Setting(("parallel_tool_calls",)),
    },
    generate=write,
    count=None,
)
