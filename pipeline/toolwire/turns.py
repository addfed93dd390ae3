"""The parts of each choice's reply, kept in order while the stream runs.

A part is kept whole or not at all: half of a signed part would be refused, and half a text would
pass for all of it.
"""

from collections.abc import Hashable, Iterable, Sequence

from msgspec import DecodeError, Raw

from toolwire.envelopes import AssistantTurn, TurnPart
from toolwire_codecs.calls import Draft
from toolwire_codecs.findings import Diagnostic, encodable
from toolwire_codecs.json.values import compact_member
from toolwire_codecs.replies import Members, PartKind

_PART_OVERHEAD = 400
_MEMBER_OVERHEAD = 150  # of a citation or an opaque field


def text_omitted(cause: str) -> Diagnostic:
    return Diagnostic("text_omitted", "", f"Some of the reply is left out of `turns`: {cause}.")


_TOO_LONG = text_omitted("it is larger than max_turn_bytes")
_NO_MEMORY = text_omitted("max_buffered_bytes was reached")
_MALFORMED = text_omitted("a part is malformed, or was cut off")
_LOST = text_omitted("events were lost or mixed, so no signature can be trusted")


class Allowance:
    """The bytes that all the choices of one stream may keep."""

    __slots__ = ("is_shed", "limit", "used")

    def __init__(self, limit: int) -> None:
        self.limit, self.used = limit, 0
        self.is_shed = False  # its text was given up to `max_buffered_bytes`

    def close(self) -> None:
        """Nothing more fits, whatever is freed later."""
        self.limit = 0

    def shed(self) -> None:
        self.close()
        self.is_shed = True


class _Part:
    __slots__ = ("citations", "dropped", "kind", "opaque", "signature", "size", "text")

    def __init__(self, kind: PartKind | None) -> None:
        self.kind = kind  # None for a call
        self.dropped = False
        self.empty()

    def empty(self) -> None:
        self.text: bytearray | None = None
        self.signature = bytearray()
        self.opaque: dict[str, Raw] = {}
        self.citations: list[Raw] = []
        self.size = 0


class TurnBuilder:
    """The readers' `TurnSink`. `omission` says why the turn is incomplete, if it is."""

    __slots__ = ("_allowance", "_charged", "_parts", "omission")

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._parts: dict[Hashable, _Part] = {}
        self._charged = 0
        self.omission: Diagnostic | None = None

    def add(self, kind: PartKind, key: Hashable, text: str) -> None:
        if part := self._part(kind, key):
            if part.text is None:
                part.text = bytearray()
            self._grow(part, _extend(part.text, text))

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
        if not (part := self._part(kind, key)):
            return
        growth = 0
        if text is not None:
            growth -= len(part.text or b"")
            part.text = bytearray()
            growth += _extend(part.text, text)
        if signature and (piece := signature.encode(errors="replace")) != part.signature:
            part.signature += piece
            growth += len(piece)
        try:
            growth += _update(part.opaque, opaque or {})
            for citation in citations:
                part.citations.append(Raw(compact_member(citation, "citation")))
                growth += len(part.citations[-1]) + _MEMBER_OVERHEAD
        except DecodeError:
            self._drop(part, _MALFORMED)
        else:
            self._grow(part, growth)

    def take(self, key: Hashable) -> bytes:
        part = self._parts.get(("native", key))
        if part is None or part.text is None:
            return b""
        text, part.text = bytes(part.text), None
        self._grow(part, -len(text))
        return text

    def place(self, draft: Draft, opaque: Members | None = None) -> None:
        part = self._parts.setdefault(draft, _Part(None))
        if opaque and not part.dropped:
            try:
                self._grow(part, _update(part.opaque, opaque))
            except DecodeError:
                self._drop(part, _MALFORMED)

    def clear(self) -> None:
        self._charge(-self._charged)
        self._parts = {}
        if not self._allowance.is_shed:
            self.omission = None

    def shed(self) -> None:
        """Let go of all but the calls' places."""
        parts = self._parts
        if any(part.size for part in parts.values()):
            self.omission = _NO_MEMORY
        self._parts = {key: _Part(None) for key, part in parts.items() if part.kind is None}
        self._charge(-self._charged)

    def close(self, choice: int, calls: Sequence[Draft], *, lost: bool) -> AssistantTurn:
        """`calls` are those that were released, by index."""
        indexes: dict[Hashable, int] = {draft: index for index, draft in enumerate(calls)}
        for draft in calls:
            self.place(draft)
        parts = []
        for key, part in self._parts.items():
            if part.kind is None:
                if key in indexes:
                    parts.append(TurnPart("call", index=indexes[key], opaque=part.opaque))
            elif part.kind == "native" and part.text is not None:
                self._drop(part, _MALFORMED)
            elif lost and part.signature:
                self._drop(part, _LOST)
            elif part.size:
                parts.append(_published(part, part.kind))
        return AssistantTurn(choice, parts, incomplete=lost or self.omission is not None)

    def _part(self, kind: PartKind, key: Hashable) -> _Part | None:
        part = self._parts.get((kind, key))
        if part is None:
            allowance = self._allowance
            if allowance.used + _PART_OVERHEAD > allowance.limit:
                self.omission = self.omission or (_NO_MEMORY if allowance.is_shed else _TOO_LONG)
                allowance.close()  # or its later pieces might find room
                return None
            part = self._parts[kind, key] = _Part(kind)
            self._charge(_PART_OVERHEAD)
        return None if part.dropped else part

    def _grow(self, part: _Part, size: int) -> None:
        part.size += size
        self._charge(size)
        if size > 0 and self._allowance.used > self._allowance.limit:
            self._drop(part, _TOO_LONG)

    def _drop(self, part: _Part, notice: Diagnostic) -> None:
        self._charge(-part.size)
        part.empty()
        part.dropped = True
        self.omission = self.omission or notice

    def _charge(self, size: int) -> None:
        self._charged += size
        self._allowance.used += size


def _extend(buffer: bytearray, text: str) -> int:
    """Returns the growth. A character may come as two surrogates, in two pieces."""
    before = len(buffer)
    try:
        buffer += text.encode()
    except UnicodeEncodeError:
        if buffer[-3:-2] == b"\xed":
            text = buffer[-3:].decode(errors="surrogatepass") + text
            del buffer[-3:]
        buffer += _joined(text, "surrogatepass").encode(errors="surrogatepass")
    return len(buffer) - before


def _joined(text: str, errors: str) -> str:
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", errors)


def _update(opaque: dict[str, Raw], fields: Members) -> int:
    """Returns the growth. Raises `DecodeError`."""
    growth = 0
    for name, value in fields.items():
        key, compact = encodable(name), Raw(compact_member(value, name))
        overhead = len(key) + _MEMBER_OVERHEAD
        growth += len(compact) + (-len(opaque[key]) if key in opaque else overhead)
        opaque[key] = compact
    return growth


def _published(part: _Part, kind: PartKind) -> TurnPart:
    text = None if part.text is None else part.text.decode(errors="surrogatepass")
    if text and not text.isascii():
        text = _joined(text, "replace")
    return TurnPart(
        kind,
        text=text or "" if kind == "text" else text,
        signature=part.signature.decode() or None,
        citations=part.citations,
        opaque=part.opaque,
    )
