"""Carries changes over to the arguments' text, so that all else keeps its spelling.

The diagnostics are made here, as each change is written: there is no change without one.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from toolwire.normalize.spelled import Spellings
from toolwire.schemas.nodes import ARRAY, BOOLEAN, KIND_OF, NUMBER, OBJECT
from toolwire.schemas.wording import Place, pointer, show
from toolwire.schemas.work import Task, run
from toolwire_codecs.findings import Diagnostic
from toolwire_codecs.json.values import Decoded

# A token of compact JSON, and the comma or colon before it.
_TOKEN = re.compile(r'([,:]?)("(?:[^"\\]++|\\.)*+"|[\[\]{}]|[^\[\]{},:"]++)')
_DEPTH_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}
_COERCIONS = {
    NUMBER: ("coerced_number", "a number"),
    BOOLEAN: ("coerced_boolean", "a boolean"),
    ARRAY: ("coerced_array", "an array"),
    OBJECT: ("coerced_object", "an object"),
}
_Tokens = Iterator[re.Match[str]]


def rewrite(
    source: Decoded, value: Any, spellings: Spellings, detailed: int
) -> tuple[str, list[Diagnostic]]:
    """The text of `value`, a coerced `source`. Diagnostics after the first `detailed` are bare."""
    writer = _Writer(spellings, detailed)
    run(writer.write_whole(source, value, None))
    return "".join(writer.pieces), writer.diagnostics


class _Writer:
    def __init__(self, spellings: Spellings, detailed: int) -> None:
        self._spelled = spellings.known
        self._detailed = detailed
        self._bare: dict[str, Diagnostic] = {}
        self.pieces: list[str] = []
        self.diagnostics: list[Diagnostic] = []

    def write_whole(self, source: Decoded, new: Any, place: Place) -> Task[None]:
        tokens = _TOKEN.finditer(source.compact.decode())
        yield self._write_container(next(tokens)[2], tokens, source.value, new, place)

    def _write_container(
        self, opening: str, tokens: _Tokens, old: Any, new: Any, place: Place
    ) -> Task[None]:
        pieces = self.pieces
        pieces.append(opening)
        separator = ""
        key: Any = -1
        while (token := next(tokens)[2]) not in "]}":
            if opening == "[":
                key += 1
                pieces.append(separator)
            else:
                name, token = token, next(tokens)[2]
                key = json.loads(name) if "\\" in name else name[1:-1]
                if key not in new:
                    self._note("dropped_null", (place, key), None, "")
                    continue
                pieces.append(f"{separator}{name}:")
            separator = ","
            before, after = old[key], new[key]
            if before is after:
                self._copy(token, tokens)
            elif not isinstance(before, str):
                yield self._write_container(token, tokens, before, after, (place, key))
            else:
                spelled = self._spelled[before]
                assert spelled is not None
                code, noun = _COERCIONS[KIND_OF[type(after)]]
                self._note(code, (place, key), before, noun)
                if spelled.value is after:
                    pieces.append(spelled.compact.decode())
                else:
                    yield self.write_whole(spelled, after, (place, key))
        pieces.append(token)

    def _copy(self, first: str, tokens: _Tokens) -> None:
        self.pieces.append(first)
        depth = _DEPTH_STEP.get(first, 0)
        while depth:
            token = next(tokens)
            self.pieces.append(token[0])
            depth += _DEPTH_STEP.get(token[2], 0)

    def _note(self, code: str, place: Place, text: str | None, noun: str) -> None:
        if len(self.diagnostics) >= self._detailed:
            if code not in self._bare:
                self._bare[code] = Diagnostic(code, "", "One more change of this kind.")
            self.diagnostics.append(self._bare[code])
        elif text is None:
            message = "Dropped a null from an optional property that does not allow it."
            self.diagnostics.append(Diagnostic(code, pointer(place), message))
        else:
            message = f"Read the string {show(text, 60)} as {noun}."
            self.diagnostics.append(Diagnostic(code, pointer(place), message))
