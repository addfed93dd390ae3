"""Vertex's partial arguments: values addressed by JSON Path, put back together as JSON text."""

import json
import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from toolwire_codecs.calls import Draft, truncated
from toolwire_codecs.dialect import ABSENT, argument_text, value_text
from toolwire_codecs.findings import Fault, encodable
from toolwire_codecs.json.arguments import join_pieces
from toolwire_codecs.json.raw import members
from toolwire_codecs.json.values import decode, too_deep

_STEP = re.compile(
    r"""\.([^.\[\]]+)|\[([0-9]{1,9})\]|\['((?:[^'\\]|\\.)*+)'\]|\["((?:[^"\\]|\\.)*+)"\]""",
    re.DOTALL,
)
_QUOTING = re.compile(r'\\.|"', re.DOTALL)
_NODE_OVERHEAD = 100


class PartialArg(Struct, gc=False, rename="camel"):
    json_path: str | None = None
    string_value: str | None = None
    number_value: Raw = ABSENT
    bool_value: bool | None = None
    null_value: Raw = ABSENT
    will_continue: bool | None = None
    snake_path: str | None = msgspec.field(default=None, name="json_path")
    snake_string: str | None = msgspec.field(default=None, name="string_value")
    snake_number: Raw = msgspec.field(default=ABSENT, name="number_value")
    snake_bool: bool | None = msgspec.field(default=None, name="bool_value")
    snake_null: Raw = msgspec.field(default=ABSENT, name="null_value")
    snake_continue: bool | None = msgspec.field(default=None, name="will_continue")


class _Text:
    def __init__(self) -> None:
        self.pieces: list[str] = []


class _ConflictError(Exception):
    pass


class PartialArguments:
    """Builds one call's arguments. Leaves are literals (`str`) or growing strings (`_Text`)."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._root: dict[str, Any] = {}
        self._open: dict[str, _Text] = {}
        self._size = 0  # never more than the size of the text that `flush` makes
        self._flushed = False

    def add_members(self, args: Raw) -> None:
        whole = decode(value_text(args), self.draft.arguments.max_depth)
        if isinstance(whole, Fault):
            self.draft.fault = self.draft.fault or whole
            return
        for key, value in members(args).items():
            self._place([key], value_text(value))

    def add(self, piece: PartialArg) -> None:
        path = piece.json_path or piece.snake_path or ""
        string = piece.snake_string if piece.string_value is None else piece.string_value
        literal, goes_on = _literal(piece), piece.will_continue or piece.snake_continue
        if self._flushed:
            self.draft.arguments.feed(string or literal or "")  # only to be counted
            return
        text = self._open.pop(path, None)
        was_open = text is not None
        if text is not None and literal not in (None, "null"):
            self.draft.doubt("a string in its arguments went on as another type")
        elif text is None and string is not None:
            text = _Text()
            self._place(_steps(path), text)
        elif text is None and literal is not None:
            self._place(_steps(path), literal)
        elif text is None and not goes_on:
            self.draft.doubt("a piece of its arguments has no value of a known kind")
        if text is not None:
            text.pieces.append(string or "")
            self._grow(len(string or ""))
            if goes_on:
                self.draft.held_bytes += 0 if was_open else len(path)
                self._open[path] = text

    def flush(self) -> None:
        if self._flushed:
            return
        self._flushed = True
        self.draft.arguments.feed(_write(self._root))
        self.draft.held_bytes = 0
        self._root = {}
        if self._open and self._size <= self.draft.arguments.max_bytes:
            self.draft.fault = self.draft.fault or truncated("a string in it never ended")

    def _grow(self, size: int) -> None:
        self._size += size
        self.draft.held_bytes += size + _NODE_OVERHEAD
        if self._size > self.draft.arguments.max_bytes:
            self.flush()

    def _place(self, steps: list[str | int] | None, leaf: str | _Text) -> None:
        draft = self.draft
        if not steps:
            unreadable = Fault("invalid_json", "A piece of the arguments has an unreadable path.")
            draft.fault = draft.fault or unreadable
        elif len(steps) > draft.arguments.max_depth:
            draft.fault = draft.fault or too_deep(draft.arguments.max_depth)
        elif not self._flushed:
            try:
                self._grow(self._descend(steps, leaf))
            except _ConflictError:
                draft.doubt("the pieces of its arguments contradict each other or leave a hole")

    def _descend(self, steps: list[str | int], leaf: str | _Text) -> int:
        """Put `leaf` in the tree, and return how many characters that adds at least."""
        node: Any = self._root
        added = 0
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            child: Any = leaf if following is None else [] if isinstance(following, int) else {}
            if isinstance(node, dict) and isinstance(step, str):
                is_new = step not in node
                node = node.setdefault(step, child)
            elif isinstance(node, list) and isinstance(step, int) and step <= len(node):
                is_new = step == len(node)
                node += [child] * is_new
                node = node[step]
            else:
                raise _ConflictError
            if is_new:
                added += (len(step) + 3 if isinstance(step, str) else 0) + 1
                self.draft.held_bytes += _NODE_OVERHEAD
        if node != leaf:
            raise _ConflictError
        return added + (len(leaf) - 1 if added and isinstance(leaf, str) else 0)


def _literal(piece: PartialArg) -> str | None:
    for number in (piece.number_value, piece.snake_number):
        if number and bytes(number) != b"null":
            return value_text(number)
    truth = piece.snake_bool if piece.bool_value is None else piece.bool_value
    if truth is not None:
        return "true" if truth else "false"
    return "null" if piece.null_value or piece.snake_null else None


def _steps(path: str) -> list[str | int] | None:
    if not path.startswith("$"):
        return None
    steps: list[str | int] = []
    position = 1
    while match := _STEP.match(path, position):
        position = match.end()
        if match[1] or match[2]:
            steps.append(match[1] or int(match[2]))
        else:
            quoted = _QUOTING.sub(_as_json_escape, match[3] or match[4] or "")
            steps.append(argument_text(encodable(f'"{quoted}"').encode()))
    return steps if position == len(path) else None


def _as_json_escape(match: re.Match[str]) -> str:
    return {"\\'": "'", '"': '\\"'}.get(match[0], match[0])


def _write(node: Any) -> str:
    if isinstance(node, dict):
        pairs = [f"{json.dumps(key, ensure_ascii=False)}:{_write(node[key])}" for key in node]
        return "{" + ",".join(pairs) + "}"
    if isinstance(node, list):
        return "[" + ",".join(map(_write, node)) + "]"
    if isinstance(node, _Text):
        return json.dumps(join_pieces(node.pieces), ensure_ascii=False)
    return str(node)
