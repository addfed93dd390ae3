"""The one table of finish reasons, held to the enums of the providers' SDKs."""

from typing import get_args

import botocore.session
import pytest
from anthropic.types import StopReason
from anthropic.types.beta import BetaStopReason
from cohere.types import ChatFinishReason
from google.genai import types as gemini
from google.genai._gaos.types.interactions.interaction import InteractionStatus
from openai.types.chat import chat_completion, chat_completion_chunk
from openai.types.realtime import RealtimeResponseStatus
from openai.types.responses import ResponseStatus
from openai.types.responses.response import IncompleteDetails

from toolwire_codecs.finish_reasons import OUTCOMES, Outcome, outcome_of, plain_reason

NOT_AN_END = {"in_progress", "queued", "blocked_reason_unspecified"}


def literals(annotation):
    if isinstance(annotation, str):
        return [annotation]
    return [word for part in get_args(annotation) for word in literals(part)]


def field(model, name):
    return literals(model.model_fields[name].annotation)


BEDROCK = botocore.session.Session().get_service_model("bedrock-runtime")
ENUMS = {
    "anthropic": literals(StopReason),
    "anthropic beta": literals(BetaStopReason),
    "bedrock": BEDROCK.shape_for("StopReason").enum,
    "cohere": literals(ChatFinishReason),
    "gemini": [reason.value for reason in gemini.FinishReason],
    "gemini prompt": [reason.value for reason in gemini.BlockedReason],
    "gemini interactions": literals(InteractionStatus),
    "chat": field(chat_completion.Choice, "finish_reason"),
    "chat chunk": field(chat_completion_chunk.Choice, "finish_reason"),
    "responses": literals(ResponseStatus),
    "responses incomplete": field(IncompleteDetails, "reason"),
    "realtime": field(RealtimeResponseStatus, "type") + field(RealtimeResponseStatus, "reason"),
}


@pytest.mark.parametrize("sdk", ENUMS)
def test_every_reason_of_an_sdk_is_in_the_table(sdk):
    reasons = {plain_reason(reason) for reason in ENUMS[sdk]} - {""} - NOT_AN_END
    assert reasons
    assert reasons - OUTCOMES.keys() == set()


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [
        (1, Outcome.CLEAN),
        ("2", Outcome.LENGTH),
        (3, Outcome.FILTERED),
        (10, Outcome.ERROR),
        ("FinishReason.SAFETY", Outcome.FILTERED),
        ("FINISH_REASON_STOP", Outcome.CLEAN),
        ("tool-calls", Outcome.CLEAN),
        ("output_moderated", Outcome.FILTERED),
        ("upstream_error", Outcome.ERROR),
        ("max_steps", Outcome.LENGTH),
        ("weather", Outcome.UNKNOWN),
    ],
)
def test_a_reason_is_read_in_any_spelling(reason, outcome):
    assert outcome_of(plain_reason(reason)) is outcome
