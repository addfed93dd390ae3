"""Validators built on the providers' own SDK types. Each takes plain JSON values.

The `*_complaints` functions list what an SDK has against a value, and the `check_*` functions
assert that it has nothing. No SDK checks pairing, ids or names: see `request_rules.py`.
"""

import json
import re
from collections.abc import Iterator
from functools import cache

import pydantic
from pydantic.alias_generators import to_snake

_GEMINI_SETTINGS = {"cachedContent", "labels", "model", "serviceTier", "store"}


def check_call(target, shape):
    """`shape` is one call as `target` takes it in a request."""
    _refuse(_piece_complaints(target, shape, "assistant"), target)


def check_result(target, shape):
    """`shape` is one result as `target` takes it in a request."""
    _refuse(_piece_complaints(target, shape, "user"), target)


def check_request(target, body, *, count=False):
    """`body` is a whole request for generation, or for counting tokens."""
    _refuse(request_complaints(target, body, count=count), target)


def request_complaints(target, body, *, count=False):
    if target == "gemini":
        return _gemini_request(body.get("generateContentRequest", body) if count else body)
    if target == "bedrock-converse":
        return _bedrock({"modelId": "model", **body}, "CountTokens" if count else "Converse")
    return _typed_dict(_request_type(target, count, body.get("stream") is True), body)


def _refuse(complaints, target):
    assert not complaints, f"the SDK types for {target} refuse this: {complaints[:5]}"


def _piece_complaints(target, shape, role):
    match target:
        case "openai-chat" | "mistral":
            from openai.types.chat import ChatCompletionMessageParam

            if role == "assistant":
                shape = {"role": role, "tool_calls": [shape]}
            elif target == "mistral":  # Mistral adds an optional name to Chat's tool message
                shape = {key: value for key, value in shape.items() if key != "name"}
            return _typed_dict(ChatCompletionMessageParam, shape)
        case "openai-responses":
            from openai.types.responses import ResponseInputItemParam

            return _typed_dict(ResponseInputItemParam, shape)
        case "anthropic":
            from anthropic.types import ToolResultBlockParam, ToolUseBlockParam

            return _typed_dict(ToolResultBlockParam if role == "user" else ToolUseBlockParam, shape)
        case "gemini":
            return _gemini_request({"contents": [{"role": "user", "parts": [shape]}]})
        case "bedrock-converse":
            return request_complaints(target, {"messages": [{"role": role, "content": [shape]}]})
        case "mcp":
            from mcp.types import CallToolRequestParams
            from mcp_types._v2026_07_28 import (
                CallToolResult,
            )  # unlike mcp.types, it fills in no defaults

            return _model(CallToolResult if role == "user" else CallToolRequestParams, shape)
    raise ValueError(f"no SDK types for {target}")


def _request_type(target, count, stream):
    if target == "anthropic":
        from anthropic.types import MessageCountTokensParams as Count
        from anthropic.types import message_create_params as module

        prefix = "Message"
    elif target == "openai-responses":
        from openai.types.responses import response_create_params as module
        from openai.types.responses.input_token_count_params import InputTokenCountParams as Count

        prefix = "Response"
    else:
        from openai.types.chat import completion_create_params as module

        assert not count, f"{target} cannot count tokens"
        prefix = "Completion"
    kind = "Streaming" if stream else "NonStreaming"
    return Count if count else getattr(module, f"{prefix}CreateParams{kind}")


# Adapters must outlive the lazy iterators that they return, or pydantic-core panics.
_adapter = cache(pydantic.TypeAdapter)


def _typed_dict(kind, value):
    try:
        seen = _drain(_adapter(kind).validate_python(value, strict=True, extra="forbid"))
    except pydantic.ValidationError as error:
        return _errors(error)
    return [] if seen == value else ["the types read the value as something else"]


def _drain(value):
    """Fields typed as iterables are validated only when they are read."""
    if isinstance(value, dict):
        return {key: _drain(item) for key, item in value.items()}
    if isinstance(value, list | Iterator):
        return [_drain(item) for item in value]
    return value


def _errors(error):
    return [f"{'/'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]


def _model(kind, value):
    try:
        kind.model_validate_json(json.dumps(value))
    except pydantic.ValidationError as error:
        return _errors(error)
    return []


def _gemini_request(body):
    """The SDK has no type for a whole body, so each field is checked with its own."""
    from google.genai import types

    lists = {"contents": types.Content, "tools": types.Tool, "safety_settings": types.SafetySetting}
    objects = {
        "system_instruction": types.Content,
        "tool_config": types.ToolConfig,
        "generation_config": types.GenerationConfig,
    }
    complaints = [] if "contents" in body else ["contents: missing"]
    for key, value in body.items():
        name = to_snake(key)
        if name in lists and isinstance(value, list):
            complaints += [each for item in value for each in _model(lists[name], item)]
        elif name in objects:
            complaints += _model(objects[name], value)
        elif key not in _GEMINI_SETTINGS:
            complaints.append(f"{key}: not a field of a request, or not a list")
    return complaints


@cache
def _bedrock_service():
    import botocore.session

    return botocore.session.get_session().get_service_model("bedrock-runtime")


def _bedrock(body, operation):
    from botocore.validate import ParamValidator

    shape = _bedrock_service().operation_model(operation).input_shape
    report = ParamValidator().validate(body, shape)
    if report.has_errors():
        return report.generate_report().splitlines()
    return list(_bedrock_constraints(body, shape, ""))


def _bedrock_constraints(value, shape, path):
    """What botocore's model states and its validator skips."""
    rules = shape.metadata
    if shape.type_name == "structure" and not shape.is_document_type:
        for key, item in value.items():
            yield from _bedrock_constraints(item, shape.members[key], f"{path}/{key}")
    elif shape.type_name == "structure":
        if path.endswith(("/toolUse/input", "/json")) and not isinstance(value, dict):
            yield f"{path}: not an object"
    elif shape.type_name == "list":
        for item in value:
            yield from _bedrock_constraints(item, shape.member, path)
    elif shape.type_name == "string":
        fits = len(value) <= rules.get("max", len(value)) and value in rules.get("enum", [value])
        if not (fits and re.fullmatch(rules.get("pattern", r"[\s\S]*"), value)):
            yield f"{path}: breaks {rules}"
    elif shape.type_name in ("float", "integer") and value > rules.get("max", value):
        yield f"{path}: above {rules['max']}"
