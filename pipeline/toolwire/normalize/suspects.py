"""Arguments that their schema accepts, though the tool would not get what the model meant to pass.

A quick look at the text and the keys clears nearly every call. The others are walked beside their
schema, since a key is declared, misspelled or plain data only at its own place.
"""

from collections.abc import Collection
from typing import Any

from toolwire.normalize import markup
from toolwire.normalize.coercion import StringDecoder, TooDeepError
from toolwire.schemas.errors import Place, pointer, show
from toolwire.schemas.graph import OBJECT, Node
from toolwire.schemas.limits import BYTES_PER_STEP, Budget, Task, run
from toolwire.schemas.spellings import WRAPPERS, fold
from toolwire.schemas.toolbox import CompiledTool
from toolwire.schemas.validator import (
    VISIT_STEPS,
    Validator,
    candidates,
    member_schemas,
    members,
)
from toolwire_codecs.findings import Diagnostic
from toolwire_codecs.json.values import Decoded

_STEPS_PER_TAG = 4
_LESS_THAN = ord("<")  # a number is found in bytes faster than bytes are


def may_be_suspect(decoded: Decoded, tool: CompiledTool) -> bool:
    """False only if `SuspectFinder` would find nothing. Its cost is linear, like decoding's."""
    compact, value, root = decoded.compact, decoded.value, tool.root
    has_tags = _LESS_THAN in compact or compact.find(b"\\u003") >= 0  # Go escapes every "<"
    if not has_tags:
        if root is None or not tool.spellings.folded:
            return False
        if type(value) is dict and value.keys() <= root.names and compact.find(b"{", 1) < 0:
            return False
    keys: set[str] = set()
    values: list[Any] = [value]
    for item in values:  # grows as it is read
        if type(item) is dict:
            keys.update(item)
            values += item.values()
            if has_tags and any(type(v) is str and f"</{k}>" in v for k, v in item.items()):
                return True
        elif type(item) is list:
            values += item
        elif has_tags and type(item) is str and markup.MARKUP.search(item):
            return True
    return (has_tags and any(map(markup.IN_KEY.search, keys))) or tool.spellings.may_mislead(keys)


class SuspectFinder:
    """Serves one call."""

    def __init__(self, strings: StringDecoder, validator: Validator, budget: Budget) -> None:
        self._strings = strings
        self._validator = validator
        self._budget = budget

    def first(self, root: Node | None, value: Any) -> Diagnostic | None:
        if isinstance(value, str):
            return self._in_string(value, None, ())
        if not isinstance(value, dict | list):
            return None
        return run(self._in_container([root] if root else [], value, None))

    def _in_container(self, nodes: list[Node], value: Any, place: Place) -> Task[Diagnostic | None]:
        budget = self._budget
        parts = yield from self._applying(nodes, value)
        declared = _declared(parts, budget) if isinstance(value, dict) else {}
        absent = [name for name in declared if name not in value]
        has_others = len(value) + len(absent) > len(declared)
        unset = (name for name in declared if value.get(name) is None) if has_others else ()
        spelled = {fold(name): name for name in unset}
        budget.spend(len(value) * max(len(parts), 1) + len(spelled))
        for key, member in members(value):
            here = (place, key)
            schemas = [inner for part in parts for inner in member_schemas(part, key, budget)]
            found = None
            if isinstance(key, str) and key not in declared:
                # Where a schema says what other keys hold, they are the keys of a map.
                in_map = not declared or any(schema.is_demanding for schema in schemas)
                found = _in_key(key, here, in_map=in_map)
                if not (found or in_map):
                    found = self._misplaced(key, member, spelled, here)
            if not found and isinstance(member, str):
                is_listed = any(schema.choices is not None for schema in schemas)
                found = None if is_listed else self._in_string(member, here, absent)
            elif not found and isinstance(member, dict | list) and member:
                found = yield self._in_container(schemas, member, here)
            if found:
                return found
        return None

    def _applying(self, nodes: list[Node], value: Any) -> Task[list[Node]]:
        """`nodes`, which accept the value, and those of their subschemas that have a say in it."""
        parts = list(dict.fromkeys(nodes))
        seen = set(parts)
        for part in parts:  # grows as it is read
            inner = [*part.all_of, *filter(None, [part.condition])]
            if part.condition or part.dependent:
                inner += yield from self._validator.conditional(part, value)
            for union in part.unions:
                branches, _ = candidates(union, value, self._budget)
                for branch in branches:
                    if len(branches) == 1 or not (yield self._validator.check(branch, value)):
                        inner.append(branch)
            self._budget.spend(1 + len(inner))
            parts += (node for node in dict.fromkeys(inner) if node not in seen)
            seen.update(inner)
        return parts

    def _misplaced(
        self, key: str, member: Any, spelled: dict[str, str], place: Place
    ) -> Diagnostic | None:
        """`spelled` has the absent and null properties, by their folded names."""
        self._budget.spend(len(key) // BYTES_PER_STEP)
        if meant := spelled.get(fold(key)):
            message = f"{show(key)} is not a property, so the tool would not get {show(meant)}."
            return Diagnostic("suspect_key", pointer(place), f"{message} Use that spelling.")
        wrapped = [member] if fold(key) in WRAPPERS else []
        for inside in wrapped:  # grows as it is read
            try:
                held = self._strings.read(inside, OBJECT) if isinstance(inside, str) else None
            except TooDeepError:
                continue
            found = held.value if held else inside
            if not isinstance(found, dict):
                continue
            self._budget.spend(VISIT_STEPS + len(found))
            if meant := next(filter(None, map(spelled.get, map(fold, found))), None):
                message = f"{show(key)} is not a property, so the tool would not get {show(meant)}."
                advice = "Pass what it holds without that wrapper."
                return Diagnostic("suspect_wrapper", pointer(place), f"{message} {advice}")
            wrapped += (found[name] for name in WRAPPERS if name in found)
        return None

    def _in_string(self, text: str, place: Place, absent: Collection[str]) -> Diagnostic | None:
        self._budget.spend(len(text) // BYTES_PER_STEP)
        if "<" not in text:
            return None
        tags = len(markup.MARKUP.findall(text))
        self._budget.spend(VISIT_STEPS + tags * _STEPS_PER_TAG + text.count("`") // 8 + len(absent))
        key = place[1] if place and isinstance(place[1], str) else None
        tag = markup.leftover(text, key, set(absent))
        return _has_markup("string", tag, place) if tag else None


def _declared(parts: list[Node], budget: Budget) -> dict[str, None]:
    names = dict.fromkeys(name for part in parts for name in (*part.properties, *part.required))
    budget.spend(sum(len(part.properties) + len(part.required) for part in parts) // 4)
    return names


def _in_key(key: str, place: Place, *, in_map: bool) -> Diagnostic | None:
    tag = markup.IN_KEY.search(key)
    if tag and (not in_map or markup.is_glued(key)):
        return _has_markup("key", tag[0], place)
    return None


def _has_markup(noun: str, tag: str, place: Place) -> Diagnostic:
    message = (
        f"This {noun} holds {show(tag)}, which is markup of the call itself, so an argument may be "
        "cut short or lost. Leave the markup out, and pass each argument by itself."
    )
    return Diagnostic("suspect_markup", pointer(place), message)
