"""A whole request to Bedrock's Converse: its reader, its writer, and what it demands."""

import re

from msgspec import Raw, structs

from toolwire_codecs.json.values import encode
from toolwire_codecs.providers.anthropic import is_claude
from toolwire_codecs.providers.anthropic.request import TOOL_BLOCKS, for_claude
from toolwire_codecs.providers.bedrock import NAME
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
from toolwire_codecs.shapes import Shape

_FORMATS = media.IMAGE_TYPES | media.DOCUMENT_TYPES
_OWN_KEYS = ("modelId", "inferenceConfig", "toolConfig", "additionalModelRequestFields")
_CONTENT_KEYS = ("text", "image", "document", "reasoningContent")
_OWN_IDS = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
_DOCUMENT_NAME = re.compile(r"(?!.*\s\s)[A-Za-z0-9()\[\]\s-]{1,200}", re.DOTALL)
_RESULTS_ALONE = re.compile(r"llama|mistral")
# Only Nova and Claude take a status or an image in a result.
_PLAIN_RESULTS = re.compile(r"llama|mistral|cohere|deepseek|qwen|openai|ai21|writer|titan")
_MEDIA_LIMITS = {
    "image": formats.MediaLimit(per_message=20, size=3.75 * 2**20),
    "document": formats.MediaLimit(per_message=5, size=4.5 * 2**20),
}


# Reading


def _read(body: Fields) -> Transcript:
    system = tuple(map(_read_part, body.objects("system")))
    config = body.child("toolConfig")
    return Transcript(
        model=body.take("modelId", str),
        system=Turn("system", system, origin=NAME) if system else None,
        turns=tuple(map(_read_message, body.objects("messages"))),
        tools=tuple(map(_read_tool, config.objects("tools"))),
        tool_choice=_read_choice(config),
        origin=NAME,
        extra=body.rest(),
    )


def _read_message(message: Fields) -> Turn:
    role = formats.take_role(message)
    parts = tuple(_read_block(block, role) for block in message.objects("content"))
    return Turn(role, parts, origin=NAME, extra=message.rest())


def _read_block(block: Fields, role: Role) -> Part:
    if "toolUse" in block and block.child("toolUse").peek("type") != "server_tool_use":
        if role != "assistant":
            raise block.error("toolUse", f"it cannot be in a message with the role {role}")
        call = block.child("toolUse")
        arguments = Arguments.from_json(call.take_value("input"))
        call_id, name = call.text("toolUseId"), call.text("name")
        return Call(call_id, name, arguments, origin=NAME, extra=block.rest())
    if "toolResult" in block and role == "user":
        result = block.child("toolResult")
        is_error = result.peek("status") == "error" and bool(result.text("status"))
        call_id, content = result.text("toolUseId"), map(_read_output, result.objects("content"))
        return Result(call_id, tuple(content), is_error, origin=NAME, extra=block.rest())
    if "reasoningContent" in block and role == "assistant":
        reasoning = block.child("reasoningContent")
        if redacted := reasoning.take("redactedContent", str):
            return Reasoning(None, redacted, origin=NAME, extra=block.rest())
        thought = reasoning.child("reasoningText")
        text, signature = thought.text("text"), thought.take("signature", str)
        return Reasoning(text, signature, origin=NAME, extra=block.rest())
    return _read_part(block)


def _read_output(block: Fields) -> Content:
    # Beside another member, `null` says only that the block is of that other kind.
    if value := (block.take_raw("json") if list(block) else block.take_value("json")):
        return Data(value, origin=NAME, extra=block.rest())
    return _read_part(block)


def _read_part(block: Fields) -> Text | Media | Native:
    if "text" in block:
        return Text(block.text("text"), origin=NAME, extra=block.rest())
    kind = next(iter(block), None)
    if kind == "guardContent":
        return formats.native(block, NAME, kind, block.child(kind).child("text").peek("text"))
    if kind == "citationsContent":
        text = "".join(part.text("text") for part in block.child(kind).objects("content"))
        return formats.native(block, NAME, kind, text)
    if kind not in ("image", "document", "video", "audio"):
        return formats.native(block, NAME, kind)
    file = block.child(kind)
    media_type = media.MEDIA_TYPES.get(file.text("format"), "")
    data, name = file.child("source").take("bytes", str), file.take("name", str)
    if data is None or not media_type or media.kind_of(media_type) != kind:
        return formats.native(block, NAME, kind, formats.left_out(kind))
    return Media(
        media.kind_of(media_type), media_type, data, name=name, origin=NAME, extra=block.rest()
    )


def _cite(text: Text, citations: Raw) -> Part:
    cited = {"content": [{"text": text.text}], "citations": citations}
    return _read_part(Fields(Raw(encode({"citationsContent": cited}))))


def _read_tool(entry: Fields) -> Tool | Native:
    if "toolSpec" not in entry:
        return formats.native(entry, NAME, next(iter(entry), None))
    spec = entry.child("toolSpec")
    return Tool(
        spec.text("name"),
        spec.take("description", str),
        spec.child("inputSchema").take_raw("json") or NOTHING,
        spec.take("strict", bool),
        origin=NAME,
        extra=entry.rest(),
    )


def _read_choice(config: Fields) -> ToolChoice | None:
    choice = config.child("toolChoice")
    if "tool" in choice:
        return ToolChoice("required", choice.child("tool").text("name"))
    if choice.take_raw("any"):
        return ToolChoice("required")
    return ToolChoice("auto") if choice.take_raw("auto") else None


# Writing


class _DocumentNames:
    """Bedrock wants a name that is unique in the request and has no punctuation."""

    def __init__(self, report: formats.Report) -> None:
        self._report = report
        self._taken: set[str] = set()

    def assign(self, document: Media) -> str:
        name = document.name or "document"
        if document.origin != NAME or not _DOCUMENT_NAME.fullmatch(name):
            name = re.sub(r"[^A-Za-z0-9()\[\]-]+", " ", name)[:150].strip() or "document"
        stem, number = name[:150].strip(), len(self._taken)
        while name in self._taken:
            name = f"{stem} ({(number := number + 1)})"
        self._taken.add(name)
        if document.name and name != document.name:
            message = f"the file name {document.name!r} is sent as {name!r}"
            self._report("file_name_changed", "/turns", message)
        return name


def _write(request: FittedRequest) -> Shape:
    transcript = request.transcript
    documents = _DocumentNames(request.report)
    body: Shape = {}
    if transcript.system:
        body["system"] = [_block(part, documents) for part in transcript.system.parts]
    body["messages"] = [
        attach(
            {"role": turn.role, "content": [_block(p, documents) for p in turn.parts]}, turn.extra
        )
        for turn in transcript.turns
    ]
    tools = list(map(_tool, transcript.tools))
    if not tools and any(map(formats.calls_in, transcript.turns)):
        # The same whatever was called, so that later turns leave it alone.
        spec = {"name": "no_tools", "description": "No tool is available. Never call this."}
        tools = [{"toolSpec": spec | {"inputSchema": {"json": {"type": "object"}}}}]
        message = "Bedrock needs a tool when the history has calls, so no_tools is defined"
        request.report("tool_added", "/tools", message)
    if tools:
        body["toolConfig"] = present(tools=tools, toolChoice=_choice(request))
    return attach(body, request.settings)


def _choice(request: FittedRequest) -> Shape | None:
    match request.transcript.tool_choice:
        case ToolChoice(name=str(name)):
            return {"tool": {"name": name}}
        case ToolChoice(mode="none"):
            message = "Bedrock cannot forbid calls, so the model may call a tool"
            request.report("setting_dropped", "/tool_choice", message)
        case ToolChoice(mode=mode):
            return {"auto" if mode == "auto" else "any": {}}
    return None


def _block(part: Part | Content, documents: _DocumentNames) -> Shape:
    block: Shape = {}
    match part:
        case Call():
            block = formats.call_shape(part, NAME)
            block["toolUse"]["toolUseId"] = part.id
            return block
        case Data():
            block = {"json": part.json}
        case Text():
            block = {"text": part.text}
        case Reasoning(text=None):
            block = {"reasoningContent": {"redactedContent": part.signature}}
        case Reasoning():
            thought = present(text=part.text, signature=part.signature)
            block = {"reasoningContent": {"reasoningText": thought}}
        case Result():
            content = [_block(each, documents) for each in part.content]
            result = {"toolUseId": part.call_id, "content": content}
            block = {"toolResult": result | ({"status": "error"} if part.is_error else {})}
        case Media():
            name = documents.assign(part) if part.kind == "document" else None
            extension = media.EXTENSIONS.get(part.media_type or "")
            block = {part.kind: present(format=extension, name=name, source={"bytes": part.data})}
    return attach(block, part.extra)


def _tool(tool: Tool | Native) -> Shape:
    if isinstance(tool, Native):
        return attach({}, tool.extra)
    spec = present(
        name=tool.name,
        description=tool.description or None,
        inputSchema={"json": tool.schema},
        strict=tool.strict,
    )
    return attach({"toolSpec": spec}, tool.extra)


# Rules and marks


def _rules(model: str) -> Rules:
    rules = Rules(
        takes_media=lambda item: item.data is not None and item.media_type in _FORMATS.values(),
        checks_media_types=True,
        own_media_from_any_role=False,
        documents_need_text=True,
        media_limits=_MEDIA_LIMITS,
        cache_mark="cachePoint",
        media_in_results=not _PLAIN_RESULTS.search(model),
        error_flag=not _PLAIN_RESULTS.search(model),
        empty_results=False,
        blank_text_in_results=False,
        any_json_in_results=False,
        own_ids=_OWN_IDS,
        system_turns="own",
        opens_with_user=True,
        alternates=True,
        user_after_result=not _RESULTS_ALONE.search(model),
        server_step=_server_step,
        needs_schema=True,
    )
    if not is_claude(model):
        return rules
    return for_claude(structs.replace(rules, own_ids=None), model)


def _server_step(block: Native) -> formats.ServerStep | None:
    if block.kind not in ("toolUse", "toolResult"):
        return None
    call_id = Fields(block.extra).child(block.kind).peek("toolUseId") or ""
    return formats.ServerStep(call_id, is_result=block.kind == "toolResult")


def _evidence(sample: formats.Sample) -> Evidence:
    blocks = [block for block in sample.blocks if block.peek("type") not in TOOL_BLOCKS]
    calls = any("toolUse" in block or "toolResult" in block for block in blocks)
    if calls or any(key in sample.body for key in _OWN_KEYS):
        return Evidence.TOOLS
    untyped = (block for block in blocks if block.peek("type") is None)
    content = any(key in block for block in untyped for key in _CONTENT_KEYS)
    return Evidence.CONTENT if content else Evidence.NONE


def _unframe(body: Fields) -> Fields | None:
    counting = body.kind("input") == "{" and "converse" in body.child("input")
    return body.child("input").child("converse") if counting else None


FORMAT = formats.RequestFormat(
    evidence=_evidence,
    unframe=_unframe,
    read=_read,
    habits=Habits(
        naming_tools=("toolConfig",),
        implied=(b'"status":"success"',),
        failures=(b'"status":"error"',),
    ),
    replies=formats.Replies(lambda block: _read_block(block, "user"), _read_part, _cite),
    rules=_rules,
    settings={
        "max_tokens": Setting(("inferenceConfig.maxTokens",), least=1),
        "temperature": Setting(("inferenceConfig.temperature",), 0, 1),
        "top_p": Setting(("inferenceConfig.topP",), 0, 1),
        "stop": Setting(("inferenceConfig.stopSequences",), 1, 4),
    },
    thinking="additionalModelRequestFields.thinking",
    generate=_write,
    count=lambda request: {"input": {"converse": _write(request)}},
    counted=frozenset(("messages", "system", "toolConfig", "additionalModelRequestFields")),
    uncounted=frozenset(("promptVariables", "outputConfig")),
)
