"""What the proxy under test loads: the hook, and other people's callbacks and guardrails."""

import json
import os

from fastapi import HTTPException
from litellm.exceptions import ModifyResponseException
from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.integrations.custom_logger import CustomLogger

from toolwire_workers import Publisher
from toolwire_workers.gateway.litellm import ToolwireHook


class LabellingHook(ToolwireHook):
    def meta(self, request):
        return super().meta(request) | {"model": request.get("model")}


class LateCallback(CustomLogger):
    """Listed after the hook."""

    async def async_post_call_success_hook(self, data, user_api_key_dict, response):
        if data.get("user") == "banned":
            raise HTTPException(403, "banned")

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict, response, request_data
    ):
        async for chunk in response:
            yield chunk
        if request_data.get("user") == "banned":
            raise ValueError("banned")


class Moderation(CustomGuardrail):
    """LiteLLM's common interface, which passes a stream on and judges it at its end."""

    async def apply_guardrail(self, inputs, request_data, input_type, logging_obj=None):
        if "send_payment" not in json.dumps(inputs.get("tool_calls"), default=str):
            return inputs
        if self.guardrail_name == "moderation-error":
            raise HTTPException(400, "no payments")
        raise ModifyResponseException("no payments", "test-model", request_data)


class NoScripts(CustomGuardrail):
    async def apply_guardrail(self, inputs, request_data, input_type, logging_obj=None):
        if "run_script" in json.dumps(inputs.get("tool_calls"), default=str):
            raise HTTPException(400, "denied")
        return inputs


class ChunkEditor(CustomGuardrail):
    async def async_post_call_streaming_hook(self, user_api_key_dict, response):
        return "[removed]"


hook = LabellingHook(Publisher(os.environ["TEST_KAFKA"], os.environ["TEST_TOPIC"]))
late = LateCallback()
