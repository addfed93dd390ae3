"""The vocabulary that every dialect speaks.

A dialect translates its provider's events into calls on a `Sink`. It may note a doubt or a fault on
a call, but whether the call may run is decided when the stream ends.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sized
from itertools import takewhile
from operator import attrgetter
from typing import Any, ClassVar, Protocol, TypeVar

import msgspec
from msgspec import Raw, Struct

from toolwire_codecs.calls import Draft
from toolwire_codecs.findings import encodable, shorten
from toolwire_codecs.finish_reasons import Outcome, outcome_of, plain_reason
from toolwire_codecs.json.arguments import ArgumentDecoder
from toolwire_codecs.json.raw import NULL, members, string
from toolwire_codecs.replies import TurnSink, Words

ABSENT = Raw()
CALLS_PER_STEP = 8  # in a loop that only compares their labels
ENTRY_BYTES = 100  # of a number or a short text in a dict or a set

_Sized = TypeVar("_Sized", bound=Sized)

_MAX_PROVIDER_BLOCKS = 10_000
_COUNTS = frozenset(("usage", "usageMetadata", "usage_metadata", "metadata"))
_LABELS = frozenset(
    (
        *("id", "object", "created", "model", "provider", "system_fingerprint", "service_tier"),
        *("responseId", "modelVersion", "createTime", "response_id", "model_version"),
        *("create_time", "obfuscation", "p", "amazon-bedrock-invocationMetrics"),
    )
)
_STRAY_TEXT = "arguments came under a block that had stopped or never started"
_NOTHING = (b"", b"null", b"{}", b'""', b"false", b"[]")


class ChoiceSink(Protocol):
    """One of a response's alternatives. Most dialects have only choice 0."""

    drafts: list[Draft]
    # Text under this index and no other label may go straight to this decoder, without `merge`.
    steady_index: object
    steady_text: ArgumentDecoder
    # While there are any, text of each kind may go straight to one of these, without `say`.
    steady_words: Mapping[Words, Callable[[str], None]]
    turn: TurnSink | None  # None unless the whole reply is kept

    def say(self, kind: Words, text: str, key: Hashable) -> None:
        """The next piece of the text or reasoning that `key` names. No piece is said twice."""

    def unsay(self) -> None:
        """What has been said so far belongs to an earlier turn."""

    def doubt_text(self, cause: str) -> None:
        """The text may not be what the model wrote, so no call in it may be recovered."""

    provider_ran: set[str]  # the tools that the provider ran itself, which yield no call

    def open_call(self, call_id: str, name: str) -> Draft:
        """Begin a call whose fragments the dialect can tell apart by itself."""

    def merge(self, index: int | str | None, call_id: str, name: str, text: str) -> Draft | None:
        """Add a fragment whose labels cannot be trusted, and return the call that took it."""

    def finish(self, outcome: Outcome, reason: str, *, early: bool = False) -> None:
        """A finish reason. An `early` one is known to come while arguments are still due."""


class Sink(Protocol):
    """One response."""

    keeps_turns: bool
    wants_text: bool  # unless it does, text need not be decoded

    def count(self, usage: Raw) -> None:
        """The provider's object that counts tokens so far, for the dialect's `tokens`."""

    # Counts work that the event's size does not account for. It may end the stream.
    spend: Callable[[int], None]
    declared_tools: Callable[[], Collection[str]]

    def identify(self, model: str | None, response_id: str | None, *, opens: bool) -> None:
        """Say whose event this is. `opens`: it looks like the first of a response."""

    def choice(self, number: int) -> ChoiceSink: ...

    def fail(self, outcome: Outcome, reason: str) -> None:
        """An error or a refusal that concerns every choice."""

    def terminate(self) -> None:
        """The dialect's last event."""


class Reader(ABC):
    """Reads the events of one stream."""

    # The short path, which is optional. Its shape is a subclass of the one that `read` decodes,
    # narrowed to the commonest event, so it can take no event that `read` would refuse.
    delta_decoder: ClassVar[msgspec.json.Decoder[Any] | None] = None

    def __init__(self, sink: Sink) -> None:
        self.sink = sink

    @abstractmethod
    def read(self, event: bytes | Raw) -> bool:
        """Apply one event. False: not this dialect's. Raises `msgspec.DecodeError` if malformed."""

    def read_delta(self, event: Any) -> bool:
        """Apply what `delta_decoder` gave just as `read` would, or do nothing and give False."""
        return False

    def charged(self, calls: _Sized) -> _Sized:
        """For a pass over all the calls. One for each event would else be work without bound."""
        self.sink.spend(len(calls) // CALLS_PER_STEP)
        return calls

    @property
    def buffered_bytes(self) -> int:
        """What it holds beside the drafts."""
        return 0

    def read_deltas(self, events: list[Any]) -> int:
        """`read_delta` for each, until one gives False. Returns how many were applied."""
        return len(list(takewhile(self.read_delta, events)))

    @staticmethod
    def glance(event: Any) -> tuple[str | None, str | None] | None:
        """What tells where a plain delta belongs: its response's id, and its fragment of a call.

        None if it says more than that and text, such as that a response opens or finishes.
        """
        return None

    def close(self) -> None:  # noqa: B027
        """The stream has ended: hand over whatever is still held."""


class Outline(Struct):
    """The top level of an event: enough to tell its dialect. Null fields are left out."""

    type: str
    fields: dict[str, Raw]

    def text(self, key: str) -> str:
        value = bytes(self.fields.get(key, ABSENT))
        return argument_text(value) if value.startswith(b'"') else ""


class Wrapping(Struct, frozen=True):
    """How a provider carries other dialects' events."""

    start: re.Pattern[bytes]  # of an event that may be such a wrapper
    open: Callable[[bytes], bytes | None]  # gives the text inside, if it is one


class Dialect(Struct, frozen=True):
    """A registry entry."""

    name: str
    recognizes: Callable[[Outline], bool]
    reader: type[Reader]
    # Input and output tokens, given the numbers in the provider's usage object; 0 if it has none.
    tokens: Callable[[Mapping[str, int]], tuple[int, int]] | None = None
    # Every event has the response's id, and a finish reason may be the last that comes.
    chunked: bool = False
    usage_comes_last: bool = False  # after the event that ends a stream
    ids_optional: bool = False
    object_arguments_only: bool = False
    wrapping: Wrapping | None = None


class ArgumentFields(Struct, gc=False):
    """The names that arguments go by. A dialect has one, and a server may use another."""

    arguments: Raw = ABSENT
    args: Raw = ABSENT
    input: Raw = ABSENT
    parameters: Raw = ABSENT
    params: Raw = ABSENT

    def note_misnamed(self, draft: Draft, own: str, *, instead: bool = False) -> None:
        """`instead`: this is a delta, and it has no text in its dialect's field `own`."""
        names, values_of = _OTHER_FIELDS[own]
        if any(values := values_of(self)):
            for name, value in zip(names, values, strict=True):
                if value and holds_something(value):
                    draft.misnamed = name
                    # An object, or whatever follows closed arguments, can only be a copy.
                    if instead and not (is_object(value) or draft.arguments.structure.closed):
                        draft.misses_fragment = True


_OTHER_FIELDS = {
    own: (others, attrgetter(*others))
    for own in (*ArgumentFields.__struct_fields__, "partial_json")
    if (others := [name for name in ArgumentFields.__struct_fields__ if name != own])
}


def finish_with(choice: ChoiceSink, reason: str | int | None, *, early: bool = False) -> None:
    """Pass on a finish reason, if it is one."""
    if plain := plain_reason(reason):
        choice.finish(outcome_of(plain), plain if type(reason) is int else str(reason), early=early)


def outline_of(event: bytes | Raw) -> Outline:
    fields = members(event)
    if NULL in fields.values():
        fields = {key: value for key, value in fields.items() if value != NULL}
    outline = Outline("", fields)
    if not bytes(event).isascii():
        for key in fields:
            outline.text(key)  # `Raw` lets bad UTF-8 through; fail here, and not in a recognizer
    if "type" in fields:
        outline.type = outline.text("type")
    return outline


def argument_text(value: bytes | Raw) -> str:
    """Arguments from a field that should hold a string, but may hold the value itself."""
    data = bytes(value)
    if data.startswith(b'"'):
        return string(data)
    return "" if data == b"null" else value_text(data)


def value_text(value: bytes | Raw) -> str:
    """Arguments from a field that holds the value itself, exactly as they were written."""
    try:
        return bytes(value).decode()
    except UnicodeDecodeError:
        raise msgspec.DecodeError("the arguments are not UTF-8") from None


def is_object(value: Raw) -> bool:
    return bytes(value).startswith(b"{")


def holds_something(value: Raw) -> bool:
    """Servers fill the fields that they do not use with zero values."""
    return len(value) > 5 or bytes(value) not in _NOTHING


def is_error(outline: Outline) -> bool:
    """Providers and gateways report errors in much the same way, whatever the dialect."""
    if outline.type == "error" or outline.type.endswith(("_error", ".error")):
        return True
    if any(key.endswith("Exception") for key in outline.fields):  # AWS, around any model's events
        return True
    return outline.text("object") == "error" or holds_something(outline.fields.get("error", ABSENT))


def is_filler(outline: Outline) -> bool:
    """A keep-alive or a count of tokens, which tells nothing of the dialect."""
    if outline.type:
        return outline.type in ("ping", "keepalive")
    others = (value for key, value in outline.fields.items() if key not in _COUNTS | _LABELS)
    return not _COUNTS.isdisjoint(outline.fields) and not any(map(holds_something, others))


def describe_error(error: bytes | Raw) -> str:
    return encodable(shorten(" ".join(bytes(error).decode(errors="replace").split()), 300))


class BlockReader(Reader):
    """For calls that stream as numbered blocks: a start, deltas and a stop."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self.choice = sink.choice(0)
        self.calls: dict[int | None, Draft] = {}
        self._stopped: set[int | None] = set()
        self._provider_run: set[int | None] = set()
        self._passed_over: set[Draft] = set()
        self._has_stray_text = False

    @property
    def buffered_bytes(self) -> int:
        return ENTRY_BYTES * len(self._provider_run)

    def start_call(self, index: int | None, call_id: str, name: str) -> Draft:
        earlier = self.calls.get(index)
        if earlier and call_id and (earlier.id, earlier.name) == (call_id, name):
            earlier.note("start_repeated", "The call's opening event came twice.")
            self._stopped.discard(index)
            return earlier
        draft = self.calls[index] = self.choice.open_call(call_id, name)
        if earlier and index not in self._stopped and not earlier.arguments.structure.closed:
            for call in (earlier, draft):
                call.doubt("two unfinished calls share one block index")
        self._stopped.discard(index)
        self._provider_run.discard(index)
        return draft

    def start_provider_run(self, index: int | None, name: str | None) -> None:
        """A tool that the provider runs streams its arguments too, and they are no call's."""
        earlier = self.calls.pop(index, None)
        if earlier and index not in self._stopped and not earlier.arguments.structure.closed:
            earlier.doubt("another block began under the index of this unfinished call")
        if len(self._provider_run) < _MAX_PROVIDER_BLOCKS:
            self._provider_run.add(index)
            self.choice.provider_ran.add((name or "")[:200])

    def append(self, index: int | None, text: str) -> None:
        draft = self.running(index)
        if draft is None:
            if index in self._provider_run or not (text.strip() or index in self.calls):
                return
            # With no start, the call has no name and will be rejected.
            draft = self.calls.get(index) or self.calls.setdefault(
                index, self.choice.open_call("", "")
            )
            if text.strip():
                self._doubt_owners(index)
        draft.arguments.feed(text)

    def append_from(self, index: int | None, fields: ArgumentFields, own: str) -> None:
        """Take a delta's text from its field `own`."""
        if text := argument_text(getattr(fields, own)):
            self.append(index, text)
        else:
            self.note_empty_delta(index, fields, own)

    def note_empty_delta(self, index: int | None, fields: ArgumentFields, own: str) -> None:
        if draft := self.running(index):
            fields.note_misnamed(draft, own, instead=True)

    def running(self, index: int | None) -> Draft | None:
        """The call whose block has started and has not stopped."""
        draft = self.calls.get(index)
        return draft if draft and (draft.name or draft.id) and index not in self._stopped else None

    def _doubt_owners(self, index: int | None) -> None:
        """Text came under a block that is not running, so the indexes cannot be trusted."""
        self._has_stray_text = True
        for number, draft in self.charged(self.calls).items():
            if draft.name and (number == index or number not in self._stopped):
                draft.doubt(_STRAY_TEXT)

    def pass_over(self, index: int | None) -> None:
        """A delta of a kind that holds no arguments, as far as is known."""
        if draft := self.running(index):
            self._passed_over.add(draft)

    def close(self) -> None:
        for draft in self._passed_over:
            if draft.arguments.blank and not draft.copy:
                draft.doubt("its arguments may have come in a kind of delta that is not known")
        # An empty call's text may have gone to the next call, and that one's to the next.
        shifted = False
        for draft in self.choice.drafts if self._has_stray_text else ():
            arguments = draft.arguments
            shifted |= (arguments.blank and not draft.copy) or arguments.structure.last_is_empty
            if shifted and draft.name:
                draft.doubt(_STRAY_TEXT)

    def stop(self, index: int | None) -> Draft | None:
        self._provider_run.discard(index)
        draft = self.calls.get(index)
        if draft:
            self._stopped.add(index)
        return draft
