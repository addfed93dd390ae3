"""Find what looks like a call in an event of any shape, so that none vanishes unreported."""

import re
from collections.abc import Iterator

from msgspec import DecodeError

from toolwire_codecs.calls import Draft
from toolwire_codecs.json.raw import items, members, string

_CALL_WORD = r"(?:x[_-])?(?:tool[_-]?(?:call|use|invocation|input|request)|function[_-]?call)"
_MENTION = re.compile(b'"' + _CALL_WORD.encode())
_CALL_LABEL = re.compile(_CALL_WORD + r"(?!.*(?:result|output|response))", re.IGNORECASE)
_NAME_KEYS = ("name", "tool_name", "toolname", "toolcallname", "function_name")
# Definitions, an echo of the request, and arguments hold no call of this response.
_NOT_SEARCHED = frozenset(
    ("tools", "tool_choice", "messages", "instructions", "input", "arguments", "args", "parameters")
)
_MAX_DEPTH = 10
_MAX_CONTAINERS = 2000


def call_names_in(event: bytes, opened: int = 0, latest: Draft | None = None) -> set[str]:
    """The tools that an event seems to call.

    It is not searched if its names are those of the calls that it `opened`, or of the `latest`.
    """
    text = event.lower()
    if (names := text.count(b'name"')) <= opened:
        return set()
    known = latest.name if latest and latest.name.isascii() and latest.name.isidentifier() else ""
    if (known and names == event.count(b'name":"%b"' % known.encode())) or not _MENTION.search(
        text
    ):
        return set()
    try:
        return set(_names(event))
    except DecodeError:
        return set()


def _names(event: bytes) -> Iterator[str]:
    pending = [(event, False, 0)]
    for _ in range(_MAX_CONTAINERS):
        if not pending:
            return
        text, in_call, depth = pending.pop()
        if text.startswith(b"["):
            inside = [("", bytes(item)) for item in items(text)]
        else:
            inside = [(key, bytes(value)) for key, value in members(text).items()]
            words = {key.lower(): value for key, value in inside if value.startswith(b'"')}
            in_call = in_call or _is_call_label(string(words.get("type", b'""')))
            if in_call:
                yield from filter(None, (string(words[key]) for key in _NAME_KEYS if key in words))
        for key, value in inside if depth < _MAX_DEPTH else ():
            if value[:1] in b"[{" and key not in _NOT_SEARCHED:
                pending.append((value, in_call or _is_call_label(key), depth + 1))


def _is_call_label(text: str) -> bool:
    return _CALL_LABEL.match(text[:100]) is not None
