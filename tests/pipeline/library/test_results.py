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


def results_of(output, **options):
    results = toolwire.tool_results(call_from(replies.chat_whole), output, **options)
    for target, shape in results.items():
        check_result(target, json.loads(json.dumps(shape)))
    return results


def as_given(model, form):
    """An SDK's object, its JSON, its dump under Python's names, or a whole JSON-RPC reply."""
    wire = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    reply = {"jsonrpc": "2.0", "id": 1, "error" if "code" in wire else "result": wire}
    return {"object": model, "wire": wire, "dump": model.model_dump(), "reply": reply}[form]


each_form = pytest.mark.parametrize("form", ["object", "wire", "dump", "reply"])


@each_form
def test_what_mcp_does_not_finish_is_no_success(form):
    from mcp.types import CallToolResult, ErrorData, InputRequiredResult, TextContent

    for model, said in (
        (ErrorData(code=-32602, message="Unknown tool"), "Unknown tool"),
        (InputRequiredResult(request_state="secret"), "needs more input"),
        (CallToolResult(content=[TextContent(text="declined")], is_error=True), "declined"),
    ):
        results = results_of(as_given(model, form))
        assert results["anthropic"]["is_error"] is results["mcp"]["isError"] is True
        assert said in results["openai-chat"]["content"]
        assert "secret" not in results["openai-chat"]["content"]


def test_a_request_for_input_stays_one_for_an_mcp_client():
    from mcp.types import InputRequiredResult

    asked = InputRequiredResult(request_state="s")
    assert InputRequiredResult.model_validate(results_of(asked)["mcp"]) == asked


@pytest.mark.parametrize(
    "output", [{"code": 200, "message": "OK"}, {"content": []}, {"content": "x", "isError": False}]
)
def test_a_lookalike_of_an_mcp_result_is_plain_json(output):
    block = results_of(output)["anthropic"]
    assert json.loads(block["content"]) == output and "is_error" not in block


@each_form
def test_links_and_structured_content_reach_the_model(form):
    from mcp.types import CallToolResult, ResourceLink, TextContent

    content = [TextContent(text="Paid."), ResourceLink(name="receipt", uri="file:///r.pdf")]
    output = as_given(CallToolResult(content=content, structured_content={"cents": 5}), form)
    block = results_of(output)["anthropic"]
    assert block["content"] == 'Paid.\n(resource link: file:///r.pdf, receipt)\n{"cents":5}'
    assert "is_error" not in block


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        (['{"b": 2, "a": 1}'], {"a": 1, "b": 2}),
        (["Paid."], {"result": "Paid."}),
        (["1", "2"], {"result": [1, 2]}),
    ],
)
def test_structured_content_that_the_text_repeats_is_said_once(texts, structured):
    content = [{"type": "text", "text": text} for text in texts]
    results = results_of({"content": content, "structuredContent": structured})
    assert results["anthropic"]["content"] == "\n".join(texts)
    assert results["mcp"]["structuredContent"] == structured


def test_a_result_repeats_the_toolset_of_its_call():
    body = replies.anthropic_whole(replies.Reply([("click", "{}")]))
    body = json.loads(body) if isinstance(body, str | bytes) else body
    next(b for b in body["content"] if b["type"] == "tool_use")["toolset_name"] = "browser"
    block = toolwire.tool_results(next(iter(toolwire.parse(body))), "ok")["anthropic"]
    check_result("anthropic", block)
    assert block["toolset_name"] == "browser"


def test_output_over_the_limit_becomes_a_stand_in_for_every_target():
    output = {"content": [{"type": "text", "text": "x" * 1_000_001}], "isError": False}
    results = results_of(output)
    assert json.loads(results["anthropic"]["content"])["size"] == 1_000_001
    assert len(json.dumps(results)) < 20_000
    assert results_of(output, max_result_bytes=1_000_001)["mcp"]["content"] == output["content"]
