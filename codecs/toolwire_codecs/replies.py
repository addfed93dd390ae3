"""What readers share for the rest of a reply: its text, reasoning and the provider's own parts.

Text never costs a call, so nothing here raises: a field of the wrong shape counts as empty.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Literal, Protocol, TypeAlias

import msgspec
from msgspec import DecodeError, Raw

from toolwire_codecs.calls import Draft
from toolwire_codecs.json.raw import NULL, items, members, string

Words: TypeAlias = Literal["text", "reasoning"]
PartKind: TypeAlias = Literal["text", "reasoning", "native"]
Members: TypeAlias = Mapping[str, Raw]

_decode_text = msgspec.json.Decoder(str | None).decode


class TurnSink(Protocol):
    """One choice's reply. A part is known by its kind and key, and stands where it first came."""

    def keep(
        self,
        kind: PartKind,
        key: Hashable,
        *,
        text: str | None = None,
        signature: str = "",
        opaque: Members | None = None,
        citations: Iterable[Raw] = (),
    ) -> None:
        """`text` replaces the part's text. All else is added to what the part has."""

    def add(self, kind: PartKind, key: Hashable, text: str) -> None:
        """More text, even none. A native part's is JSON, and it is unfinished until `take`."""

    def take(self, key: Hashable) -> bytes:
        """Remove and return what was added to a native part."""

    def place(self, draft: Draft, opaque: Members | None = None) -> None:
        """A call stands here, unless it has a place already."""

    def clear(self) -> None:
        """The provider is about to tell the whole reply again."""


class BlockKeys:
    """Keys for numbered blocks. Some servers give several blocks one number, or none."""

    __slots__ = ("_highest", "_round")

    def __init__(self) -> None:
        self._highest, self._round = -1, 0

    def start(self, index: int | None) -> Hashable:
        self._round += (index or 0) <= self._highest
        self._highest = index or 0
        return self._round, index

    def of(self, index: int | None) -> Hashable:
        return self._round, index


def text_in(value: Raw | None) -> str:
    if not value:
        return ""
    try:
        return _decode_text(value) or ""
    except (ValueError, RecursionError):
        data = bytes(value)  # half a character, bad UTF-8, or no string
        return string(data.decode(errors="replace").encode()) if data.startswith(b'"') else ""


def members_in(value: bytes | Raw | None) -> dict[str, Raw]:
    """An object's members, without those that are null."""
    try:
        found = members(value) if value else {}
    except DecodeError:
        return {}
    return {key: member for key, member in found.items() if member != NULL}


def members_at(value: bytes | Raw, *path: str) -> dict[str, Raw]:
    found = members_in(value)
    for key in path:
        found = members_in(found.get(key))
    return found


def items_in(value: Raw | None) -> list[Raw]:
    try:
        return items(value) if value and value != NULL else []
    except DecodeError:
        return []


def without(fields: Members, *keys: str) -> dict[str, Raw]:
    return {key: value for key, value in fields.items() if key not in keys}


def as_object(fields: Members) -> Raw:
    pairs = (b"%b:%b" % (_quoted(key), bytes(value)) for key, value in fields.items())
    return Raw(b"{%b}" % b",".join(pairs))


def as_string(text: str) -> Raw:
    return Raw(_quoted(text))


def _quoted(text: str) -> bytes:
    return msgspec.json.encode(text.encode(errors="replace").decode())
