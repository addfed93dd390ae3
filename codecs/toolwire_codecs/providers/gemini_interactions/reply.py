"""The steps of an interaction that are no calls."""

from collections.abc import Hashable

from msgspec import Raw

from toolwire_codecs.dialect import ChoiceSink
from toolwire_codecs.providers.gemini_interactions.steps import ARGUMENT_DELTAS, SDK_UNKNOWN
from toolwire_codecs.replies import BlockKeys, Members, Words, items_in, members_in, text_in

_INPUTS = ("user_input", "function_result")


class Reply:
    def __init__(self, choice: ChoiceSink) -> None:
        self._choice = choice
        self._keys = BlockKeys()
        self._echo: Hashable = None  # the key of a step that shows the client's own input
        self.has_steps = False

    def start(self, index: int | None, body: Raw) -> None:
        key, step = self._keys.start(index), _opened(body)
        if text_in(step.get("type")) in _INPUTS:
            self._echo = key
            self._choice.unsay()  # what came before it in the timeline was an earlier turn
        else:
            self._read(key, step)

    def add(self, index: int | None, body: Raw) -> None:
        if (key := self._keys.of(index)) != self._echo:
            self._read(key, _opened(body))

    def add_arguments(self, index: int | None, text: str) -> None:
        """A fragment of the arguments of a tool that the provider runs."""
        if turn := self._choice.turn:
            turn.add("native", self._keys.of(index), text)

    def stop(self, index: int | None) -> None:
        if (turn := self._choice.turn) and (text := turn.take(key := self._keys.of(index))):
            turn.keep("native", key, opaque={"arguments": Raw(text)})

    def _read(self, key: Hashable, step: Members) -> None:
        kind, turn = text_in(step.get("type")), self._choice.turn
        self.has_steps = True
        if kind == "model_output":
            for position, content in enumerate(map(_opened, items_in(step.get("content")))):
                is_text = text_in(content.get("type")) == "text"
                self._read(key if is_text else (key, position), content)
        elif kind.startswith("text"):
            self._say("text", key, step)
            if turn and (citations := items_in(step.get("annotations"))):
                turn.keep("text", key, citations=citations)
        elif kind.startswith("thought"):
            for summary in (*items_in(step.get("summary")), step.get("content")):
                self._say("reasoning", key, members_in(summary))
            self._say("reasoning", key, step)
            if turn:
                turn.keep("reasoning", key, signature=text_in(step.get("signature")))
        elif turn and kind and kind not in ARGUMENT_DELTAS:
            turn.keep("native", key, opaque=step)

    def _say(self, kind: Words, key: Hashable, content: Members) -> None:
        self._choice.say(kind, text_in(content.get("text")), key)


def _opened(body: Raw) -> Members:
    step = members_in(body)
    return members_in(step.get("raw")) if text_in(step.get("type")) == SDK_UNKNOWN else step
