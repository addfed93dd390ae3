"""The item ids that OpenAI takes back. An item needs none, so any other is left out."""

from collections.abc import Iterator
from typing import TypeVar

from msgspec import structs

from toolwire_codecs.providers.openai_chat.request import OPENAI_MODEL
from toolwire_codecs.providers.openai_responses import NAME
from toolwire_codecs.requests.fields import Fields, without
from toolwire_codecs.requests.formats import Report
from toolwire_codecs.requests.transcript import (
    Call,
    Part,
    Reasoning,
    Result,
    Text,
    Transcript,
    Turn,
)
from toolwire_codecs.shapes import WORD_64

_Item = TypeVar("_Item", bound=Turn | Call | Reasoning | Result)

_PREFIXES: dict[type, str | tuple[str, ...]] = {Turn: "msg", Reasoning: "rs", Result: ("fc", "ctc")}


def mend_ids(transcript: Transcript, report: Report) -> Iterator[Turn | None]:
    stored = transcript.origin != NAME or Fields(transcript.extra).kind("store") != "f"
    mender = _Mender(report, stored=stored)
    for index, turn in enumerate(transcript.turns):
        yield mender.turn(turn, f"/turns/{index}")


class _Mender:
    def __init__(self, report: Report, *, stored: bool) -> None:
        self._report, self._stored = report, stored
        # An id ties an item to the reasoning before it, and is refused without that.
        self._lost_reasoning = False
        self._any_id = False

    def turn(self, turn: Turn, path: str) -> Turn | None:
        self._lost_reasoning &= turn.role == "assistant"
        # Proxies such as Copilot give OpenAI's models ids of their own, and want them back.
        self._any_id = OPENAI_MODEL.search(turn.model or "") is not None
        parts = tuple(kept for part in turn.parts if (kept := self._part(part, path)))
        if turn.parts and not parts:
            return None
        return self._item(structs.replace(turn, parts=parts), path)

    def _part(self, part: Part, path: str) -> Part | None:
        if isinstance(part, Reasoning) and part.origin == NAME:
            findable = self._stored and (self._any_id or _takes_id(part))
            self._lost_reasoning = not (part.signature or findable)
            if self._lost_reasoning:
                message = "reasoning that is neither stored nor encrypted would be refused"
                self._report("reasoning_dropped", path, message)
                return None
        if isinstance(part, Text) and (fields := Fields(part.extra).take_raw("message")):
            item = Turn("assistant", (), origin=part.origin, extra=fields)
            if self._item(item, path) is not item:
                return structs.replace(part, extra=without(part.extra, "message"))
        return self._item(part, path) if isinstance(part, Call | Reasoning | Result) else part

    def _item(self, item: _Item, path: str) -> _Item:
        if item.origin != NAME or "id" not in Fields(item.extra):
            return item
        if (self._any_id or _takes_id(item)) and not self._lost_reasoning:
            return item
        cause = "its reasoning is" if self._lost_reasoning else "it is not one that OpenAI gives"
        self._report("field_dropped", path, f"the item's id is left out, as {cause}")
        return structs.replace(item, extra=without(item.extra, "id"))


def _takes_id(item: Turn | Call | Reasoning | Result) -> bool:
    item_id = Fields(item.extra).peek("id") or ""
    if isinstance(item, Call):
        fits = item_id.startswith("ctc" if item.arguments.free_text else "fc")
    else:
        fits = item_id.startswith(_PREFIXES[type(item)])
    return fits and WORD_64.fullmatch(item_id) is not None
