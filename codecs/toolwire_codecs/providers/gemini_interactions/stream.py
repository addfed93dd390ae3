"""Google's Interactions API: `step.*` events and `steps`, or the older `content.*` and `outputs`.

An interaction is a timeline, so it may show calls that have been answered already. Its last event
may list the steps again, and each is then matched to the call that was streamed.
"""

from collections.abc import Mapping
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from toolwire_codecs.calls import Draft
from toolwire_codecs.dialect import (
    ABSENT,
    ENTRY_BYTES,
    BlockReader,
    Dialect,
    Outline,
    Sink,
    argument_text,
    describe_error,
    finish_with,
    holds_something,
    is_error,
    outline_of,
    value_text,
)
from toolwire_codecs.finish_reasons import Outcome, outcome_of
from toolwire_codecs.json.arguments import ArgumentDecoder
from toolwire_codecs.json.raw import decode_tolerantly
from toolwire_codecs.providers.gemini_interactions.reply import Reply
from toolwire_codecs.providers.gemini_interactions.steps import (
    ARGUMENT_DELTAS,
    FUNCTION_CALL,
    PROVIDER_RUN,
    SDK_UNKNOWN,
    Step,
    Thoughts,
    decode_step,
)

_ENDED = (
    *("requires_action", "completed", "idle", "incomplete", "budget_exceeded"),
    *("requires_continuation", "failed", "cancelled"),
)
_RUNNING = ("queued", "in_progress")
_STEP_EVENTS = frozenset(
    f"{scope}.{stage}" for scope in ("step", "content") for stage in ("start", "delta", "stop")
)
_OPENINGS = ("interaction.created", "interaction.start")
# With the status that each implies. `completed` is sent however the interaction ended.
_TERMINALS = {"interaction.completed": "", "interaction.complete": ""} | {
    f"interaction.{status}": status
    for status in ("requires_action", "incomplete", "failed", "cancelled")
}
_UPDATES = ("interaction.status_update", "interaction.in_progress")
_EVENTS = frozenset((*_STEP_EVENTS, *_OPENINGS, *_TERMINALS, *_UPDATES))
_MAX_ACCOUNTS = 3
_REMEMBERED_DELTAS = 512
_TWO_ACCOUNTS = "the provider gave two different accounts of it"


class _Interaction(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    steps: list[Raw] | None = None
    outputs: list[Raw] | None = None
    error: Raw = ABSENT
    errors: Raw = ABSENT
    usage: Raw = ABSENT
    continuation_token: str | None = None


class _Event(Struct, gc=False):
    event_type: str | None = None
    type: str | None = None
    event_id: str | None = None
    index: int | None = None
    step: Raw = ABSENT
    content: Raw = ABSENT
    delta: Raw = ABSENT
    interaction: Raw = ABSENT
    status: str | None = None
    raw: Raw = ABSENT


class _Fragment(Step, kw_only=True):
    type: Literal["arguments_delta"]
    arguments: str  # type: ignore[assignment]


class _FragmentEvent(_Event, kw_only=True):
    event_type: Literal["step.delta"]
    delta: _Fragment  # type: ignore[assignment]


_EVENT = msgspec.json.Decoder(_Event)
_INTERACTION = msgspec.json.Decoder(_Interaction)


class InteractionsReader(BlockReader):
    delta_decoder = msgspec.json.Decoder(_FragmentEvent)

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._drafts: dict[Draft, str | None] = {}  # and the kind of each
        self._thoughts = Thoughts()
        self._reply = Reply(self.choice)
        self._deltas: dict[int, None] = {}
        self._last_result: tuple[int | None, str] | None = None
        self._status = ""
        self._awaits_continuation = False

    @property
    def buffered_bytes(self) -> int:
        return super().buffered_bytes + ENTRY_BYTES * len(self._deltas)

    def read_delta(self, event: _FragmentEvent) -> bool:
        text, draft = event.delta.arguments, self.running(event.index)
        if draft is None or not text or event.event_id:
            return False
        draft.arguments.feed(text)
        return True

    def read(self, event: bytes | Raw) -> bool:
        head = decode_tolerantly(_EVENT, event)
        if head.event_type == SDK_UNKNOWN and bytes(head.raw).startswith(b"{"):
            event, head = head.raw, decode_tolerantly(_EVENT, head.raw)
        kind = head.event_type or head.type or ""
        if kind in _STEP_EVENTS and (head.event_type or kind.startswith("step.")):
            self._read_step(kind.partition(".")[2], head)
        elif kind in _OPENINGS:
            for index, body in enumerate(_bodies(self._identify(head.interaction, opens=True))):
                self._start(index, body)
        elif kind in _TERMINALS:
            self._read_last(self._identify(head.interaction, opens=False), _TERMINALS[kind], head)
        elif kind in _UPDATES:
            # A clean status counts only at the end, since arguments may still follow it.
            if outcome_of(head.status or "") >= Outcome.ERROR:
                self._finish(head.status)
        else:
            return self._read_other(event, outline_of(event))
        return True

    def close(self) -> None:
        super().close()
        if self._awaits_continuation:
            self._finish("requires_continuation")
        first: dict[tuple[str, str], Draft] = {}
        for draft, kind in self._drafts.items():
            # Either side may run a tool search, and only the status shows that the client must.
            draft.dropped |= kind == "tool_search_call" and self._status != "requires_action"
            if draft.id and not draft.dropped:
                _count_once(first.setdefault((draft.id, draft.name), draft), draft)

    def _read_other(self, event: bytes | Raw, outline: Outline) -> bool:
        if _is_whole(outline):
            interaction = self._identify(event, opens=True)
            self._read_list(_bodies(interaction))
            for draft in self.charged(self._drafts):
                draft.parsed_whole = True
            if interaction.status in _RUNNING:
                # It will be fetched again, and show the same calls.
                self._void_all("the interaction was still running")
            self._end(interaction)
        elif _is_live_call(outline):
            draft = self.choice.open_call(outline.text("call_id"), outline.text("name") or "call")
            draft.refuse_kind("live function_call")
        elif outline.text("event_type") == "error":
            self.sink.fail(Outcome.ERROR, describe_error(outline.fields.get("error", event)))
            self.sink.terminate()
        else:
            return False
        return True

    # Streamed steps

    def _read_step(self, stage: str, head: _Event) -> None:
        if stage == "start":
            self._start(head.index, head.step or head.content)
        elif stage == "delta":
            self._add(head, decode_step(head.delta))
        else:
            self.stop(head.index)
            self._reply.stop(head.index)

    def _start(self, index: int | None, body: Raw) -> None:
        step = decode_step(body)
        if self.sink.wants_text and not step.is_for_client:
            self._reply.start(index, body)
        if step.is_for_client:
            draft = self.start_call(index, step.id or "", step.tool)
            self._label(draft, step, self._thoughts.take())
            # A streamed step starts with `{}` as a placeholder, unless the call comes whole.
            if bytes(step.arguments) not in (b"{}", b'""'):
                _add_account(draft, step.arguments)
        elif step.type in PROVIDER_RUN:
            self.start_provider_run(index, step.tool)
        else:
            self._note(index, step)

    def _add(self, head: _Event, delta: Step) -> None:
        index, draft = head.index, self.calls.get(head.index)
        if delta.type in ARGUMENT_DELTAS:
            if text := argument_text(delta.arguments) or argument_text(delta.partial_arguments):
                self._append_once(head, text)
                if index not in self.calls:
                    self._reply.add_arguments(index, text)
            else:
                self.note_empty_delta(index, delta, "arguments")
                if not (delta.arguments or delta.partial_arguments):
                    self.pass_over(index)
        elif delta.is_for_client:  # the older form tells the whole call in a delta
            if draft is None or (draft.id and delta.id and draft.id != delta.id):
                if draft and draft.copy:
                    self.stop(index)
                draft = self.start_call(index, delta.id or "", delta.tool)
            self._label(draft, delta, self._thoughts.take())
            if bytes(delta.arguments).startswith(b'"'):
                self._append_once(head, argument_text(delta.arguments))
            else:
                _add_account(draft, delta.arguments)
        elif draft and delta.type == "thought_signature" and delta.is_signed:
            draft.keep("signature", delta.signature)
        else:
            self.pass_over(index)
            self._note(index, delta)
            if self.sink.wants_text:
                self._reply.add(index, head.delta)

    def _append_once(self, head: _Event, text: str) -> None:
        """A resumed stream may overlap, but nothing promises each event an id of its own."""
        self.append(head.index, text)
        if head.event_id and text and (draft := self.calls.get(head.index)):
            mark = hash((head.event_id, head.index, text))
            if mark in self._deltas:
                draft.doubt("a fragment came twice with one event id")
            self._deltas[mark] = None
            if len(self._deltas) > _REMEMBERED_DELTAS:
                del self._deltas[next(iter(self._deltas))]

    def _label(self, draft: Draft, step: Step, thoughts: Raw) -> None:
        self._drafts[draft] = step.type
        if draft.name and step.tool and draft.name != step.tool:
            draft.doubt("the provider gave it two names")
        draft.id, draft.name = draft.id or step.id or "", draft.name or step.tool
        if step.type != FUNCTION_CALL:
            draft.refuse_kind(step.type or "")
        if step.is_signed:
            draft.keep("signature", step.signature)
        step.note_misnamed(draft, "arguments", instead=not argument_text(step.arguments))
        draft.keep("thought_signatures", thoughts)

    def _note(self, index: int | None, step: Step) -> None:
        """What a step that is no call tells of the calls."""
        self._thoughts.note(step)
        if step.is_result and step.call_id:
            if self._last_result != (index, step.call_id):  # told in its start and in its delta
                self._last_result = index, step.call_id
                self._answer(step.call_id)
        elif step.type == "function_result" and not (
            self._last_result and self._last_result[0] == index
        ):
            for draft in self.charged(self._drafts):
                if step.name in (None, draft.name):
                    draft.doubt("a result that names no call may be its own")
        elif step.type == "user_input":
            self._void_all("the user has spoken since")
        elif step.type == "model_output" and holds_something(step.error):
            self.sink.fail(Outcome.ERROR, describe_error(step.error))

    def _answer(self, call_id: str) -> None:
        waiting = [d for d in self.charged(self._drafts) if d.id == call_id and not d.dropped]
        if waiting:
            waiting[0].dropped = True
        for draft in waiting[1:]:
            draft.doubt("it shares its id with a call that has been answered")

    def _void_all(self, cause: str) -> None:
        for draft in self.charged(self._drafts):
            draft.void = cause

    # Whole interactions

    def _identify(self, body: bytes | Raw, *, opens: bool) -> _Interaction:
        interaction = decode_tolerantly(_INTERACTION, b"{}" if _is_absent(body) else body)
        self.sink.identify(interaction.model, interaction.id, opens=opens)
        self.sink.count(interaction.usage)
        return interaction

    def _read_last(self, interaction: _Interaction, implied: str, head: _Event) -> None:
        if implied and outcome_of(implied):
            self._finish(implied)
        interaction.status = interaction.status or head.status or implied
        self._read_list(_bodies(interaction))
        # google-genai goes on with the next request in the same stream. How a call would be
        # resumed there is not specified, so only an interaction with no call yet stays open.
        goes_on = interaction.status == "requires_continuation" and interaction.continuation_token
        self._awaits_continuation = bool(goes_on) and not self.choice.drafts
        if not self._awaits_continuation:
            self._end(interaction)

    def _read_list(self, bodies: list[Raw]) -> None:
        """Read the steps by themselves, and then hold the streamed calls against them."""
        if not (steps := list(map(decode_step, bodies))):
            return
        tells_reply = self.sink.wants_text and not self._reply.has_steps
        if tells_reply and self.choice.turn:
            self.choice.turn.clear()
        streamed, self._drafts = self._drafts, {}
        self.sink.spend(2 * len(streamed))
        unnamed = [draft for draft in self.calls.values() if draft not in streamed]
        self._thoughts, self._last_result = Thoughts(), None
        due = {draft.id for draft in streamed if draft.id}
        for index, step in enumerate(steps):
            if step.is_for_client:
                if step.id in due:  # only a second account, which must not count as a call
                    due.remove(step.id)
                    draft = Draft("", "", ArgumentDecoder(max_depth=1, max_bytes=1))
                else:
                    draft = self.choice.open_call("", "")
                self._label(draft, step, self._thoughts.take())
                _add_account(draft, step.arguments)
            else:
                self._note(index, step)
                if tells_reply:
                    self._reply.start(index, bodies[index])
        listed, self._drafts = self._drafts, streamed
        unlisted = [*streamed, *unnamed]
        ids = {draft.id for draft in listed}
        # A later turn may use an answered call's id again, so the waiting calls choose first.
        for draft in sorted(listed, key=lambda draft: draft.dropped):
            if own := _claim(self.charged(unlisted), draft, ids):
                _merge(own, draft)
            self._drafts[own or draft] = listed[draft]
        for draft in unlisted:
            draft.doubt("the final list of steps leaves it out")

    def _end(self, interaction: _Interaction) -> None:
        for error in filter(holds_something, (interaction.error, interaction.errors)):
            self.sink.fail(Outcome.ERROR, describe_error(error))
        self._finish(interaction.status)
        self.sink.terminate()

    def _finish(self, status: str | None) -> None:
        if status:
            self._status = status
            finish_with(self.choice, status)


def _bodies(interaction: _Interaction) -> list[Raw]:
    return interaction.steps or interaction.outputs or []


def _is_absent(value: bytes | Raw) -> bool:
    return bytes(value) in (b"", b"null")


def _add_account(draft: Draft, arguments: Raw) -> None:
    if not _is_absent(arguments):
        _add_copy(draft, value_text(arguments))


def _add_copy(draft: Draft, text: str) -> None:
    """All the copies are compared with the fragments when the stream ends."""
    if draft.copy and draft.copy != text:
        if len(draft.earlier_copies) < _MAX_ACCOUNTS:
            draft.earlier_copies += (draft.copy,)
        else:
            draft.doubt(_TWO_ACCOUNTS)
    draft.copy = text


def _claim(unlisted: list[Draft], listed: Draft, ids: set[str]) -> Draft | None:
    """The streamed call that a listed one repeats. It must not run twice."""
    candidates = [draft for draft in unlisted if draft.id and draft.id == listed.id]
    if not candidates and not listed.dropped:
        strays = (draft for draft in unlisted if not draft.id or draft.id not in ids)
        candidates = [draft for draft in strays if draft.name in (listed.name, "")]
    if not candidates:
        return None
    own = min(candidates, key=lambda draft: draft.dropped != listed.dropped)
    unlisted.remove(own)
    return own


def _merge(own: Draft, listed: Draft) -> None:
    labels = ((own.id, listed.id), (own.name, listed.name))
    # Elsewhere `{}` may be a placeholder, but here it is the provider's last word.
    emptied = _is_empty(listed.copy) and not (own.arguments.blank or _is_empty(_fragments(own)))
    if emptied or any(first and second and first != second for first, second in labels):
        own.doubt(_TWO_ACCOUNTS)
    if listed.copy:
        _add_copy(own, listed.copy)
    own.id, own.name = own.id or listed.id, own.name or listed.name
    own.fault, own.void = own.fault or listed.fault, own.void or listed.void
    own.opaque |= listed.opaque
    own.dropped |= listed.dropped
    listed.dropped = True


def _count_once(first: Draft, draft: Draft) -> None:
    """Two steps with one id and one name are one call, or else two accounts of it."""
    if draft is first:
        return
    same = (_fragments(first), first.copy) == (_fragments(draft), draft.copy)
    if same and not (draft.fault or draft.earlier_copies):
        first.note_repeat()
        draft.dropped = True
    else:
        first.doubt(_TWO_ACCOUNTS)
        draft.doubt(_TWO_ACCOUNTS)


def _fragments(draft: Draft) -> str:
    return "".join(draft.arguments.pieces)


def _is_empty(text: str) -> bool:
    return "".join(text.split()) == "{}"


def _is_whole(outline: Outline) -> bool:
    if "object" in outline.fields or outline.type:
        return outline.text("object") == "interaction"
    listed = outline.fields.get("steps") or outline.fields.get("outputs", ABSENT)
    return bytes(listed).startswith(b"[") and outline.text("status") in (*_ENDED, *_RUNNING)


def _is_live_call(outline: Outline) -> bool:
    """A live session's call is due at once, and calls are released only when a stream ends."""
    return outline.text("event_type") == FUNCTION_CALL and "call_id" in outline.fields


def _recognizes(outline: Outline) -> bool:
    raw = outline.fields.get("raw", ABSENT)
    if outline.text("event_type") == SDK_UNKNOWN and bytes(raw).startswith(b"{"):
        outline = outline_of(raw)
    if kind := outline.text("event_type"):
        # An error with a body reads the same in every dialect, and so is none's own.
        return (
            kind in _EVENTS or _is_live_call(outline) or (kind == "error" and not is_error(outline))
        )
    if outline.type in _EVENTS:  # Google's migration guide has `type`; `content.*` is OpenAI's
        own_fields = not outline.fields.keys().isdisjoint(("index", "interaction"))
        return own_fields and not outline.type.startswith("content.")
    return _is_whole(outline)


def _tokens(counts: Mapping[str, int]) -> tuple[int, int]:
    given = counts["total_input_tokens"] + counts["total_tool_use_tokens"]
    return given, counts["total_output_tokens"] + counts["total_thought_tokens"]


DIALECT = Dialect("gemini-interactions", _recognizes, InteractionsReader, _tokens)
