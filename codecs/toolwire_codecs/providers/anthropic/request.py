"""A request of Anthropic's, as a transcript."""

import base64
from collections.abc import Sequence

from msgspec import Raw, structs

from toolwire_codecs.requests import media
from toolwire_codecs.requests.arguments import Arguments
from toolwire_codecs.requests.fields import NOTHING, Fields, attach, present
from toolwire_codecs.requests.formats import (
    Draft,
    Format,
    Rules,
    Setting,
    as_text,
    call_shape,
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
    ToolChoice,
    Transcript,
    Turn,
)
from toolwire_codecs.shapes import Shape

DIALECT = "anthropic"
_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system"}


def read(body: Fields) -> Transcript:
    listed, system = body.kind("system") == "[", _read_content(body, "system")
    return Transcript(
        model=body.take("model", str),
        system=Turn("system", system, listed, origin=DIALECT) if system else None,
        turns=tuple(map(_read_message, body.objects("messages"))),
        tools=tuple(map(_read_tool, body.objects("tools"))),
        tool_choice=_read_choice(body),
        origin=DIALECT,
        extra=body.rest(),
    )


def _read_message(message: Fields) -> Turn:
    role, listed = take_role(message, _ROLES), message.kind("content") == "["
    parts: Sequence[Part]
    if listed:
        parts = [_read_block(block, role) for block in message.objects("content")]
    else:
        parts = _read_content(message, "content")
    return Turn(role, tuple(parts), listed, origin=DIALECT, extra=message.rest())


def _read_block(block: Fields, role: Role) -> Part:
    kind = block.peek("type")
    if kind not in ("tool_use", "tool_result", "thinking", "redacted_thinking"):
        return _read_part(block)
    if role != ("user" if kind == "tool_result" else "assistant"):
        raise block.error("type", f"{kind} cannot be in a message with the role {role}")
    block.take_raw("type")
    if kind == "tool_use":
        arguments = Arguments.from_json(block.take_value("input"))
        call_id, name = block.text("id"), block.text("name")
        return Call(call_id, name, arguments, origin=DIALECT, extra=block.rest())
    if kind == "tool_result":
        return _read_result(block)
    text = block.text("thinking") if kind == "thinking" else None
    signature = block.take("signature" if kind == "thinking" else "data", str)
    return Reasoning(text, signature, origin=DIALECT, extra=block.rest())


def _read_result(block: Fields) -> Result:
    is_error = block.kind("is_error") == "t" and bool(block.take("is_error", bool))
    listed = block.kind("content") == "["
    content: tuple[Content, ...]
    if block.kind("content") not in '"[' and (value := block.take_raw("content")):
        content = (Data(value, origin=DIALECT),)
    else:
        content = _read_content(block, "content")
    call_id = block.text("tool_use_id")
    return Result(call_id, content, is_error, listed=listed, origin=DIALECT, extra=block.rest())


def _read_content(holder: Fields, key: str) -> tuple[Text | Media | Native, ...]:
    if holder.peek(key):
        return (Text(holder.text(key), origin=DIALECT),)
    return tuple(map(_read_part, holder.objects(key)))


def _read_part(block: Fields) -> Text | Media | Native:
    kind = block.take("type", str)
    if kind == "text":
        return Text(block.text("text"), origin=DIALECT, extra=block.rest())
    if kind == "tool_reference":
        return native(block, DIALECT, kind, f"[tool: {block.peek('tool_name')}]")
    if kind == "search_result":
        lines = [block.peek("title"), block.peek("source")]
        lines += [part.peek("text") for part in block.objects("content")]
        return native(block, DIALECT, kind, "\n".join(filter(None, lines)))
    if kind not in ("image", "document"):
        return native(block, DIALECT, kind, block.peek("content") if kind == "compaction" else None)
    source = block.child("source")
    form = source.take("type", str)
    if form not in ("base64", "url", "text"):
        return native(block, DIALECT, kind, left_out(kind))
    data = source.take("data", str)
    return Media(
        "image" if kind == "image" else "document",
        source.take("media_type", str),
        base64.b64encode((data or "").encode()).decode() if form == "text" else data,
        source.take("url", str),
        block.take("title", str),
        origin=DIALECT,
        extra=block.rest(),
    )


def _read_tool(entry: Fields) -> Tool | Native:
    if (kind := entry.peek("type")) not in (None, "custom"):
        return native(entry, DIALECT, kind)
    return Tool(
        entry.text("name"),
        entry.take("description", str),
        entry.take_raw("input_schema") or NOTHING,
        entry.take("strict", bool),
        origin=DIALECT,
        extra=entry.rest(),
    )


def _read_choice(body: Fields) -> ToolChoice | None:
    choice = body.child("tool_choice")
    kind = choice.peek("type")
    if kind not in ("auto", "none", "any", "tool"):
        return None
    choice.take_raw("type")
    if kind in ("any", "tool"):
        return ToolChoice("required", choice.take("name", str))
    return ToolChoice("auto" if kind == "auto" else "none")


DEFAULT_MAX_TOKENS = 4096
_CLIENT_TOOLS = ("bash", "browser", "computer", "memory", "text_editor")
_COUNTED = (
    *("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config"),
    *("cache_control", "speed", "context_management"),
)


def _generate(draft: Draft) -> Shape:
    body = _write(draft)
    if body.get("max_tokens", Raw(b"null")) == Raw(b"null"):
        body["max_tokens"] = DEFAULT_MAX_TOKENS
        message = f"Anthropic needs max_tokens, and none was given; it is {DEFAULT_MAX_TOKENS}"
        draft.report("setting_added", "/settings/max_tokens", message)
    return body


def _count(draft: Draft) -> Shape:
    tools = []
    for index, tool in enumerate(draft.transcript.tools):
        if isinstance(tool, Native) and not tool.kind.startswith(_CLIENT_TOOLS):
            message = f"{tool.kind} is left out: tools that Anthropic runs cannot be counted"
            draft.report("tool_dropped", f"/tools/{index}", message)
        else:
            tools.append(tool)
    transcript = structs.replace(draft.transcript, tools=tuple(tools))
    body = _write(structs.replace(draft, transcript=transcript))
    if draft.transcript.tools and not tools:
        body.pop("tool_choice", None)
    return body


def _write(draft: Draft) -> Shape:
    transcript = draft.transcript
    body: Shape = {"model": draft.model}
    if transcript.system:
        body["system"] = _content(transcript.system)
    body["messages"] = [
        attach({"role": turn.role, "content": _content(turn)}, turn.extra)
        for turn in transcript.turns
    ]
    body |= present(tools=list(map(_tool, transcript.tools)))
    if choice := transcript.tool_choice:
        kind = "tool" if choice.name else "any" if choice.mode == "required" else choice.mode
        body["tool_choice"] = present(type=kind, name=choice.name)
    return attach(body, draft.settings)


def _content(turn: Turn) -> str | list[Shape]:
    text = lone_text(turn.parts) if turn.origin == DIALECT and not turn.listed else None
    return list(map(_block, turn.parts)) if text is None else text


def _block(part: Part | Content) -> Shape:
    block: Shape = {}
    match part:
        case Call():
            return call_shape(part, "anthropic") | {"id": part.id}
        case Text() | Data():
            block = {"type": "text", "text": as_text(part)}
        case Reasoning(text=None):
            block = {"type": "redacted_thinking", "data": part.signature}
        case Reasoning():
            block = {"type": "thinking", "thinking": part.text, "signature": part.signature}
        case Result():
            text = None if part.listed and part.origin == DIALECT else lone_text(part.content)
            block = {"type": "tool_result", "tool_use_id": part.call_id}
            content = text or list(map(_block, part.content))
            block |= present(content=content, is_error=part.is_error or None)
        case Media():
            title = part.name if part.kind == "document" else None
            block = present(type=part.kind, source=_source(part), title=title)
    return attach(block, part.extra)


def _source(item: Media) -> Shape:
    if item.url:
        return {"type": "url", "url": item.url}
    if item.media_type == "text/plain" and (text := media.decoded_text(item)) is not None:
        return {"type": "text", "media_type": item.media_type, "data": text}
    return {"type": "base64", "media_type": item.media_type, "data": item.data}


def _tool(tool: Tool | Native) -> Shape:
    if isinstance(tool, Native):
        return attach({}, tool.extra)
    shape = present(
        name=tool.name, description=tool.description, input_schema=tool.schema, strict=tool.strict
    )
    return attach(shape, tool.extra)


def _takes_media(item: Media) -> bool:
    if item.kind != "document":
        return media.is_common_image(item)
    if item.url:
        return media.on_the_web(item.url) and media.type_of(item) in (media.PDF, None)
    plain = item.media_type == "text/plain" and media.decoded_text(item) is not None
    return plain or item.media_type == media.PDF


ANTHROPIC = Format(
    read=read,
    rules=lambda model: Rules(
        takes_media=_takes_media,
        media_in_results=True,
        error_flag=True,
        signed_reasoning=True,
        system_turns="own",
        opens_with_user=True,
    ),
    settings={
        "max_tokens": Setting(("max_tokens",), least=1),
        # The current API version refuses these three, so they are only read.
        "temperature": Setting(("temperature",), written=False),
        "top_p": Setting(("top_p",), written=False),
        "top_k": Setting(("top_k",), written=False),
        "stop": Setting(("stop_sequences",), least=1),
        "stream": Setting(("stream",)),
        "parallel_calls": Setting(("tool_choice.disable_parallel_tool_use",), negated=True),
    },
    thinking="thinking",
    generate=_generate,
    count=_count,
    counted=frozenset(_COUNTED),
    uncounted=frozenset(("mcp_servers", "container", "output_format")),
)
