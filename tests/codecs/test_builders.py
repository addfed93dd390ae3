"""The streams that the other tests call well-formed are so to the providers' SDKs."""

import json
from functools import cache, partial

import pydantic
import pytest

from tests.support.engine import DONE, dumps, replay
from tests.support.streams import DIALECTS, Call, streamed, whole

CALLS = [Call("pay", '{"amount": 10, "to": ["a", null]}'), Call("ping", "{}", "call_2")]


def bedrock(shape, value):
    from botocore.validate import ParamValidator

    if ParamValidator().validate(value, shape).has_errors():
        raise ValueError("botocore refuses the event")


def known(kind):
    """google-genai wraps what it cannot read, where the other SDKs raise."""

    def read(value):
        model = pydantic.TypeAdapter(kind).validate_python(value)
        if "is_unknown" in repr(model):
            raise ValueError("google-genai does not know the event")
        return model

    return read


@cache
def sdk_readers(dialect):
    """What reads an event, and what reads a whole response."""
    match dialect:
        case "openai-chat":
            from openai.types.chat import ChatCompletion as Whole
            from openai.types.chat import ChatCompletionChunk as Event
        case "openai-responses":
            from openai.types.responses import Response as Whole
            from openai.types.responses import ResponseStreamEvent as Event
        case "anthropic":
            from anthropic.types import Message as Whole
            from anthropic.types import RawMessageStreamEvent as Event
        case "gemini":
            from google.genai.types import GenerateContentResponse as Event
            from google.genai.types import GenerateContentResponse as Whole
        case "mcp":
            from mcp.types import CallToolRequest as Event
            from mcp.types import CallToolRequest as Whole
        case "ollama-native":
            from ollama import ChatResponse as Event
            from ollama import ChatResponse as Whole
        case "cohere-v2":
            from cohere import V2ChatResponse as Whole
            from cohere import V2ChatStreamResponse as Event
        case "gemini-interactions":
            from google.genai.interactions import Interaction as Whole
            from google.genai.interactions import InteractionSSEEvent as Event

            return known(Event), known(Whole)
        case "bedrock-converse":
            import botocore.session

            model = botocore.session.get_session().get_service_model("bedrock-runtime")
            event = model.operation_model("ConverseStream").output_shape.members["stream"]
            response = model.operation_model("Converse").output_shape
            return partial(bedrock, event), partial(bedrock, response)
    return pydantic.TypeAdapter(Event).validate_python, pydantic.TypeAdapter(Whole).validate_python


def read_by_sdk(dialect):
    calls = CALLS[:1] if dialect == "mcp" else CALLS
    forms = (streamed(dialect, calls), whole(dialect, calls))
    for read, events in zip(sdk_readers(dialect), forms, strict=True):
        yield events, [read(json.loads(dumps(event))) for event in events if event != DONE]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_sdk_takes_every_event_and_can_refuse_one(dialect):
    assert all(parsed for _, parsed in read_by_sdk(dialect))
    for read in sdk_readers(dialect):
        with pytest.raises(ValueError):
            read({"type": "nonsense"})


@pytest.mark.parametrize("dialect", [d for d in DIALECTS if d not in ("mcp", "bedrock-converse")])
def test_sdk_dumps_with_null_fields_and_snake_case_give_the_same_calls(dialect):
    for events, parsed in read_by_sdk(dialect):
        run = replay([model.model_dump(mode="json") for model in parsed])
        assert run.runnable == replay(events).runnable
        assert (run.verdicts, run.end["finish"], run.notes) == (["ok", "ok"], "complete", set())
