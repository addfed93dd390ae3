"""A whole request to Anthropic: its reader, its writer, and what it demands."""

import base64
import re
from collections.abc import Iterator, Sequence

from msgspec import Raw, structs

from toolwire_codecs.json.raw import NULL
from toolwire_codecs.json.values import encode
from toolwire_codecs.providers.anthropic import CALLS, NAME, PROVIDER_RUN
from toolwire_codecs.providers.openai_chat.request import CHAT_BLOCKS
from toolwire_codecs.requests import formats, media
from toolwire_codecs.requests.fields import NOTHING, Fields, attach, members, present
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
from toolwire_codecs.shapes import Shape, properties_of, required_in

TOOL_BLOCKS = ("tool_use", "tool_result", "server_tool_use")
_DEFAULT_MAX_TOKENS = 4096
_PLAIN_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# Claude 4.6 and later, under the names that Anthropic, Bedrock and gateways give them.
_NO_PREFILL = re.compile(r"claude-[a-z]+-(4[-.][6-9]|[5-9])(?!\d)")
# From Opus 4.1 on, a request may set `temperature` or `top_p`, but not both.
_ONE_SAMPLER = re.compile(r"claude-[a-z]+-(4[-.][1-9]|[5-9])(?!\d)")
_COUNTED = (
    *("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config"),
    *("cache_control", "speed", "context_management"),
)


# Reading


def _read(body: Fields) -> Transcript:
    listed, system = (
        body.kind("system") == "[",
        formats.read_content(body, "system", NAME, _read_part),
    )
    return Transcript(
        model=body.take("model", str),
        system=Turn("system", system, listed, origin=NAME) if system else None,
        turns=tuple(map(_read_message, body.objects("messages"))),
        tools=tuple(map(_read_tool, body.objects("tools"))),
        tool_choice=_read_choice(body),
        origin=NAME,
        extra=body.rest(),
    )


def _read_message(message: Fields) -> Turn:
    role, listed = formats.take_role(message), message.kind("content") == "["
    parts: Sequence[Part]
    if listed:
        parts = [_read_block(block, role) for block in message.objects("content")]
    else:
        parts = formats.read_content(message, "content", NAME, _read_part)
    return Turn(role, tuple(parts), listed, origin=NAME, extra=message.rest())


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
        return Call(call_id, name, arguments, origin=NAME, extra=block.rest())
    if kind == "tool_result":
        return _read_result(block)
    text = block.text("thinking") if kind == "thinking" else None
    signature = block.take("signature" if kind == "thinking" else "data", str)
    return Reasoning(text, signature, origin=NAME, extra=block.rest())


def _read_result(block: Fields) -> Result:
    is_error = block.kind("is_error") == "t" and bool(block.take("is_error", bool))
    if "status" in block:  # the two cannot be sent together
        block.take_raw("status" if is_error else "is_error")
    is_error |= block.peek("status") == "failed"
    listed = block.kind("content") == "["
    content = formats.read_output(block, "content", NAME, _read_part)
    call_id = block.text("tool_use_id")
    return Result(call_id, content, is_error, listed=listed, origin=NAME, extra=block.rest())


def _read_part(block: Fields) -> Text | Media | Native:
    kind = block.take("type", str)
    if kind == "text":
        return Text(block.text("text"), origin=NAME, extra=block.rest())
    if kind == "tool_reference":
        return formats.native(block, NAME, kind, f"[tool: {block.peek('tool_name')}]")
    if kind == "search_result":
        lines = [block.peek("title"), block.peek("source")]
        lines += [part.peek("text") for part in block.objects("content")]
        return formats.native(block, NAME, kind, "\n".join(filter(None, lines)))
    if kind not in ("image", "document"):
        return formats.native(
            block, NAME, kind, block.peek("content") if kind == "compaction" else None
        )
    source = block.child("source")
    form = source.take("type", str)
    if form not in ("base64", "url", "text"):
        return formats.native(block, NAME, kind, formats.left_out(kind))
    data = source.take("data", str)
    return Media(
        "image" if kind == "image" else "document",
        source.take("media_type", str),
        base64.b64encode((data or "").encode()).decode() if form == "text" else data,
        source.take("url", str),
        block.take("title", str),
        origin=NAME,
        extra=block.rest(),
    )


def _read_tool(entry: Fields) -> Tool | Native:
    if (kind := entry.peek("type")) not in (None, "custom"):
        return formats.native(entry, NAME, kind)
    return Tool(
        entry.text("name"),
        entry.take("description", str),
        entry.take_raw("input_schema") or NOTHING,
        entry.take("strict", bool),
        origin=NAME,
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


# Writing


def _generate(request: FittedRequest) -> Shape:
    body = _write(request)
    if body.get("max_tokens", NULL) == NULL:
        body["max_tokens"] = _DEFAULT_MAX_TOKENS
        message = f"Anthropic needs max_tokens, and none was given; it is {_DEFAULT_MAX_TOKENS}"
        request.report("setting_added", "/settings/max_tokens", message)
    return body


def _count(request: FittedRequest) -> Shape:
    tools = []
    for index, tool in enumerate(request.transcript.tools):
        if isinstance(tool, Native) and not tool.kind.startswith(CALLS.definitions.client_tools):
            message = f"{tool.kind} is left out: tools that Anthropic runs cannot be counted"
            request.report("tool_dropped", f"/tools/{index}", message)
        else:
            tools.append(tool)
    transcript = structs.replace(request.transcript, tools=tuple(tools))
    body = _write(structs.replace(request, transcript=transcript))
    if request.transcript.tools and not tools:
        body.pop("tool_choice", None)
    return body


def _write(request: FittedRequest) -> Shape:
    transcript = request.transcript
    body: Shape = {"model": request.model}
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
    attach(body, request.settings)
    if "tool_choice" in body and not choice and transcript.origin != NAME:
        # It holds another provider's switch for parallel calls, and needs a type as well.
        body["tool_choice"] = Raw(encode(members(body["tool_choice"]) | {"type": "auto"}))
    return body


def _content(turn: Turn) -> str | list[Shape]:
    text = formats.lone_text(turn.parts) if turn.origin == NAME and not turn.listed else None
    return list(map(_block, turn.parts)) if text is None else text


def _block(part: Part | Content) -> Shape:
    block: Shape = {}
    match part:
        case Text():
            block = {"type": "text", "text": part.text}
        case Call():
            return formats.call_shape(part, NAME) | {"id": part.id}
        case Result():
            block = {"type": "tool_result", "tool_use_id": part.call_id}
            text = None if part.listed and part.origin == NAME else formats.lone_text(part.content)
            if part.content:
                block["content"] = text or list(map(_block, part.content))
            if part.is_error and Fields(part.extra).peek("status") != "failed":
                block["is_error"] = True
        case Data():
            block = {"type": "text", "text": formats.as_text(part)}
        case Reasoning(text=None):
            block = {"type": "redacted_thinking", "data": part.signature}
        case Reasoning():
            block = {"type": "thinking", "thinking": part.text, "signature": part.signature}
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


# Rules and marks


def _drop_odd_keys(node: Shape, is_root: bool, own: bool) -> Iterator[str]:
    """Claude refuses some property names. Renaming them would change the arguments."""
    if "properties" not in node:
        return
    odd = {
        key: value for key, value in properties_of(node).items() if not _PLAIN_KEY.fullmatch(key)
    }
    if not odd or (own and not is_root):
        return
    node["properties"] = {key: each for key, each in node["properties"].items() if key not in odd}
    needed = sorted(required_in(node) & odd.keys())
    if needed:
        node["required"] = [key for key in node["required"] if key not in needed]
    for keyword in ("additionalProperties", "unevaluatedProperties"):
        node.pop(keyword, None)
    told = f"Further properties: {encode(odd).decode()}"
    told += f" Required: {encode(needed).decode()}" if needed else ""
    node["description"] = f"{node['description']}\n{told}" if "description" in node else told
    yield "properties with names that Claude refuses are moved into the description"


def for_claude(rules: Rules, model: str) -> Rules:
    """A host's rules, with those that Claude has wherever it runs."""
    return structs.replace(
        rules,
        signed_reasoning=True,
        media_in_errors=False,
        prefill_fault=_prefill_fault,
        exclusive_settings=("temperature", "top_p") if _ONE_SAMPLER.search(model) else (),
        weaken_node=_drop_odd_keys,
    )


def _prefill_fault(turn: Turn) -> str | None:
    last = turn.parts[-1]
    spaced = isinstance(last, Text) and last.text[-1:].isspace()
    return "its text ends in white space" if spaced else None


def _server_step(block: Native) -> formats.ServerStep | None:
    if block.kind in PROVIDER_RUN:
        return formats.ServerStep(Fields(block.extra).peek("id") or "", is_result=False)
    if block.kind.endswith("_tool_result"):
        return formats.ServerStep(Fields(block.extra).peek("tool_use_id") or "", is_result=True)
    return None


def _evidence(sample: formats.Sample) -> Evidence:
    body, tools, blocks = sample.body, sample.tools, sample.blocks
    calls = any(block.peek("type") in TOOL_BLOCKS for block in blocks)
    if calls or any("input_schema" in tool for tool in tools):
        return Evidence.TOOLS
    for block in blocks:
        kind = block.peek("type")
        signed = kind == "redacted_thinking" or block.kind("signature") == '"'
        if (signed or "source" in block) and kind not in (None, *CHAT_BLOCKS):
            return Evidence.CONTENT
    named = any("name" in tool and tool.peek("type") != "function" for tool in tools)
    if named or any(key in body for key in ("system", "stop_sequences", "anthropic_version")):
        return Evidence.OWN_SETTINGS
    claude = (body.peek("model") or "").startswith("claude")
    return Evidence.MODEL if claude and "max_tokens" in body else Evidence.NONE


def _takes_media(item: Media) -> bool:
    if item.kind != "document":
        return media.is_common_image(item)
    if item.url:
        return media.on_the_web(item.url) and media.type_of(item) in (media.PDF, None)
    plain = item.media_type == "text/plain" and media.decoded_text(item) is not None
    return plain or item.media_type == media.PDF


_RULES = Rules(
    takes_media=_takes_media,
    media_in_results=True,
    error_flag=True,
    echoed_by_results=("toolset_name",),
    checks_media_types=True,
    cache_mark="cache_control",
    system_turns="own",
    opens_with_user=True,
    server_step=_server_step,
    # Claude writes white space before a call, and takes it back.
    own_blank_text=lambda text, turn: bool(text.text and formats.calls_in(turn)),
    blank_text_in_results=False,
    needs_schema=True,
    strict_tools=20,
)
FORMAT = formats.RequestFormat(
    evidence=_evidence,
    read=_read,
    replies=formats.Replies(
        read_result=_read_result,
        read_native=_read_part,
        cite=lambda text, citations: formats.with_field(text, "citations", citations),
        listed=True,
    ),
    habits=Habits(
        implied=(
            *(b'"type":"custom"', b'"caller":{"type":"direct"}'),
            *(b'"is_error":false', b'"defer_loading":false'),
        ),
        failures=(b'"status":"failed"', b'"is_error":true'),
        no_prefill=(_NO_PREFILL,),
        naming_tools=("tool_choice",),
        undivided=("cache_control",),
    ),
    rules=lambda model: for_claude(_RULES, model),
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
