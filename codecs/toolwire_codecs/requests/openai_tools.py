"""Arguments, tool definitions and tool choices, which Chat and Responses nest differently."""

from toolwire_codecs.requests.arguments import Arguments
from toolwire_codecs.requests.fields import NOTHING, Fields, present
from toolwire_codecs.requests.transcript import Role, Tool, ToolChoice, Transcript
from toolwire_codecs.shapes import Shape

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "developer",
    "user": "user",
    "assistant": "assistant",
}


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


def definition(tool: Tool) -> Shape:
    schema = None if tool.schema is NOTHING or tool.free_text else tool.schema
    return present(
        name=tool.name, description=tool.description, parameters=schema, strict=tool.strict
    )


def chosen_kind(transcript: Transcript, name: str) -> str:
    free_text = (isinstance(t, Tool) and t.name == name and t.free_text for t in transcript.tools)
    return "custom" if any(free_text) else "function"
