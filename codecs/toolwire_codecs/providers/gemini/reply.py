"""The parts of a candidate that are no calls.

A stream cuts one part into many, with its signature on the first or the last. They are joined
again, as a whole response has them, but two signatures never share a part.
"""

from msgspec import Raw

from toolwire_codecs.dialect import ChoiceSink
from toolwire_codecs.providers.gemini import camel_case
from toolwire_codecs.replies import (
    Members,
    Words,
    items_in,
    members_at,
    members_in,
    text_in,
    without,
)


class Reply:
    def __init__(self, choice: ChoiceSink) -> None:
        self._choice = choice
        self._key = self._text_key = 0
        self._kind: Words | None = None  # of the part that more text may follow
        self._signed = False

    def say(self, text: str, signature: Raw | None = None, *, thought: bool) -> None:
        signed = text_in(signature)
        if not (text or signed):
            return
        kind: Words = "reasoning" if thought else "text"
        if kind != self._kind or (signed and self._signed):
            self._key, self._kind, self._signed = self._key + 1, kind, False
        self._choice.say(kind, text, self._key)
        if not thought:
            self._text_key = self._key
        if signature and signed:
            self._signed = True
            if (turn := self._choice.turn) and thought:
                turn.keep(kind, self._key, signature=signed)
            elif turn:
                turn.keep(kind, self._key, opaque={"thoughtSignature": signature})

    def end_part(self) -> None:
        self._kind = None

    def keep_native(self, body: Raw, signature: Raw) -> None:
        part = without(_respelled(members_in(body)), "text", "thoughtSignature")
        if not part.keys() - {"thought"}:
            self.say("", signature, thought=part.get("thought") == Raw(b"true"))
        elif turn := self._choice.turn:
            self._key, self._kind = self._key + 1, None
            signed = {"thoughtSignature": signature} if text_in(signature) else {}
            turn.keep("native", self._key, opaque=part | signed)

    def cite(self, candidate: Raw) -> None:
        """Sources are given for the candidate, and are kept with its latest text."""
        fields = _respelled(members_in(candidate))
        sources = [fields.get(name) for name in ("groundingMetadata", "citationMetadata")]
        citations = [source for source in sources if source and members_in(source)]
        if citations and self._text_key and (turn := self._choice.turn):
            turn.keep("text", self._text_key, citations=citations)


def parts_of(candidate: Raw) -> list[Raw]:
    return items_in(members_at(candidate, "content").get("parts"))


def _respelled(fields: Members) -> dict[str, Raw]:
    return {camel_case(key): fields[key] for key in fields}
