"""A Chat call with the labels that it has gone by, and the last look at a choice's calls."""

from typing import TypeAlias

from toolwire.settings import Settings
from toolwire.streams.joining import read_arguments
from toolwire.streams.naming import NamePieces
from toolwire_codecs.calls import Draft
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.values import Decoded, decode, same_value

Index: TypeAlias = int | str | None

# How text that needs a repair ends: with its brace, a code fence or an end-of-call token.
_REPAIRABLE_ENDS = ("}", "```", ">")


class Labelled:
    def __init__(self, draft: Draft, index: Index, position: int) -> None:
        self.draft = draft
        self.index = index
        self.position = position
        self.name = NamePieces(draft)
        self.named_late = False
        self.named_with_text = False
        self.displaced: Labelled | None = None  # the earlier call under the same index
        self.may_repeat: Labelled | None = None
        self.took_from = 0  # it took text that any of this many first calls might have owned
        self._looked_whole = (0, False)

    @property
    def blank(self) -> bool:
        return self.draft.arguments.blank

    @property
    def closed(self) -> bool:
        structure = self.draft.arguments.structure
        return self._looks_whole() if structure.broken else structure.closed

    @property
    def complete(self) -> bool:
        """Closed, and more than the `{}` that some servers send as a placeholder."""
        structure = self.draft.arguments.structure
        return self.closed and (structure.broken or not structure.last_is_empty)

    def says(self, text: str) -> bool:
        """Whether `text` is these arguments again, however it is spelled."""
        arguments = self.draft.arguments
        other = decode(text, arguments.max_depth)
        if isinstance(other, Fault):
            return False
        own = (
            decode(t, arguments.max_depth)
            for t in ("".join(arguments.pieces), *arguments.pieces[-1:])
        )
        return any(_same(other, decoded) for decoded in own)

    def _looks_whole(self) -> bool:
        """For text that is not JSON as it stands: snapshots, or syntax that may be repaired."""
        arguments = self.draft.arguments
        pieces = arguments.pieces
        if pieces and self._looked_whole[0] != arguments.size:
            if len(pieces) > 1 and pieces[-1].startswith(pieces[-2]):
                whole = not isinstance(decode(pieces[-1], arguments.max_depth), Fault)
            else:
                whole = pieces[-1].rstrip().endswith(_REPAIRABLE_ENDS)
            self._looked_whole = arguments.size, whole
        return self._looked_whole[1]


def review(calls: list[Labelled], settings: Settings) -> None:
    """Drop repeats, and doubt each empty call whose arguments may have gone to a neighbour.

    That is the commonest way to be wrong, because such a call would run as `{}`.
    """
    values = {call: read_arguments(call.draft.arguments, settings).result for call in calls}
    for call in calls:
        _drop_if_repeat(call, values)
    calls = [call for call in calls if not call.draft.dropped]
    robbed = max((call.took_from for call in calls if isinstance(values[call], Fault)), default=0)
    nameless = {call.index for call in calls if not call.draft.name and not call.blank}
    named = [call for call in calls if call.draft.name]
    following: dict[Index, Labelled] = {}  # the next call under each index and id
    for rank, call in reversed(list(enumerate(named))):
        labels = (call.index, f"id {call.draft.id or call.position}")
        successors = [following[label] for label in labels if label in following]
        following.update(dict.fromkeys(labels, call))
        reopened = call.blank and any(
            later.draft.name == call.draft.name
            and later.named_with_text
            and not _is_empty(values[later])
            for later in successors
        )
        if reopened or (_is_empty(values[call]) and (call.position < robbed or rank in nameless)):
            call.draft.doubt("its arguments may have gone to the call beside it")


def _is_empty(value: Decoded | Fault) -> bool:
    return isinstance(value, Decoded) and value.value == {}


def _drop_if_repeat(call: Labelled, values: dict[Labelled, Decoded | Fault]) -> None:
    original = call.may_repeat
    if original and original.draft.dropped:
        original = call.may_repeat = original.may_repeat
    if original is None or len({original.draft.id, call.draft.id} - {""}) > 1:
        return
    if call.blank or _same(values[call], values[original]):
        call.draft.dropped = True
        original.draft.note("repeat_dropped", "The call came twice, and counts once.")


def _same(a: Decoded | Fault, b: Decoded | Fault) -> bool:
    return isinstance(a, Decoded) and isinstance(b, Decoded) and same_value(a.value, b.value)
