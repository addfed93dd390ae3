import json
from decimal import Decimal

import pytest

import toolwire
from tests.support import provider_replies as replies
from tests.support.sdk_types import check_result
from toolwire_codecs.targets import TARGETS

SETTINGS = toolwire.Settings(targets=TARGETS)


def call_from(whole, arguments="{}", settings=SETTINGS):
    body = whole(replies.Reply([("files.read", arguments)], id="a:b" * 20))
    return next(iter(toolwire.parse(body, settings=settings)))


@pytest.mark.parametrize("output", ["text", "", {"$ref": 1}, None, [Decimal("1.5")], OSError("no")])
def test_the_sdks_take_every_result(output):
    results = toolwire.tool_results(call_from(replies.chat_whole), output)
    assert tuple(results) == TARGETS
    for target, shape in results.items():
        check_result(target, json.loads(json.dumps(shape)))
    assert results["anthropic"]["content"].strip()
    assert results["mcp"]["isError"] == isinstance(output, OSError)


@pytest.mark.parametrize("whole", [replies.anthropic_whole, replies.gemini_whole])
def test_a_result_pairs_with_its_call_as_a_retry_does(whole):
    call = call_from(whole, '{"a":1,"a":2}')
    assert toolwire.tool_results(call, call.error.message, is_error=True) == call.retry


def test_gemini_is_sent_no_id_that_it_did_not_give():
    call = call_from(replies.gemini_whole, settings=toolwire.Settings(targets=("mcp",)))
    assert "id" not in toolwire.tool_results(call, "x")["gemini"]["functionResponse"]


def test_an_mcp_result_passes_through_and_gives_its_text():
    from mcp.types import CallToolResult, ImageContent, TextContent

    content = [TextContent(text="denied"), ImageContent(data="AA==", mime_type="image/png")]
    output = CallToolResult(content=content, is_error=True)
    results = toolwire.tool_results(call_from(replies.chat_whole), output)
    assert results["anthropic"]["content"] == "denied\n(image content left out)"
    assert results["anthropic"]["is_error"] is True
    assert CallToolResult.model_validate(results["mcp"]) == output


def test_output_that_is_not_json_is_refused():
    with pytest.raises(TypeError, match="cannot be sent"):
        toolwire.tool_results(call_from(replies.chat_whole), {"x": float("nan")})
