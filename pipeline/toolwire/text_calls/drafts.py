"""Decide which of the calls in a choice's text and reasoning were meant, and make them drafts."""

import re
from typing import Any

from toolwire.normalize.names import repair_name
from toolwire.schemas import StreamBudget, Toolbox
from toolwire.schemas.errors import OverBudgetError
from toolwire.schemas.limits import Budget, decoding_steps
from toolwire.schemas.rejections import stream_budget_exceeded
from toolwire.schemas.toolbox import CompiledTool
from toolwire.settings import Settings
from toolwire.text_calls.arguments import arguments_of, read_literal
from toolwire.text_calls.formats import BROKEN, WrittenCall, tool_name
from toolwire.text_calls.scanner import TOO_LARGE, UNCLOSED_FENCE, Scanner
from toolwire_codecs.calls import Draft
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.arguments import ArgumentDecoder
from toolwire_codecs.json.values import Decoded, encode_sorted

IN_TEXT = "call_in_text"
RECOVERED = "recovered_from_text"

_OVERHEAD = 1800
_AGAIN = "Send it again as a real tool call, not as text."
_EMPTY_BESIDE_TEXT = Fault(
    IN_TEXT,
    f"The call was not run: it came with no arguments, which were written as text. {_AGAIN}",
)
_EMPTY_UNREAD = stream_budget_exceeded("searching its text, which may hold the arguments")
_TOO_LARGE = Fault(
    "arguments_too_large",
    "The call was written as text, and is over the size limit. Send less in one call, or split "
    "the work over several calls.",
)

# A call's arguments without what differs between notations: order, spacing, quotes and types.
_Gist = frozenset[tuple[str, str]]
_NOTHING: _Gist = frozenset()


class TextCalls:
    """What one choice writes."""

    __slots__ = (
        "_budget",
        "_scanning",
        "_settings",
        "doubt",
        "overflowed",
        "reasoning",
        "text",
        "tools",
    )

    def __init__(self, tools: Toolbox, settings: Settings, scanning: Budget) -> None:
        self.text = Scanner(tools.names, settings, scanning, reasoning=False)
        self.reasoning = Scanner(tools.names, settings, scanning, reasoning=True)
        self.doubt: str | None = None  # why none of its calls may be recovered
        self.overflowed = False  # it has more calls than could be kept
        self.tools, self._settings, self._scanning = tools, settings, scanning
        self._budget: StreamBudget

    @property
    def buffered_bytes(self) -> int:
        return _OVERHEAD + self.text.buffered_bytes + self.reasoning.buffered_bytes

    def close(
        self, real: list[Draft], provider_ran: set[str], budget: StreamBudget, *, clean: bool
    ) -> list[WrittenCall]:
        """The calls that are neither drafts nor echoes. An empty one in `real` may get a fault.

        Raises `OverBudgetError`.
        """
        self._budget = budget
        self.text.close()
        self.reasoning.close()
        if self._scanning.left < 0:
            self.doubt = "not all of its text was read"
            _refuse_empty([d for d in real if self._gist_of_draft(d) == _NOTHING], _EMPTY_UNREAD)
        thoughts = self.text.reasoning if self.text.reasoning.calls else self.reasoning.reasoning
        calls = [call for call in self.text.answer.calls if call.name not in provider_ran]
        self.overflowed = self.text.answer.overflowed
        if real:
            calls = self._beside(real, calls, thoughts.calls, clean=clean)
        elif not (calls or provider_ran):
            answered = self.text.answer.has_prose
            broke_off = thoughts.calls and thoughts.calls[-1].doubt in (BROKEN, TOO_LARGE)
            if not (thoughts.went_on and (answered or not (clean or broke_off))):
                calls, self.overflowed = thoughts.calls, thoughts.overflowed
            if answered:
                self.doubt = "it stands in the reasoning, and an answer follows"
        seen = set()
        for call in calls:
            key = call.name, self._gist(call)
            if key in seen:
                call.doubt = call.doubt or "it repeats an earlier call"
            seen.add(key)
        # An example that is cut off has no closing fence either.
        return [call for call in calls if clean or call.doubt != UNCLOSED_FENCE]

    def _beside(
        self,
        real: list[Draft],
        calls: list[WrittenCall],
        thoughts: list[WrittenCall],
        *,
        clean: bool,
    ) -> list[WrittenCall]:
        loose_keys = self.text.loose_keys | self.reasoning.loose_keys
        if not (calls or thoughts or loose_keys):
            return []
        sent: dict[str, dict[_Gist, list[Draft]]] = {}
        for draft in real:
            gist = self._gist_of_draft(draft)
            sent.setdefault(tool_name(draft.name), {}).setdefault(gist, []).append(draft)
        missed = []
        misnamed = any(name not in self.tools for name in sent)
        unexplained = {name: len(same_tool.get(_NOTHING, ())) for name, same_tool in sent.items()}
        for number, call in enumerate([*calls, *thoughts]):
            name, gist = tool_name(call.name), self._gist(call)
            same_tool = sent.get(name, {})
            if call.doubt == BROKEN and clean and gist == _NOTHING and (same_tool or not call.name):
                continue  # the server took over before the arguments began
            if gist in same_tool:
                continue
            if unexplained.get(name):
                unexplained[name] -= 1
                _refuse_empty(same_tool[_NOTHING])  # which of them it belongs to cannot be told
            elif number < len(calls):
                if same_tool or misnamed:
                    call.doubt = call.doubt or "it may be another version of a real call"
                missed.append(call)
        for name, same_tool in sent.items():
            tool = self._find(name) if _NOTHING in same_tool and loose_keys else None
            if tool and tool.root and not loose_keys.isdisjoint(tool.root.names):
                _refuse_empty(same_tool[_NOTHING])
        return missed

    def draft(self, call: WrittenCall, arguments: ArgumentDecoder) -> Draft:
        """Only a draft with no fault is recovered, and it still needs its verdict."""
        settings, tools = self._settings, self.tools
        tool = self._find(call.name)
        text, doubt = None, call.doubt or self.doubt
        if call.doubt not in (BROKEN, TOO_LARGE):
            text = arguments_of(call, tool.root if tool else None, settings.max_depth, self._budget)
        if text is None or (tool and tool.free_text):
            doubt = doubt or "its arguments do not have exactly one reading"
        draft = Draft("", call.name, arguments)
        draft.markup = call.markup
        arguments.feed(text or call.markup)
        name, _ = repair_name(call.name, tools, None)
        if settings.text_calls != "recover" or settings.is_strict(name):
            draft.fault = _in_text(BROKEN if doubt == BROKEN else None)
        elif doubt:
            draft.fault = _TOO_LARGE if doubt == TOO_LARGE else _in_text(doubt)
        else:
            draft.note(RECOVERED, "The model wrote the call as text.")
        return draft

    def _find(self, name: str) -> CompiledTool | None:
        try:
            return self._budget.find(self.tools, name)
        except OverBudgetError:
            return None  # its verdict will need the tool too, and will say so

    def _gist(self, call: WrittenCall) -> _Gist:
        if isinstance(call.arguments, str):
            return self._gist_of_text(call.arguments)
        return frozenset((each.key, self._spelling(each.text)) for each in call.arguments)

    def _gist_of_draft(self, draft: Draft) -> _Gist:
        text = draft.arguments.text()
        return self._gist_of_text(text if isinstance(text, str) else draft.arguments.preview)

    def _gist_of_text(self, text: str) -> _Gist:
        value = self._read(text)
        value = self._read(value) if isinstance(value, str) else value
        if isinstance(value, dict):
            return frozenset((key, self._spelling(member)) for key, member in value.items())
        squeezed = re.sub(r"\s+", "", text)
        return _NOTHING if squeezed in ("", "{", "null") else frozenset([("", squeezed)])

    def _spelling(self, value: Any) -> str:
        value = self._read(value) if isinstance(value, str) else value
        return value.strip() if isinstance(value, str) else encode_sorted(value).decode()

    def _read(self, text: str) -> Any:
        self._budget.spend(2 + 2 * decoding_steps(text))
        read = read_literal(text, self._settings.max_depth)
        return read.value if isinstance(read, Decoded) else text


def _refuse_empty(drafts: list[Draft], fault: Fault = _EMPTY_BESIDE_TEXT) -> None:
    for draft in drafts:
        draft.fault = draft.fault or fault


def _in_text(doubt: str | None) -> Fault:
    cause = f", and {doubt}" if doubt else ""
    return Fault(IN_TEXT, f"The call was not run: it was written as text{cause}. {_AGAIN}")
