"""Decide which call a Chat fragment belongs to, when its labels cannot be trusted.

A well-formed stream opens each call with an id, a name and a fresh index, and goes on under that
index. Servers also reuse, drop and shift indexes, and drop, repeat and change ids and names. Each
such departure is a rule below that leaves a diagnostic. Where a fragment has two readings, every
call that it might belong to is rejected.
"""

from collections.abc import Callable, Collection
from itertools import pairwise
from typing import TypeAlias

from toolwire.calls.joining import read_arguments
from toolwire.schemas.limits import Budget
from toolwire.settings import Settings
from toolwire_codecs.calls import Draft
from toolwire_codecs.dialect import CALLS_PER_STEP
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.values import Decoded, decode, same_value

Index: TypeAlias = int | str | None

# How text that needs a repair ends: with its brace, a code fence or an end-of-call token.
_REPAIRABLE_ENDS = ("}", "```", ">")
_NAMED_AGAIN = {"name_repeated", "repeat_dropped"}
_MAX_ALIASES = 256
_LONGEST_NAME = 2048
_LABEL_BYTES = 500
_ROUTING_STEPS = 6
_STEPS_PER_LOOK = 3  # at whether a call's text is closed


class _Labelled:
    """A call, with the labels that it has gone by."""

    def __init__(self, draft: Draft, index: Index, position: int) -> None:
        self.draft = draft
        self.index = index
        self.position = position
        self.name = _NamePieces(draft)
        self.opened_with_name = bool(draft.name)
        self.opened_with_id = bool(draft.id)
        self.opened_with_index = index is not None
        self.restated = False  # its text is more than one value
        self.interrupted = False  # another call's fragment came between two of its own
        self.shares_id = False
        self.named_late = False
        self.named_with_text = False
        self.displaced: _Labelled | None = None  # the earlier call under the same index
        self.may_repeat: _Labelled | None = None
        self.took_from = 0  # it took text that any of this many first calls might have owned
        self._looked_whole = (0, False)

    @property
    def well_labelled(self) -> bool:
        draft = self.draft
        own_labels = draft.id and draft.name and self.index == self.position and not self.shares_id
        return bool(own_labels) and draft.notes.keys() <= {"id_repeated", "name_repeated"}

    @property
    def loosely_tied(self) -> bool:
        """Some of its text came under labels that did not say whose it was."""
        notes = self.draft.notes
        return (
            self.opened_unlabelled
            or (self.out_of_place and ("index_changed" in notes or "name_joined" in notes))
            or (self.displaced is not None and self.restated)
        )

    @property
    def relabelled(self) -> bool:
        """An index that comes late, and is the one that was due, is no new label."""
        notes = self.draft.notes
        moved = "index_changed" in notes and (self.opened_with_index or self.out_of_place)
        return moved or "id_changed" in notes

    @property
    def opened_unlabelled(self) -> bool:
        return not (self.opened_with_name or self.opened_with_id)

    @property
    def out_of_place(self) -> bool:
        return self.index != self.position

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


_Values: TypeAlias = dict[_Labelled, Decoded | Fault]


def _need_review(calls: list[_Labelled]) -> bool:
    if not all(call.well_labelled for call in calls):
        return True
    some_are_blank = any(call.blank for call in calls)
    return some_are_blank and any(call.draft.arguments.structure.values > 1 for call in calls)


def _labels_are_unsound(calls: list[_Labelled], values: _Values, declared: Collection[str]) -> bool:
    """Whether the calls, as they were read, show that the reading may be wrong."""
    irregular = [call for call in calls if not call.well_labelled]
    # One call that merely lacks its name says nothing of the labels.
    some_are_empty = any(_is_empty(values[call]) for call in calls)
    if not some_are_empty and all(
        c.draft.id
        and _decodes_to_object(values[c])
        and not (c.out_of_place or c.draft.notes or c.shares_id)
        for c in irregular
    ):
        return False
    for call in calls:
        name = call.draft.name
        if not name or (declared and name not in declared):
            return True
        if call.draft.fault or isinstance(values[call], Fault):
            return True
        if call.loosely_tied and some_are_empty:
            return True
    notes = {code for call in calls for code in call.draft.notes}
    if "index_changed" in notes and any(c.interrupted and c.out_of_place for c in calls):
        return True
    if "id_changed" in notes and any(c.displaced or not c.opened_with_id for c in calls):
        return True
    some_have_ids = len({bool(call.draft.id) for call in calls}) > 1
    return some_have_ids or any(
        _may_be_one_name(a, b, values, declared)
        or (b.opened_unlabelled and _same(values[a], values[b]))
        for a, b in pairwise(calls)
    )


def _may_be_one_name(
    first: _Labelled, second: _Labelled, values: _Values, declared: Collection[str]
) -> bool:
    start, rest = first.draft.name, second.draft.name
    own_id = second.draft.id not in ("", first.draft.id)
    apart = second.index not in (None, first.index) or not first.blank
    if not _is_empty(values[first]) or (own_id and apart):
        return False
    return (
        (rest.startswith(start) and rest != start) or start + rest in declared or rest[0] in "_-."
    )


def _doubt_all_that_could_change(calls: list[_Labelled], values: _Values) -> None:
    """A call stands if it came whole with its name, or unbroken after calls that all did."""
    earlier_stand = True
    for call in calls:
        value, draft = values[call], call.draft
        complete = isinstance(value, Decoded) and not _is_empty(value) and call.opened_with_name
        in_one_piece = call.named_with_text and len(draft.arguments.pieces) == 1
        if call.displaced and isinstance(values[call.displaced], Fault):
            in_one_piece = False  # it may be the middle of that call's text
        stands = complete and (in_one_piece or (earlier_stand and not call.interrupted))
        stands &= "repeat_dropped" not in draft.notes
        earlier_stand &= stands
        if not stands and draft.name and isinstance(value, Decoded):
            draft.doubt("the labels of the response's fragments contradict each other")


def _review(calls: list[_Labelled], values: _Values) -> None:
    """Drop repeats, and doubt each empty call whose arguments may have gone to a neighbour.

    That is the commonest way to be wrong, because such a call would run as `{}`.
    """
    for call in calls:
        _drop_if_repeat(call, values)
    calls = [call for call in calls if not call.draft.dropped]
    may_lack_text = max(
        (call.took_from for call in calls if isinstance(values[call], Fault)), default=0
    )
    nameless = {call.index for call in calls if not call.draft.name and not call.blank}
    named = [call for call in calls if call.draft.name]
    following: dict[Index, _Labelled] = {}  # the next call under each index and id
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
        if reopened or (
            _is_empty(values[call]) and (call.position < may_lack_text or rank in nameless)
        ):
            call.draft.doubt("its arguments may have gone to the call beside it")


def _is_tangled(call: _Labelled) -> bool:
    return call.interrupted or not call.draft.notes.keys() <= {"name_repeated"}


def _is_empty(value: Decoded | Fault) -> bool:
    return isinstance(value, Decoded) and value.value == {}


def _decodes_to_object(value: Decoded | Fault) -> bool:
    return isinstance(value, Decoded) and isinstance(value.value, dict)


def _drop_if_repeat(call: _Labelled, values: _Values) -> None:
    if (copy := call.may_repeat) is None:
        return
    original = call.may_repeat = copy.may_repeat if copy.draft.dropped else copy
    if original is None or len({original.draft.id, copy.draft.id, call.draft.id} - {""}) > 1:
        return
    if call.blank or _same(values[call], values[original]):
        call.draft.dropped = True
        original.draft.note_repeat()


def _same(a: Decoded | Fault, b: Decoded | Fault) -> bool:
    return isinstance(a, Decoded) and isinstance(b, Decoded) and same_value(a.value, b.value)


class Merger:
    """Routes the fragments of one choice."""

    def __init__(
        self,
        open_call: Callable[[str, str], Draft],
        declared: Callable[[], Collection[str]],
        spend: Callable[[int], None],
    ) -> None:
        self.steady = False  # more unlabelled text under the last index needs no routing
        self._open_call = open_call
        self._declared = declared
        self._spend = spend
        self._calls: list[_Labelled] = []
        self._by_index: dict[Index, _Labelled] = {}
        self._by_id: dict[str, list[_Labelled]] = {}
        self._last: _Labelled | None = None

    def adopt(self, draft: Draft, index: Index, named_with_text: bool) -> None:
        """Take over a first call that was opened with all its labels."""
        call = _Labelled(draft, index, 0)
        call.named_with_text = named_with_text
        self._calls.append(call)
        self._label(call, index, draft.id)

    def route(self, index: Index, call_id: str, name: str, text: str) -> Draft:
        """The call that takes this fragment. The caller adds the text."""
        self._spend(_ROUTING_STEPS + len(self._by_id.get(call_id, ())) // CALLS_PER_STEP)
        owner = self._last if index is None else self._by_index.get(index)
        call = self._find(owner, index, call_id, name, text)
        unlabelled = bool(text) and len(self._by_id.get(call_id, ())) != 1
        if call is None:
            call, unlabelled = self._open(index, call_id, name, owner), False
        else:
            call.interrupted |= call is not self._last
            self._extend(call, index, call_id, name)
        if unlabelled:
            self._check_other_owners(call, index, call_id, name)
        call.named_with_text |= bool(name and text)
        self._label(call, index, call_id)
        own_index = index is not None and not call.displaced
        checked = unlabelled and not (name or call_id)
        self.steady = call is self._calls[-1] and (own_index or checked)
        return call.draft

    @property
    def buffered_bytes(self) -> int:
        names = sum(len(call.name.joined) for call in self._calls)
        return _LABEL_BYTES * (len(self._calls) + len(self._by_id)) + names

    def owner_of(self, index: Index) -> Draft | None:
        call = self._last if index is None else self._by_index.get(index)
        return call.draft if call else None

    def close(self, settings: Settings, budget: Budget) -> None:
        for call in self._calls:
            call.name.settle(self._declared)
        calls = self._calls
        if len(calls) > 1 and _need_review(calls):
            values: _Values = {}
            for call in calls:
                reading = read_arguments(call.draft.arguments, settings, budget)
                values[call], call.restated = reading.result, reading.restated
            _review(calls, values)
            calls = [call for call in calls if not call.draft.dropped]
            if _labels_are_unsound(calls, values, self._declared()):
                _doubt_all_that_could_change(calls, values)
        for call in calls:
            shared = call.interrupted and len(self._by_id.get(call.draft.id, ())) > 1
            if (shared or call.relabelled) and call.draft.notes.keys() & _NAMED_AGAIN:
                call.draft.doubt("its name came again under new labels, as another call's would")

        if any(call.draft.id_shift for call in calls) and any(map(_is_tangled, calls)):
            for call in calls:
                call.draft.doubt("a name that grows may begin another call")

    def _find(
        self, owner: _Labelled | None, index: Index, call_id: str, name: str, text: str
    ) -> _Labelled | None:
        """The call that the fragment goes on with. None: it begins a new one."""
        if call_id in self._by_id:
            return self._by_known_id(owner, index, call_id, name, text)
        if not (call_id and name) and (
            drifted := self._by_drift(owner, index, call_id, name, text)
        ):
            return drifted
        if owner is None:
            return None
        if call_id and owner.draft.id:
            return None if (name and owner.draft.name) or owner.complete else owner
        return None if name and self._names_another(owner, call_id, name, text) else owner

    def _by_known_id(
        self, owner: _Labelled | None, index: Index, call_id: str, name: str, text: str
    ) -> _Labelled | None:
        namesakes = self._by_id[call_id]
        call = next((call for call in reversed(namesakes) if call.index == index), None)
        if call is None:
            call = namesakes[-1]
            if name and index is not None and call.index is not None:
                return None
            if text and owner and index is not None and not owner.complete:
                _doubt(call, [owner])
        if name and name != call.draft.name and self._names_another(call, call_id, name, text):
            return None
        call.draft.note("id_repeated", "The call's id came more than once, and counts once.")
        return call

    def _by_drift(
        self, owner: _Labelled | None, index: Index, call_id: str, name: str, text: str
    ) -> _Labelled | None:
        """A fragment with no known id, under another index than its call's opening had."""
        if index is None or self._last is None or owner is (newest := self._calls[-1]):
            return None
        if name and (name != newest.draft.name or not newest.draft.id or newest.complete):
            return None
        if owner is None and self._last.index is None and not (call_id and self._last.complete):
            self._spend(_STEPS_PER_LOOK * len(self._calls))
            begun = [c for c in self._calls if c.index is None and not (c.closed or c.blank)]
            _doubt(self._last, begun)
            return self._last
        if call_id or index != newest.position or not text.strip() or newest.complete:
            return None
        if owner is None or not owner.complete:
            return None if owner else newest
        self._spend(owner.draft.arguments.size // 4)
        return None if owner.says(text) else newest

    def _names_another(self, owner: _Labelled, call_id: str, name: str, text: str) -> bool:
        """Whether a name under the labels of `owner` begins a new call."""
        known, starts = owner.draft.name, text.lstrip()[:1]
        if not known:
            return False
        if name == known:
            return starts in ("", "{") and owner.complete
        if owner.closed:
            return bool(text) or not owner.named_late
        if not owner.blank:
            return False
        if owner.may_repeat:
            return True
        declared = self._declared()
        grows = name.startswith(known)
        if known in declared and name in declared:
            self._spend(len(declared) // CALLS_PER_STEP)
            if any(tool.startswith(known + name) for tool in declared):
                return False
            if not (grows and owner.draft.id and not call_id):
                return True
            # A second call would have an id, as the first has.
            owner.draft.phantoms += 1
            owner.draft.hashed_id = ""
        no_new_label = not declared and call_id == owner.draft.id
        if no_new_label and (grows or (starts == "{" and not call_id)):
            owner.draft.doubt("a second name may go on with the first or begin another call")
        return False

    def _open(self, index: Index, call_id: str, name: str, owner: _Labelled | None) -> _Labelled:
        call = _Labelled(self._open_call(call_id, name), index, len(self._calls))
        self._calls.append(call)
        if index is None:
            call.draft.note("index_missing", "The call's fragments have no index.")
        elif owner:
            call.draft.note("index_reused", "The call has the index of an earlier one.")
            call.displaced = owner
        last = self._last
        if owner and owner.draft.name == name and not (call_id and owner.draft.id):
            call.may_repeat = owner
        elif last and last.draft.name == name and last.opened_with_id and not call_id:
            call.may_repeat = last
        call.shares_id = call_id in self._by_id
        return call

    def _extend(self, call: _Labelled, index: Index, call_id: str, name: str) -> None:
        draft = call.draft
        if call_id and not draft.id:
            draft.id = call_id
            draft.note("id_late", "The call's id came after its first fragment.")
        if name and not draft.name:
            call.named_late = not call.blank
            draft.note("name_late", "The call's name came after its first fragment.")
        elif name and name != draft.name and "id_changed" in draft.notes:
            draft.doubt("both its id and its name changed")
        if name:
            call.name.add(name)
        if index is None and call.index is not None:
            draft.note("index_missing", "Some of the call's fragments have no index.")
        elif index is not None and index != call.index:
            draft.note("index_changed", "The call went on under another index than it began with.")
            if self._by_index.get(call.index) is call:
                del self._by_index[call.index]
            call.index, call.displaced = index, None
            self._mark_loose(call)
        if call_id and call_id != draft.id:
            draft.note("id_changed", "A later fragment had another id; the first one stands.")
            self._mark_loose(call)

    def _label(self, call: _Labelled, index: Index, call_id: str) -> None:
        self._last = call
        if index is not None:
            self._by_index[index] = call
        # A server may send a new id with every fragment; those need not all be kept.
        wanted = call_id == call.draft.id or max(len(self._by_id), len(call_id)) < _MAX_ALIASES
        if call_id and wanted and call not in self._by_id.get(call_id, ()):
            self._by_id.setdefault(call_id, []).append(call)

    def _check_other_owners(self, call: _Labelled, index: Index, call_id: str, name: str) -> None:
        """Text came with no id that tells its call apart. Might it be another call's?"""
        if index is not None:
            if earlier := call.displaced:
                self._mark_loose(call)
                _doubt(call, [] if earlier.closed or earlier.blank else [earlier])
            return
        self._mark_loose(call)
        labelled_so = self._by_id.get(call_id, self._calls)
        self._spend(_STEPS_PER_LOOK * len(labelled_so))
        candidates = [c for c in labelled_so if name in ("", c.draft.name)]
        if call.blank:
            _doubt(call, [other for other in candidates if not other.closed])
        elif call.closed and not call.complete:  # its `{}` was a placeholder, as any might be
            _doubt(call, [other for other in candidates if not other.complete])
        else:  # whether it took an empty call's text shows in the end, when it cannot be read
            _doubt(call, [other for other in candidates if not (other.closed or other.blank)])

    def _mark_loose(self, call: _Labelled) -> None:
        call.took_from = len(self._calls)


def _doubt(call: _Labelled, candidates: list[_Labelled]) -> None:
    if any(other is not call for other in candidates):
        for doubtful in (call, *candidates):
            doubtful.draft.doubt("a fragment could belong to either of two unfinished calls")


class _NamePieces:
    """Keeps both readings of the pieces until the declared tools can decide between them."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._last = self.joined = draft.name
        self._restating = True  # each piece equals or extends the one before

    def add(self, piece: str) -> None:
        self._restating = self._restating and piece.startswith(self._last)
        self._last = piece
        if len(self.joined) <= _LONGEST_NAME:
            self.joined += piece
        self._draft.name = piece if self._restating else self.joined

    def settle(self, declared_tools: Callable[[], Collection[str]]) -> None:
        draft = self._draft
        if self.joined == self._last:
            return
        declared = declared_tools()
        if self._restating and self.joined in declared:
            if draft.name in declared:
                draft.doubt("the pieces of its name spell either of two tools")
                return
            draft.name = self.joined
        if draft.name == self.joined:
            draft.note("name_joined", "The name came in pieces, which were joined.")
        else:
            draft.note("name_repeated", "The name came more than once, and counts once.")
