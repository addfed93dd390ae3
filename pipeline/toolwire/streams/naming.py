"""A tool's name, from pieces that may repeat it, extend it or split it."""

from collections.abc import Callable, Collection

from toolwire_codecs.calls import Draft

_LONGEST = 2048


class NamePieces:
    """Keeps both readings of the pieces until the declared tools can decide between them."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._last = self._joined = draft.name
        self._restating = True  # each piece equals or extends the one before

    def add(self, piece: str) -> None:
        self._restating = self._restating and piece.startswith(self._last)
        self._last = piece
        if len(self._joined) <= _LONGEST:
            self._joined += piece
        self._draft.name = piece if self._restating else self._joined

    def settle(self, declared_tools: Callable[[], Collection[str]]) -> None:
        draft = self._draft
        if self._joined == self._last:
            return
        declared = declared_tools()
        if self._restating and self._joined in declared:
            if draft.name in declared:
                draft.doubt("the pieces of its name spell either of two tools")
                return
            draft.name = self._joined
        if draft.name == self._joined:
            draft.note("name_joined", "The name came in pieces, which were joined.")
        else:
            draft.note("name_repeated", "The name came more than once, and counts once.")
