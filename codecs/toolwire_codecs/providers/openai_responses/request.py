"""A whole request to the Responses API: its reader, its writer, and what it demands."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Raw, structs

from toolwire_codecs.providers.anthropic import is_claude
from toolwire_codecs.providers.openai_chat import request as chat
from toolwire_codecs.providers.openai_responses import NAME
from toolwire_codecs.providers.openai_responses.item_ids import mend_ids
from toolwire_codecs.requests import formats, media
from toolwire_codecs.requests.fields import NOTHING, Fields, attach, members, present
from toolwire_codecs.requests.formats import FittedRequest, Habits, Rules, Setting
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

_OWN_IDS = re.compile(r".{1,64}")
_COUNTED = (
    *("model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "text"),
    *("reasoning", "truncation", "conversation", "previous_response_id", "personality"),
)


# Reading


def _read(body: Fields) -> Transcript:
    turns: list[Turn] = []
    if body.peek("input"):
        turns.append(
            Turn("user", formats.read_content(body, "input", NAME, _read_part), origin=NAME)
        )
    for item in body.objects("input"):
        turns.append(_read_item(item, turns[-1].role if turns else "system"))
    system = (
        formats.read_content(body, "instructions", NAME, _read_part)
        if body.peek("instructions")
        else ()
    )
    return Transcript(
        model=body.take("model", str),
        system=Turn("system", system, origin=NAME) if system else None,
        turns=tuple(turns),
        tools=tuple(tool for entry in body.objects("tools") for tool in _read_tools(entry)),
        tool_choice=chat.read_choice(body),
        origin=NAME,
        extra=body.rest(),
    )


def _read_item(item: Fields, last_role: Role) -> Turn:
    kind = item.peek("type") or ("message" if "role" in item else "item_reference")
    if kind == "message":
        role, listed = formats.take_role(item, chat.ROLES), item.kind("content") == "["
        return Turn(
            role,
            formats.read_content(item, "content", NAME, _read_part),
            listed,
            origin=NAME,
            extra=item.rest(),
        )
    if kind in ("function_call_output", "custom_tool_call_output"):
        return Turn("user", (_read_result(item),), origin=NAME)
    item.take_raw("type")
    part: Part
    if kind in ("function_call", "custom_tool_call"):
        arguments = chat.read_arguments(item, free_text=kind == "custom_tool_call")
        call_id, name = item.text("call_id"), item.text("name")
        part = Call(call_id, name, arguments, origin=NAME, extra=item.rest())
    elif kind == "reasoning":
        summary = "\n\n".join(each.text("text") for each in Fields(item.raw).objects("summary"))
        signature = item.take("encrypted_content", str)
        part = Reasoning(summary or None, signature, origin=NAME, extra=item.rest())
    else:
        # It takes the side of the item before it, so that it never parts a call from its result.
        part = Native(kind, standalone=True, origin=NAME, extra=item.raw)
        return Turn(last_role, (part,), origin=NAME)
    return Turn("assistant", (part,), origin=NAME)


def _read_native(item: Fields) -> Native:
    return Native(item.peek("type") or "unknown", standalone=True, origin=NAME, extra=item.raw)


def _read_result(item: Fields) -> Result:
    listed = item.kind("output") == "["
    content = formats.read_output(item, "output", NAME, _read_part)
    name = item.peek("name") or ""
    return Result(
        item.text("call_id"), content, name=name, listed=listed, origin=NAME, extra=item.rest()
    )


def _read_part(part: Fields) -> Text | Media | Native:
    kind = part.peek("type")
    if kind in ("input_text", "output_text", "text"):
        if kind == "text":
            part.take_raw("type")
        return Text(part.text("text"), origin=NAME, extra=part.rest())
    part.take_raw("type")
    if kind == "input_image" and "image_url" in part:
        return media.from_url("image", part.text("image_url"), NAME, part.rest())
    if kind == "input_file" and (url := part.text("file_data") or part.text("file_url")):
        name = part.take("filename", str)
        return media.from_url("document", url, NAME, part.rest(), name)
    return formats.native(part, NAME, kind, part.peek("refusal") or formats.left_out(kind))


def _read_tools(entry: Fields) -> list[Tool | Native]:
    kind = entry.peek("type") or "function"
    if kind in ("function", "custom"):
        return [chat.read_tool(entry, entry, NAME, free_text=kind == "custom")]
    if kind == "namespace" and entry.holds("tools"):
        tools = [tool for member in entry.objects("tools") for tool in _read_tools(member)]
        if all(isinstance(tool, Tool) for tool in tools):
            namespace = entry.rest()
            return [structs.replace(tool, namespace=namespace) for tool in tools]
    return [formats.native(entry, NAME, kind)]


# Writing


def _write(request: FittedRequest) -> Shape:
    transcript = request.transcript
    items: list[Shape] = []
    instructions = formats.lone_text(transcript.system.parts) if transcript.system else None
    if transcript.system and instructions is None:
        items += _items(transcript.system, set())
    free_text_calls: set[str] = set()
    for turn in transcript.turns:
        items += _items(turn, free_text_calls)
    body = present(model=request.model, instructions=instructions) | {"input": items}
    choice = chat.tool_choice(transcript, nested=False)
    body |= present(tools=list(_tools(transcript.tools)), tool_choice=choice)
    return attach(body, request.settings)


def _items(turn: Turn, free_text_calls: set[str]) -> Iterator[Shape]:
    content: list[Content] = []
    for part in turn.parts:
        if isinstance(part, Text | Media) or (isinstance(part, Native) and not part.standalone):
            content.append(part)
            continue
        if content:
            yield from _reply_messages(turn, content)
            content = []
        yield _item(part, free_text_calls)
    if content or not turn.parts:
        yield from _reply_messages(turn, content) if content else _messages(turn, content)


def _reply_messages(turn: Turn, parts: list[Content]) -> Iterator[Shape]:
    """A text that came from an envelope has the fields of its item under `message`."""
    for item, group in groupby(parts, lambda part: members(part.extra).get("message")):
        if item is None:
            yield from _messages(turn, list(group))
            continue
        content = [attach(_part(p, turn.role) | {"annotations": []}, p.extra) for p in group]
        for shape in content:
            del shape["message"]
        yield attach({"type": "message", "role": turn.role, "content": content}, item)


def _messages(turn: Turn, parts: list[Content]) -> Iterator[Shape]:
    listed = turn.listed and turn.origin == NAME
    # Unless it is a plain string, an assistant's text needs an item id that only OpenAI can give.
    one_by_one = parts and turn.role == "assistant" and not listed
    for group in [[part] for part in parts] if one_by_one else [parts]:
        content = _content(group, turn.role, listed=listed)
        yield attach({"role": turn.role, "content": content}, turn.extra)


def _item(part: Call | Result | Reasoning | Native, free_text_calls: set[str]) -> Shape:
    item: Shape = {}
    if isinstance(part, Call):
        if part.arguments.free_text:
            free_text_calls.add(part.id)
        return formats.call_shape(part, NAME) | {"call_id": part.id}
    if isinstance(part, Result):
        kind = "custom_tool_call" if part.call_id in free_text_calls else "function_call"
        output = _content(part.content, "user", listed=part.listed and part.origin == NAME)
        item = {"type": f"{kind}_output", "call_id": part.call_id, "output": output}
    elif isinstance(part, Reasoning):
        summary = [{"type": "summary_text", "text": part.text}] if part.text else []
        summary = [] if "summary" in members(part.extra) else summary
        item = {"type": "reasoning", "summary": summary} | present(encrypted_content=part.signature)
    return attach(item, part.extra)


def _content(parts: Sequence[Content], role: Role, *, listed: bool) -> str | list[Shape]:
    text = formats.lone_text(parts)
    if text is None or (listed and parts):
        return [attach(_part(part, role), part.extra) for part in parts]
    return text


def _part(part: Content, role: Role) -> Shape:
    match part:
        case Text() | Data():
            kind = "output_text" if role == "assistant" else "input_text"
            return {"type": kind, "text": formats.as_text(part)}
        case Media(kind="image"):
            image = {"type": "input_image", "image_url": media.as_url(part)}
            return image if part.origin == NAME else image | {"detail": "auto"}
        case Media():
            key = "file_url" if media.on_the_web(part.url) else "file_data"
            file = {"type": "input_file", key: media.as_url(part)}
            return file | present(filename=chat.file_name(part, NAME))
    return {}


def _tools(tools: Sequence[Tool | Native]) -> Iterator[Shape]:
    for namespace, group in groupby(tools, lambda tool: getattr(tool, "namespace", NOTHING)):
        shapes = list(map(_tool, group))
        yield from shapes if namespace == NOTHING else [attach({"tools": shapes}, namespace)]


def _tool(tool: Tool | Native) -> Shape:
    if isinstance(tool, Native):
        return attach({}, tool.extra)
    shape = {"type": "custom" if tool.free_text else "function"} | chat.definition(tool)
    if not tool.free_text and tool.namespace == NOTHING:
        # Unless it is told otherwise, Responses goes strict and fills in optional fields.
        shape.setdefault("strict", None if tool.origin == NAME else False)
        shape.setdefault("parameters", None)
    return attach(shape, tool.extra)


# Rules and marks


def _takes_media(item: Media) -> bool:
    document = media.on_the_web(item.url) if item.url else item.media_type == media.PDF
    return document if item.kind == "document" else media.is_common_image(item)


def _rules(model: str) -> Rules:
    rules = structs.replace(
        chat.rules_for(model),
        takes_media=_takes_media,
        media_in_results=True,
        echoed_by_results=("caller",),
        runs_on=lambda call: members(call.extra).get("async") == Raw(b"true"),
        own_ids=None if is_claude(model) else _OWN_IDS,  # Claude, behind a gateway, is stricter
        joins_own_turns="never",
        ends_in_reasoning=False,
    )
    # Other servers that speak Responses give their items any ids, and take them back.
    return structs.replace(rules, mend_turns=mend_ids) if chat.OPENAI_MODEL.search(model) else rules


def _owns_body(body: Fields) -> bool:
    marked = any(key in body for key in ("input", "previous_response_id", "prompt"))
    return marked and "messages" not in body and "contents" not in body


def _list_key(items: list[Fields]) -> str | None:
    typed = any(item.peek("type") not in (None, "message") for item in items)
    return "input" if typed and not any("parts" in item for item in items) else None


FORMAT = formats.RequestFormat(
    owns_body=_owns_body,
    list_key=_list_key,
    read=_read,
    replies=formats.Replies(
        read_result=_read_result,
        read_native=_read_native,
        cite=lambda text, citations: formats.with_field(text, "annotations", citations),
    ),
    habits=Habits(
        stored=("previous_response_id", "conversation"),
        references=("item_reference",),
        naming_tools=("tool_choice",),
        implied=(
            *(b'"type":"message"', b'"type":"input_text"', b'"type":"output_text"'),
            *(b'"type":"function_call_output"', b'"type":"custom_tool_call_output"'),
            *(b'"status":"completed"', b'"detail":"auto"'),
        ),
    ),
    rules=_rules,
    settings={
        "max_tokens": Setting(("max_output_tokens",), least=16),
        "temperature": Setting(("temperature",), 0, 2),
        "top_p": Setting(("top_p",), 0, 1),
        "stream": Setting(("stream",)),
        "store": Setting(("store",)),
        "parallel_calls": Setting(("parallel_tool_calls",)),
    },
    generate=_write,
    count=_write,
    counted=frozenset(_COUNTED),
    uncounted=frozenset(("prompt",)),
)
