"""A whole request to Gemini: its reader, its writer, and what it demands."""

import re

from msgspec import Raw

from toolwire_codecs.json.raw import NULL
from toolwire_codecs.providers.gemini import FOREIGN_SIGNATURE, NAME, camel_case
from toolwire_codecs.providers.gemini.schemas import openapi_misfit, weaken_node
from toolwire_codecs.requests import formats, media
from toolwire_codecs.requests.fields import NOTHING, Fields, attach, members, opening, present
from toolwire_codecs.requests.formats import FittedRequest, Habits, Rules, Setting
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

_ROLES: dict[str, Role] = {
    "user": "user",
    "model": "assistant",
    "assistant": "assistant",
    "system": "system",
    "function": "user",
    "tool": "user",
    "": "user",
}
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_GOOGLE_ONLY = re.compile(r"https://(generativelanguage\.googleapis\.com|(www\.)?youtu)")
_SIGNED_IDS = formats.SignedIds(
    "__thought__", "gemini", "the signature in it goes back only to Gemini, through its gateway"
)
# Tools that always have an `error` member give it one of these when all is well.
_NO_ERROR = re.compile(rb'null|false|""|\[\]|\{\}|-?0(\.0+)?([eE][-+]?\d+)?')
_NO_PREFILL = re.compile(r"gemini-(3\.5-flash-lite|3\.[6-9]|[4-9])")
_WANTS_SIGNATURES = re.compile(r"gemini-([3-9]|\d\d)")


# Reading


def _read(request: Fields) -> Transcript:
    body = Fields(request.raw, request.path, respell=camel_case)
    body.child("generationConfig")  # opened only to respell its keys
    return Transcript(
        model=body.take("model", str),
        system=_read_system(body),
        turns=_read_contents(body),
        tools=tuple(tool for entry in body.objects("tools") for tool in _read_tools(entry)),
        tool_choice=_read_choice(body.child("toolConfig").child("functionCallingConfig")),
        origin=NAME,
        extra=body.rest(),
    )


def _read_system(body: Fields) -> Turn | None:
    if body.peek("systemInstruction"):
        return Turn("system", (Text(body.text("systemInstruction")),), origin=NAME)
    contents = body.objects("systemInstruction")
    parts = tuple(_read_part(part, "system") for each in contents for part in each.objects("parts"))
    return Turn("system", parts, origin=NAME, extra=contents[0].rest()) if parts else None


def _read_contents(body: Fields) -> tuple[Turn, ...]:
    if body.peek("contents"):
        return (Turn("user", (Text(body.text("contents")),), origin=NAME),)
    turns = []
    for content in body.objects("contents"):
        role, given = formats.take_role(content, _ROLES), content.objects("parts")
        # Clients disagree on the role of a function's turn, and its parts leave no doubt.
        if any("functionCall" in part for part in given):
            role = "assistant"
        elif any("functionResponse" in part for part in given):
            role = "user"
        parts = tuple(_read_part(part, role) for part in given)
        turns.append(Turn(role, parts, origin=NAME, extra=content.rest()))
    return tuple(turns)


def _read_part(part: Fields, role: Role) -> Part:
    for key, speaker in (("functionCall", "assistant"), ("functionResponse", "user")):
        if key in part and role != speaker:
            raise part.error(key, f"it cannot be in content with the role {role}")
    if "functionCall" in part:
        call = part.child("functionCall")
        arguments = Arguments.from_json(call.take_raw("args") or NOTHING)  # they are optional
        call_id, name = call.text("id"), call.text("name")
        return Call(call_id, name, arguments, origin=NAME, extra=part.rest())
    if "functionResponse" in part:
        return _read_result(part, part.child("functionResponse"))
    if "text" not in part:
        return _read_media(part)
    if part.kind("thought") != "t" or role != "assistant":
        return Text(part.text("text"), origin=NAME, extra=part.rest())
    part.take_raw("thought")
    text, signature = part.text("text"), part.take("thoughtSignature", str)
    return Reasoning(text, signature, origin=NAME, extra=part.rest())


def _read_result(part: Fields, answer: Fields) -> Result:
    response = answer.take_raw("response") or NOTHING
    values = members(response) if opening(response) == "{" else {}
    content: Content = Data(response, origin=NAME)
    is_error = "error" in values and not _NO_ERROR.fullmatch(bytes(values["error"]))
    key = "error" if is_error else "output"
    if list(values) == [key] and opening(values[key]) == '"':
        content = Text(Fields(response, answer.path).text(key), origin=NAME)
    return Result(
        answer.text("id"),
        (content, *map(_read_media, answer.objects("parts"))),
        is_error,
        answer.text("name"),
        origin=NAME,
        extra=part.rest(),
    )


def _read_media(part: Fields) -> Media | Native:
    if "inlineData" not in part and "fileData" not in part:
        return formats.native(part, NAME, next(iter(part), None))
    source = part.child("inlineData" if "inlineData" in part else "fileData")
    media_type, url = source.take("mimeType", str), source.take("fileUri", str)
    if url is not None and (not media.on_the_web(url) or _GOOGLE_ONLY.match(url)):
        return formats.native(part, NAME, "fileData", formats.left_out("file", url))
    kind, data = media.kind_of(media_type or ""), source.take("data", str)
    return Media(kind, media_type, data, url, origin=NAME, extra=part.rest())


def _read_tools(entry: Fields) -> list[Tool | Native]:
    tools: list[Tool | Native] = []
    for each in entry.objects("functionDeclarations"):
        openapi = "parameters" in each and "parametersJsonSchema" not in each
        name, description = each.text("name"), each.take("description", str)
        schema = each.take_raw("parameters" if openapi else "parametersJsonSchema") or NOTHING
        tools.append(
            Tool(name, description, schema, openapi=openapi, origin=NAME, extra=each.rest())
        )
    if kind := next((key for key in entry if key != "functionDeclarations"), None):
        tools.append(Native(kind, origin=NAME, extra=entry.rest()))
    return tools


def _read_choice(config: Fields) -> ToolChoice | None:
    mode = (config.peek("mode") or "").upper()
    if mode not in _MODES.values():
        return None
    config.take_raw("mode")
    if mode != "ANY":
        return ToolChoice("auto" if mode == "AUTO" else "none")
    names = members(config.rest()).get("allowedFunctionNames", Raw(b"[]"))
    if re.fullmatch(rb'\["[^"]+"\]', bytes(names)):
        return ToolChoice("required", (config.take("allowedFunctionNames", list) or [None])[0])
    return ToolChoice("required")


# Writing


def _write(request: FittedRequest) -> Shape:
    transcript = request.transcript
    body: Shape = {}
    if system := transcript.system:
        parts = [_part(part, request) for part in system.parts]
        body["systemInstruction"] = attach({"parts": parts}, system.extra)
    body["contents"] = [_content(turn, request) for turn in transcript.turns]
    declarations = [_declaration(tool) for tool in transcript.tools if isinstance(tool, Tool)]
    tools = [{"functionDeclarations": declarations}] if declarations else []
    tools += [attach({}, tool.extra) for tool in transcript.tools if isinstance(tool, Native)]
    body |= present(tools=tools)
    if choice := transcript.tool_choice:
        names = [choice.name] if choice.name else None
        config = present(mode=_MODES[choice.mode], allowedFunctionNames=names)
        body["toolConfig"] = {"functionCallingConfig": config}
    return attach(body, request.settings)


def _count(request: FittedRequest) -> Shape:
    body = _write(request)
    if request.vertex:
        if "cachedContent" in body:
            message = "cachedContent is left out of the count, as the endpoint does not take it"
            request.report("setting_dropped", "/settings/cachedContent", message)
        counted = ("contents", "systemInstruction", "tools", "generationConfig")
        return {key: body[key] for key in counted if key in body}
    model = request.model if "/" in request.model else f"models/{request.model}"
    return {"generateContentRequest": {"model": model} | body}


def _content(turn: Turn, request: FittedRequest) -> Shape:
    parts = [_part(part, request) for part in turn.parts]
    for part, shape in zip(turn.parts, parts, strict=True):
        if isinstance(part, Call):
            _sign_first_call(part, shape, request)
            break
    role = "model" if turn.role == "assistant" else "user"
    return attach({"role": role, "parts": parts}, turn.extra)


def _sign_first_call(call: Call, shape: Shape, request: FittedRequest) -> None:
    if shape.get("thoughtSignature", NULL) != NULL:
        return
    if call.origin != NAME:
        shape["thoughtSignature"] = FOREIGN_SIGNATURE
    elif _WANTS_SIGNATURES.search(request.model):
        shape["thoughtSignature"] = FOREIGN_SIGNATURE
        message = f"the call of {call.name} has no signature, so it is marked as foreign"
        request.report("signature_added", "/turns", message)


def _part(part: Part | Content, request: FittedRequest) -> Shape:
    shape: Shape = {}
    match part:
        case Call():
            shape = formats.call_shape(part, NAME)
            del shape["functionCall"]["id"]
            shape["functionCall"] |= _id(part.id, request)
            return shape
        case Result():
            answer = _id(part.call_id, request) | {
                "name": part.name,
                "response": _response(part, request),
            }
            files = [
                _part(each, request) for each in part.content if isinstance(each, Media | Native)
            ]
            shape = {"functionResponse": answer | present(parts=files)}
        case Text():
            shape = {"text": part.text}
        case Reasoning():
            shape = present(text=part.text or "", thought=True, thoughtSignature=part.signature)
        case Media(url=None):
            shape = {"inlineData": present(mimeType=part.media_type, data=part.data)}
        case Media():
            media_type = part.media_type if part.origin == NAME else media.type_of(part)
            shape = {"fileData": present(mimeType=media_type, fileUri=part.url)}
    return attach(shape, part.extra)


def _id(call_id: str, request: FittedRequest) -> Shape:
    return {"id": call_id} if call_id and request.gemini_ids else {}


def _response(result: Result, request: FittedRequest) -> Raw | Shape:
    key = "error" if result.is_error else "output"
    values = [part for part in result.content if isinstance(part, Text | Data)]
    if len(values) == 1 and isinstance(data := values[0], Data):
        # Gemini reads a `$ref` key as the name of one of the response's own parts.
        has_parts = len(result.content) > 1
        if has_parts or not re.search(rb'[{,]"\$ref":', bytes(data.json)):
            whole = data.origin == NAME and opening(data.json) == "{"
            return data.json if whole else {key: data.json}
        message = f"the result of {result.name} has a $ref key, so it is sent as a string"
        request.report("result_as_text", "/turns", message)
    return {key: formats.joined_text(values)}


def _declaration(tool: Tool) -> Shape:
    shape = present(name=tool.name, description=tool.description)
    if tool.schema is not NOTHING:
        shape["parameters" if tool.openapi else "parametersJsonSchema"] = tool.schema
    return attach(shape, tool.extra)


# Rules and marks


def _takes_media(item: Media) -> bool:
    return media.type_of(item) is not None and (item.url is None or media.on_the_web(item.url))


FORMAT = formats.RequestFormat(
    owns_body=lambda body: "contents" in body,
    list_key=lambda items: "contents" if any("parts" in item for item in items) else None,
    read=_read,
    replies=formats.Replies(lambda part: _read_part(part, "user"), _read_media),
    habits=Habits(
        frames=("generateContentRequest", "generate_content_request"),
        stored=("cachedContent",),
        naming_tools=("toolConfig",),
        implied=(
            *(b'"role":"user"', b'"role":"system"', b'"thought":false'),
            *(b'"responseModalities":["TEXT"]', b'"candidateCount":1'),
        ),
        no_prefill=(_NO_PREFILL,),
        signed_ids=(_SIGNED_IDS,),
        openapi_misfits=(openapi_misfit,),
    ),
    rules=lambda model: Rules(
        takes_media=_takes_media,
        own_blank_text=lambda text, turn: True,  # it may carry a signature
        names_documents=False,
        error_flag=True,
        pairs_by_order=True,
        opens_with_user=True,
        joins_own_turns="with calls",
        root_branches=True,
        weaken_node=weaken_node,
    ),
    settings={
        "max_tokens": Setting(("generationConfig.maxOutputTokens",), least=1),
        "temperature": Setting(("generationConfig.temperature",), 0, 2),
        "top_p": Setting(("generationConfig.topP",), 0, 1),
        "top_k": Setting(("generationConfig.topK",), least=1),
        "stop": Setting(("generationConfig.stopSequences",), 1, 5),
    },
    generate=_write,
    count=_count,
)
