"""Each provider gets back the reply that it sent, for the recordings in TOOLWIRE_TEST_RECORDED.

The reply is what the provider's SDK accumulates. Gemini's and Bedrock's SDKs have no accumulator,
and OpenAI's knows no other server's fields, so those pieces are joined here.
"""

import json
import os
from itertools import groupby
from pathlib import Path

import pytest

import toolwire
from tests.support.command_line import toolwire as run
from toolwire.history import Text, Transcript, Turn, append_response, project

RECORDED = Path(os.environ["TOOLWIRE_TEST_RECORDED"])
FILES = {
    f"{path.parent.parent.name}/{path.parent.name}": path
    for path in sorted(RECORDED.glob("*/*/*"))
    if path.stem in ("stream", "response")
}
QUESTION = Transcript(turns=(Turn("user", (Text("Go."),)),))


def of(dialect):
    return pytest.mark.parametrize("name", [name for name in FILES if name.startswith(dialect)])


def events_of(name):
    text = FILES[name].read_text(encoding="utf-8")
    if FILES[name].stem == "response":
        return [json.loads(text)]
    lines = (line.removeprefix("data:").strip() for line in text.split("\n"))
    return [json.loads(line) for line in lines if line.startswith("{")]


def sent_back(name, before=QUESTION):
    """The next request, and the envelopes of the calls."""
    declared = FILES[name].with_name("tools.json")
    tools = declared.read_bytes() if declared.exists() else None
    envelopes = list(toolwire.parse(FILES[name].read_bytes(), tools=tools, turns=True))
    *calls, end = envelopes
    transcript = append_response(before, envelopes, {call.id: "Done." for call in calls})
    assert bool(transcript.diagnostics) == (end.finish != "complete")
    return json.loads(project(transcript, end.dialect, end.model or "m").encode()), calls


def plain(value):
    """Without the members that say nothing."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items() if each not in (None, [])}
    return list(map(plain, value)) if isinstance(value, list) else value


def without(value, *keys):
    return {key: each for key, each in value.items() if key not in keys}


def parsed(text):
    return json.loads(text or "{}") or {}


@of("anthropic")
def test_anthropic(name):
    from anthropic.lib.streaming._beta_messages import accumulate_event
    from httpx import Headers

    message, *rest = events = events_of(name)
    if rest:
        snapshot, buffers = None, {}
        for event in events:
            if event["type"] != "ping":
                snapshot = accumulate_event(
                    event=event,
                    current_snapshot=snapshot,
                    json_bufs=buffers,
                    request_headers=Headers(),
                )
        message = snapshot.to_dict(mode="json", warnings=False)
    before = QUESTION
    if call_id := message["content"][0].get("tool_use_id"):  # it answers the response before
        use = {"type": "server_tool_use", "id": call_id, "name": "search", "input": {}}
        earlier = {"type": "message", "content": [use], "stop_reason": "end_turn"}
        before = append_response(before, toolwire.parse(earlier, turns=True))
    body, _ = sent_back(name, before)
    replies = [each for each in body["messages"] if each["role"] == "assistant"]
    blocks = [block for each in replies for block in each["content"]]
    assert plain(blocks[bool(call_id) :]) == plain(message["content"])
    usage = list(toolwire.parse(events))[-1].usage
    given = (count for key, count in message["usage"].items() if key.endswith("input_tokens"))
    assert usage == toolwire.Usage(sum(filter(None, given)), message["usage"]["output_tokens"])


@of("openai-responses")
def test_responses(name):
    # The SDK's `get_final_response` gives the last event's response as it is.
    last = events_of(name)[-1]
    body, calls = sent_back(name)
    items = [item for item in body["input"][1:] if not item["type"].endswith("call_output")]

    def essence(item):
        if item["type"] == "message":
            return item | {"content": [without(part, "logprobs") for part in item["content"]]}
        if item["type"] == "function_call":
            whole = all(call.status == "ok" for call in calls)
            item = item | {"arguments": parsed(item["arguments"]) if whole else None}
        return without(item, "status") if "call_id" in item else item

    expected = last.get("response", last)["output"]
    assert plain(list(map(essence, items))) == plain(list(map(essence, expected)))


def chat_text(content, kind):
    if not isinstance(content, list):
        return content or "" if kind == "text" else ""
    return "".join(chat_text(part[kind], "text") for part in content if part["type"] == kind)


def chat_essence(messages):
    details = [each for message in messages for each in message.get("reasoning_details") or ()]
    return {
        **{kind: "".join(chat_text(m.get("content"), kind) for m in messages) for kind in KINDS},
        **{field: "".join(m.get(field) or "" for m in messages) for field in REASONING_FIELDS},
        "detail text": "".join(each.get("text") or "" for each in details),
        "encrypted": [each for each in details if "data" in each],
        "signature": [m["extra_content"] for m in messages if "extra_content" in m],
    }


KINDS = ("text", "thinking")
REASONING_FIELDS = ("reasoning", "reasoning_content")


@of("openai-chat")
def test_chat(name):
    choices = [choice for event in events_of(name) for choice in event.get("choices") or ()]
    body, calls = sent_back(name)
    replies = [message for message in body["messages"] if message["role"] == "assistant"]
    pieces = [choice.get("delta") or choice.get("message") or {} for choice in choices]
    assert len(replies) <= 1
    assert chat_essence(replies) == chat_essence(pieces)
    expected = json.loads(FILES[name].with_name("case.json").read_bytes())["expect"]
    entries = [entry for reply in replies for entry in reply.get("tool_calls", ())]
    assert len(entries) == len(calls) == len(expected)
    for entry, call in zip(entries, expected, strict=True):
        if call["status"] == "ok":
            function = entry["function"]
            assert (function["name"], parsed(function["arguments"])) == (
                call["name"],
                call["arguments"],
            )


@of("openai-chat/openai-")
def test_chat_as_the_sdk_accumulates_it(name):
    from openai.lib.streaming.chat import ChatCompletionStreamState
    from openai.types.chat import ChatCompletionChunk

    completion, *rest = events = events_of(name)
    if rest:
        state = ChatCompletionStreamState()
        for event in events:
            state.handle_chunk(ChatCompletionChunk.construct(**event))
        completion = state.current_completion_snapshot.to_dict(warnings=False)
    (choice,) = completion["choices"]
    reply = sent_back(name)[0]["messages"][1]

    def essence(message):
        entries = message.get("tool_calls") or ()
        is_cut = choice["finish_reason"] == "length"
        calls = [(e["id"], is_cut or parsed(e["function"]["arguments"])) for e in entries]
        return message.get("content") or "", calls

    assert essence(reply) == essence(choice["message"])


def gemini_essence(parts):
    """Each run of text as one, with its signatures; then each other part."""
    parts = [part for part in parts if part != {"text": ""}]
    parts = [part for part in parts if part.get("functionCall", {"name": "-"}).get("name")]
    for (is_text, thought), run_ in groupby(parts, lambda p: ("text" in p, p.get("thought"))):
        group = list(run_)
        if is_text:
            signatures = [part["thoughtSignature"] for part in group if "thoughtSignature" in part]
            yield thought, "".join(part["text"] for part in group), signatures
        for part in () if is_text else group:
            call = part.get("functionCall")
            yield part | {"functionCall": call["name"]} if call else part


@of("gemini")
def test_gemini(name):
    candidates = [each for event in events_of(name) for each in event.get("candidates", ())]
    parts = [part for each in candidates for part in each.get("content", {}).get("parts", ())]
    body, calls = sent_back(name)
    returned = body["contents"][1]["parts"]
    assert list(gemini_essence(returned)) == list(gemini_essence(parts))
    arguments = [part["functionCall"]["args"] for part in returned if "functionCall" in part]
    assert len(arguments) == len(calls)
    assert all(
        c.status != "ok" or c.call.arguments == a for c, a in zip(calls, arguments, strict=True)
    )


def bedrock_blocks(events):
    blocks = {}
    for event in events:
        ((kind, body),) = event.items()
        if kind not in ("contentBlockStart", "contentBlockDelta"):
            continue
        block = blocks.setdefault(body["contentBlockIndex"], body.get("start", {}))
        for key, piece in body.get("delta", {}).items():
            if key == "text":
                block[key] = block.get(key, "") + piece
            elif key == "toolUse":
                block[key]["input"] = block[key].get("input", "") + piece["input"]
            elif key == "toolResult":
                block[key].setdefault("content", []).extend(piece)
            else:
                block.setdefault(f"{key}s", []).append(piece)
    for block in blocks.values():
        if use := block.get("toolUse"):
            use["input"] = parsed(use.get("input"))
        if citations := block.get("citations"):
            content = [{"text": block.get("text", "")}]
            yield {"citationsContent": {"content": content, "citations": citations}}
        elif block != {"text": ""}:
            yield block


@of("bedrock-converse")
def test_bedrock(name):
    whole, *rest = events = events_of(name)
    expected = list(bedrock_blocks(events)) if rest else whole["output"]["message"]["content"]
    returned = sent_back(name)[0]["messages"][1]["content"]
    for block in expected:
        if block.get("toolUse", {}).get("type") == "tool_use":
            del block["toolUse"]["type"]  # it goes without saying
    assert returned == expected


@of("")
def test_replay_gives_the_turns_and_usage_that_the_library_gives(name):
    end = json.loads(
        toolwire.to_json(list(toolwire.parse(FILES[name].read_bytes(), turns=True))[-1])
    )
    replayed = run("replay", "--turns", FILES[name]).envelopes[-1]
    assert json.loads(toolwire.to_json(replayed["turns"])) == end["turns"]
    assert replayed.get("usage") == end.get("usage")
    text = FILES[name].read_text(encoding="utf-8")
    counts = ('"output_tokens"', '"completion_tokens"', "outputTokens", "TokenCount", "eval_count")
    assert "usage" in end or not any(count in text for count in counts)
