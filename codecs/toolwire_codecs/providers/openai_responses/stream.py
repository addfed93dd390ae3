"""OpenAI Responses.

A call is told up to four times: in deltas, in a `.done` event, as a finished item and in the final
response. Proxies leave some of these out and rotate item ids, so each telling is matched to its
call with care, and the copies are compared when the stream ends.
"""

from collections.abc import Mapping
from typing import Any, Literal
from zlib import crc32

import msgspec
from msgspec import Raw, Struct, field

from toolwire_codecs.calls import Draft, truncated
from toolwire_codecs.dialect import (
    ABSENT,
    ENTRY_BYTES,
    ArgumentFields,
    Dialect,
    Outline,
    Reader,
    Sink,
    argument_text,
    describe_error,
    holds_something,
    is_object,
    outline_of,
    value_text,
)
from toolwire_codecs.finish_reasons import Outcome, outcome_of, plain_reason
from toolwire_codecs.json.raw import decode_tolerantly
from toolwire_codecs.providers.openai_responses.reply import TEXT_DELTAS, Reply, ReplyEvent

_CALLS = ("function_call", "custom_tool_call")
_PROVIDER_RUN = frozenset(
    f"{tool}_call"
    for tool in (
        *("web_search", "file_search", "code_interpreter", "image_generation", "mcp", "clock"),
        *("x_search", "code_execution", "view_image", "view_x_video"),
    )
)


# xAI runs these itself, though it tells them as calls to free-text tools.
_X_SEARCHES = ("x_keyword_search", "x_semantic_search", "x_user_search", "x_thread_fetch")


class _Item(ArgumentFields):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    status: Any = None
    namespace: str | None = None
    caller: Raw = ABSENT
    is_async: Raw = field(default=ABSENT, name="async")
    execution: Any = None
    environment: Any = None
    content: Raw = ABSENT

    @property
    def tool(self) -> str | None:
        return self.name if self.type in _CALLS else self.type

    @property
    def is_for_client(self) -> bool:
        if self.type in _CALLS or self.type == "mcp_approval_request":
            return True
        if (
            self.type in _PROVIDER_RUN
            or self.type.endswith("_output")
            or self.execution == "server"
        ):
            return False
        if isinstance(self.environment, dict) and "container" in str(self.environment.get("type")):
            return False
        return self.type.endswith(("_call", "_request")) or bool(self.call_id and self.name)

    @property
    def is_refusal(self) -> bool:
        if self.type != "message" or not bytes(self.content).startswith(b"["):
            return False
        return any(part.type == "refusal" for part in decode_tolerantly(_PARTS, self.content))


class _Part(Struct, gc=False):
    type: str = ""


_ITEM = msgspec.json.Decoder(_Item)
_PARTS = msgspec.json.Decoder(list[_Part])


def _decode_item(body: Raw) -> _Item:
    try:
        return decode_tolerantly(_ITEM, body)
    except msgspec.ValidationError:
        # A new kind of item may use a known field in its own way.
        if (kind := outline_of(body).type) in _CALLS:
            raise
        return _Item(type=kind)


def _apply_item(draft: Draft, item: _Item, body: Raw, *, done: bool) -> None:
    draft.id = draft.id or item.call_id or ""
    if item.type not in _CALLS:
        draft.name = item.type
        draft.refuse_kind(item.type)
        if done and draft.arguments.blank:
            draft.arguments.feed(value_text(body))
        return
    if draft.name and item.name and draft.name != item.name:
        draft.doubt("the provider gave it two names")
    draft.name = draft.name or item.name or ""
    draft.arguments.free_text = item.type == "custom_tool_call"
    text = argument_text(item.input if draft.arguments.free_text else item.arguments)
    item.note_misnamed(draft, "input" if draft.arguments.free_text else "arguments")
    if done or draft.arguments.blank:
        draft.restate(text)
    if done and item.status == "incomplete":
        draft.fault = draft.fault or truncated("the provider marked it incomplete")
    elif done and item.status in ("failed", "cancelled"):
        draft.void = f"the provider marked it {item.status}"
    draft.parsed_whole = is_object(item.arguments)
    draft.vouched |= done and item.status == "completed"
    if item.namespace:
        draft.namespace = item.namespace
        draft.keep("namespace", Raw(msgspec.json.encode(item.namespace)))
    draft.keep("caller", item.caller)
    draft.keep("async", item.is_async)


_FREE_TEXT_DELTA = "response.custom_tool_call_input.delta"
_DELTAS = frozenset(("response.function_call_arguments.delta", _FREE_TEXT_DELTA))
_FREE_TEXT_DONE = "response.custom_tool_call_input.done"
_DONES = frozenset(("response.function_call_arguments.done", _FREE_TEXT_DONE))
_ITEMS = frozenset(("response.output_item.added", "response.output_item.done"))
_STEPS = _DELTAS | _DONES | _ITEMS | {"response.created"}
_TERMINALS = frozenset(
    f"response.{end}" for end in ("completed", "done", "incomplete", "failed", "cancelled")
)
_CLIENT_MISTAKES = ("response_cancel_", "conversation_already_", "input_audio_buffer_", "item_")
_REMEMBERED_NUMBERS = 512


class _Event(ReplyEvent, gc=False):
    item_id: str | None = None
    delta: Any = None
    arguments: Raw = ABSENT
    input: Raw = ABSENT
    item: Raw = ABSENT
    response: Raw = ABSENT
    object: str | None = None


class _Delta(_Event, kw_only=True):
    type: Literal["response.function_call_arguments.delta", "response.output_text.delta"]
    delta: str


class _Details(Struct, gc=False):
    reason: str | None = None


class _Response(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    output: list[Raw] | None = None
    usage: Raw = ABSENT
    error: Raw = ABSENT
    incomplete_details: _Details | None = None
    status_details: _Details | None = None  # Realtime's name for them


_EVENT = msgspec.json.Decoder(_Event)
_RESPONSE = msgspec.json.Decoder(_Response)


class ResponsesReader(Reader):
    delta_decoder = msgspec.json.Decoder(_Delta)

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._choice = sink.choice(0)
        self._reply = Reply(self._choice)
        self._drafts: list[Draft] = []
        self._by_index: dict[int | None, Draft] = {}
        self._by_item: dict[str | None, Draft | None] = {}  # None: several calls have this id
        self._finished: set[Draft] = set()
        self._numbers: dict[int, int] | None = {}
        self._has_stray_text = False

    @property
    def buffered_bytes(self) -> int:
        return ENTRY_BYTES * len(self._numbers or ())

    def read_delta(self, event: _Delta) -> bool:
        if event.type not in _DELTAS:
            if self.sink.wants_text:
                self._reply.add(event, event.delta)
            return True
        draft = self._by_item.get(event.item_id)
        if draft in self._finished:
            return False
        if draft and not self._is_repeat(event.sequence_number, (event.output_index, event.delta)):
            draft.arguments.feed(event.delta)
        return draft is not None

    @staticmethod
    def glance(event: _Delta) -> tuple[None, str | None]:
        return None, event.delta if event.type in _DELTAS else None

    def read(self, event: bytes | Raw) -> bool:
        try:
            head = decode_tolerantly(_EVENT, event)
        except msgspec.ValidationError:
            # A new kind of event may use a known field in its own way.
            if (kind := outline_of(event).type) in _STEPS | _TERMINALS or not kind:
                raise
            head = _Event(kind)
        kind = head.type or ""
        if kind in TEXT_DELTAS and self.sink.wants_text and isinstance(head.delta, str):
            self._reply.add(head, head.delta)
        if kind in _STEPS:
            self._read_step(head, event)
        elif kind in _TERMINALS:
            self._read_final(self._identify(head.response or b"{}", opens=False), kind[9:])
        elif kind.startswith("response.refusal."):
            self.sink.fail(Outcome.FILTERED, "refusal")
        elif not kind and head.object == "response":
            self._read_final(self._identify(event, opens=True), "")
        else:
            return _is_own_kind(kind) or (kind == "error" and _answers_client(outline_of(event)))
        return True

    def _read_step(self, head: _Event, event: bytes | Raw) -> None:
        if head.type in _DELTAS:
            if not isinstance(head.delta, str | None):
                raise msgspec.DecodeError("a `delta` of arguments must be a string")
            # Deltas are padded at random, so their bytes may differ when they are sent again.
            if not self._is_repeat(head.sequence_number, (head.output_index, head.delta)):
                self._add_text(self._streaming_call(head), head.delta or "")
        elif self._is_repeat(head.sequence_number, crc32(event)):
            return
        elif head.type in _DONES:
            self._streaming_call(head).restate(argument_text(head.arguments or head.input))
        elif head.type not in _ITEMS:
            self._identify(head.response or b"{}", opens=True)
        elif holds_something(head.item):
            self._read_item(head.item, head.output_index, done=head.type.endswith("done"))

    def _add_text(self, draft: Draft, text: str) -> None:
        if text.strip() and draft in self._finished:
            self._has_stray_text = True
            draft.doubt("more arguments came after its item was done")
        draft.arguments.feed(text)

    def close(self) -> None:
        """Text with no owner may be a piece of any call that the provider never told whole."""
        if self._has_stray_text or any(not (d.name or d.arguments.blank) for d in self._drafts):
            for draft in self._drafts:
                if draft.name and (draft not in self._finished or draft.arguments.blank):
                    draft.doubt("arguments with no owner may be its own")

    def _is_repeat(self, number: int | None, content: object) -> bool:
        numbers, hashed = self._numbers, hash(content)
        if numbers is None or number is None:
            return False
        if number in numbers:
            if numbers[number] != hashed:
                self._numbers = None  # this server's numbers mean nothing
            return numbers[number] == hashed
        numbers[number] = hashed
        if len(numbers) > 2 * _REMEMBERED_NUMBERS:
            self._numbers = dict(list(numbers.items())[_REMEMBERED_NUMBERS:])
        return False

    def _identify(self, body: bytes | Raw, *, opens: bool) -> _Response:
        response = decode_tolerantly(_RESPONSE, body)
        self.sink.identify(response.model, response.id, opens=opens)
        self.sink.count(response.usage)
        return response

    def _open(self, index: int | None, item_id: str | None) -> Draft:
        draft = self._by_index[index] = self._choice.open_call("", "")
        self._drafts.append(draft)
        if item_id:
            draft.held_bytes = len(item_id)
            self._by_item[item_id] = None if item_id in self._by_item else draft
        return draft

    def _streaming_call(self, head: _Event) -> Draft:
        draft = self._by_item.get(head.item_id) or self._by_index.get(head.output_index)
        if draft is None:
            draft = self._open(head.output_index, head.item_id)
            draft.arguments.free_text = head.type in (_FREE_TEXT_DELTA, _FREE_TEXT_DONE)
        return draft

    def _read_item(self, body: Raw, index: int | None, *, done: bool) -> None:
        item = _decode_item(body)
        if not self._is_for_client(item):
            if self.sink.wants_text:
                self._reply.read_item(body, index, done=done)
            return
        draft = self._by_item.get(item.id) or self._by_index.get(index)
        if draft and draft.id and item.call_id and draft.id != item.call_id:
            # A finished item under a new call id is still the call that was streaming here.
            rotated = done and draft not in self._finished and draft.name == item.tool
            if rotated and item.name != item.tool:
                draft.phantoms = 1
            draft = self._with_call_id(item) or (draft if rotated else None)
        elif draft is None and done:
            draft = self._with_call_id(item)
        elif draft in self._finished and not done and not item.call_id:
            draft = None
        self._apply(draft or self._open(index, item.id), item, body, done=done)

    def _with_call_id(self, item: _Item) -> Draft | None:
        drafts = self.charged(self._drafts)
        matches = [draft for draft in drafts if item.call_id and draft.id == item.call_id]
        return next((d for d in matches if d not in self._finished), next(iter(matches), None))

    def _is_for_client(self, item: _Item) -> bool:
        """Also notes what the other items tell: a refusal, or that the provider ran a call."""
        if item.is_refusal:
            self.sink.fail(Outcome.FILTERED, "refusal")
        elif item.type.endswith("_output") and (answered := self._with_call_id(item)):
            answered.dropped = True
        elif item.type.endswith("_call") and not item.is_for_client:
            self._choice.provider_ran.add(item.type[:200] if item.type in _PROVIDER_RUN else "")
        return item.is_for_client

    def _apply(self, draft: Draft, item: _Item, body: Raw, *, done: bool) -> None:
        _apply_item(draft, item, body, done=done)
        self._reply.place(draft, body)
        if done:
            self._finished.add(draft)
        if item.type == "custom_tool_call" and item.name in _X_SEARCHES:
            draft.phantoms = draft.dropped = item.name not in self.sink.declared_tools()

    def _read_final(self, response: _Response, ending: str) -> None:
        self._read_output(response.output or [])
        status = ending if ending in ("incomplete", "failed") else response.status or ending
        if status == "failed" or holds_something(response.error):
            self.sink.fail(Outcome.ERROR, describe_error(response.error) or status)
        elif (outcome := outcome_of(plain_reason(status))) >= Outcome.FILTERED:
            self.sink.fail(outcome, status)
        elif status == "incomplete":
            details = filter(None, (response.incomplete_details, response.status_details))
            reason = next(filter(None, (each.reason for each in details)), None)
            outcome = max(outcome_of(plain_reason(reason)), Outcome.UNKNOWN)
            self._choice.finish(outcome, reason or status)
        elif status in ("completed", "done") or ending == "completed":
            self._choice.finish(Outcome.CLEAN, "completed")
        self.sink.terminate()

    def _read_output(self, bodies: list[Raw]) -> None:
        items = list(map(_decode_item, bodies))
        listed = {item.call_id for item in items}
        unclaimed = list(self.charged(self._drafts))
        claimed: dict[tuple[str, str], Draft] = {}
        seen: set[bytes] = set()
        calls: dict[int, Draft | None] = {i: None for i, it in enumerate(items) if it.is_for_client}
        for index, (body, item) in enumerate(zip(bodies, items, strict=True)):
            if self._is_for_client(item) and not (item.id and bytes(body) in seen):
                seen.add(bytes(body))
                draft = self._claim(unclaimed, item, index, listed) or self._open(index, item.id)
                self._apply(draft, item, body, done=True)
                calls[index] = claimed[draft.id, draft.name] = claimed["", draft.name] = draft
        if self.sink.wants_text:
            self._reply.read_final(bodies, calls)
        for draft in unclaimed:  # streamed twice under two positions, and listed once
            if twin := claimed.get((draft.id, draft.name)):
                twin.note_repeat()
                twin.earlier_copies += ("".join(draft.arguments.pieces),)
                self.sink.spend(draft.arguments.buffered_bytes // 64)
                draft.dropped = True

    def _claim(
        self, unclaimed: list[Draft], item: _Item, index: int, listed: set[str | None]
    ) -> Draft | None:
        """The streamed call that an item of the final response repeats. It must not run twice."""
        same_id = [d for d in self.charged(unclaimed) if item.call_id and d.id == item.call_id]
        candidates = same_id or [
            draft
            for draft in unclaimed
            if (not draft.id or draft.id not in listed) and draft.name in (item.tool, "")
        ]
        if not candidates:
            return None
        by_item = self._by_item.get(item.id)
        draft = by_item if by_item and by_item in candidates else candidates[0]
        if not draft.name and draft not in (by_item, self._by_index.get(index)):
            return None
        unclaimed.remove(draft)
        return draft


def _is_own_kind(kind: str) -> bool:
    return kind.startswith(("response.", "conversation.item.")) and kind != "response.error"


def _answers_client(outline: Outline) -> bool:
    """A Realtime `error` about one of the client's own events. The response goes on."""
    if outline.type != "error" or "event_id" not in outline.fields:
        return False
    body = outline.fields.get("error", ABSENT)
    error = outline_of(body if is_object(body) else b"{}")
    refers_to_event = error.text("event_id") or error.text("code").startswith(_CLIENT_MISTAKES)
    return error.type == "invalid_request_error" and bool(refers_to_event)


def _recognizes(outline: Outline) -> bool:
    if outline.type:
        return _is_own_kind(outline.type) or _answers_client(outline)
    return outline.text("object") == "response"


def _tokens(counts: Mapping[str, int]) -> tuple[int, int]:
    """Some servers count reasoning only in the total."""
    given = counts["input_tokens"]
    return given, max(counts["output_tokens"], counts["total_tokens"] - given if given else 0)


DIALECT = Dialect("openai-responses", _recognizes, ResponsesReader, _tokens)
