"""Decide which call a Chat fragment belongs to, when its labels cannot be trusted.

A well-formed stream opens each call with an id, a name and a fresh index, and goes on under that
index. Servers also reuse, drop and shift indexes, and drop, repeat and change ids and names. Each
such departure is a rule below that leaves a diagnostic. Where a fragment has two readings, every
call that it might belong to is rejected.
"""

from collections.abc import Callable, Collection

from toolwire.settings import Settings
from toolwire.streams.labelled import Index, Labelled, review
from toolwire_codecs.calls import Draft

_MAX_ALIASES = 256


class Merger:
    """Routes the fragments of one choice."""

    def __init__(
        self, open_call: Callable[[str, str], Draft], declared: Callable[[], Collection[str]]
    ) -> None:
        self.steady = False  # more unlabelled text under the last index needs no routing
        self._open_call = open_call
        self._declared = declared
        self._calls: list[Labelled] = []
        self._by_index: dict[Index, Labelled] = {}
        self._by_id: dict[str, list[Labelled]] = {}
        self._last: Labelled | None = None
        self._needs_review = False

    def adopt(self, draft: Draft, index: Index, named_with_text: bool) -> None:
        """Take over a first call that was opened with all its labels."""
        call = Labelled(draft, index, 0)
        call.named_with_text = named_with_text
        self._calls.append(call)
        self._label(call, index, draft.id)

    def route(self, index: Index, call_id: str, name: str, text: str) -> Draft:
        """The call that takes this fragment. The caller adds the text."""
        owner = self._last if index is None else self._by_index.get(index)
        call = self._find(owner, index, call_id, name, text)
        unlabelled = bool(text) and len(self._by_id.get(call_id, ())) != 1
        if call is None:
            call, unlabelled = self._open(index, call_id, name, owner), False
        else:
            self._extend(call, index, call_id, name)
        if unlabelled:
            self._check_rivals(call, index, call_id, name)
        call.named_with_text |= bool(name and text)
        self._label(call, index, call_id)
        unrivalled = index is not None and not call.displaced
        checked = unlabelled and not (name or call_id)
        self.steady = call is self._calls[-1] and (unrivalled or checked)
        return call.draft

    def owner_of(self, index: Index) -> Draft | None:
        call = self._last if index is None else self._by_index.get(index)
        return call.draft if call else None

    def close(self, settings: Settings) -> None:
        for call in self._calls:
            call.name.settle(self._declared)
        if self._needs_review and len(self._calls) > 1:
            review(self._calls, settings)

    def _find(
        self, owner: Labelled | None, index: Index, call_id: str, name: str, text: str
    ) -> Labelled | None:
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
        return None if name and self._names_another(owner, name, text) else owner

    def _by_known_id(
        self, owner: Labelled | None, index: Index, call_id: str, name: str, text: str
    ) -> Labelled | None:
        namesakes = self._by_id[call_id]
        call = next((call for call in reversed(namesakes) if call.index == index), None)
        if call is None:
            call = namesakes[-1]
            if name and index is not None and call.index is not None:
                return None
            if text and owner and index is not None and not owner.complete:
                _doubt(call, [owner])
        if name and name != call.draft.name and self._names_another(call, name, text):
            return None
        call.draft.note("id_repeated", "The call's id came more than once, and counts once.")
        return call

    def _by_drift(
        self, owner: Labelled | None, index: Index, call_id: str, name: str, text: str
    ) -> Labelled | None:
        """A fragment with no known id, under another index than its call's opening had."""
        if index is None or self._last is None or owner is (newest := self._calls[-1]):
            return None
        if name and (name != newest.draft.name or not newest.draft.id or newest.complete):
            return None
        if owner is None and self._last.index is None and not (call_id and self._last.complete):
            begun = [c for c in self._calls if c.index is None and not (c.closed or c.blank)]
            _doubt(self._last, begun)
            return self._last
        if call_id or index != newest.position or not text.strip() or newest.complete:
            return None
        return newest if owner is None or (owner.complete and not owner.says(text)) else None

    def _names_another(self, owner: Labelled, name: str, text: str) -> bool:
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
        if known in declared and name in declared:
            return not any(tool.startswith(known + name) for tool in declared)
        if not (declared or owner.draft.id or name.startswith(known)) and starts == "{":
            owner.draft.doubt("a second name may go on with the first or begin another call")
        return False

    def _open(self, index: Index, call_id: str, name: str, owner: Labelled | None) -> Labelled:
        call = Labelled(self._open_call(call_id, name), index, len(self._calls))
        self._calls.append(call)
        if index is None:
            call.draft.note("index_missing", "The call's fragments have no index.")
        elif owner:
            call.draft.note("index_reused", "The call has the index of an earlier one.")
            call.displaced = owner
        if owner and owner.draft.name == name and not (call_id and owner.draft.id):
            call.may_repeat = owner
        elif self._last and self._last.draft.name == name and self._last.draft.id and not call_id:
            call.may_repeat = self._last
        self._needs_review |= bool(owner or call.may_repeat) or call_id in self._by_id or not name
        return call

    def _extend(self, call: Labelled, index: Index, call_id: str, name: str) -> None:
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

    def _label(self, call: Labelled, index: Index, call_id: str) -> None:
        self._last = call
        if index is not None:
            self._by_index[index] = call
        # A server may send a new id with every fragment; those need not all be kept.
        wanted = call_id == call.draft.id or max(len(self._by_id), len(call_id)) < _MAX_ALIASES
        if call_id and wanted and call not in self._by_id.get(call_id, ()):
            self._by_id.setdefault(call_id, []).append(call)

    def _check_rivals(self, call: Labelled, index: Index, call_id: str, name: str) -> None:
        """Text came with no id that tells its call apart. Might it be another call's?"""
        if index is not None:
            if earlier := call.displaced:
                self._mark_loose(call)
                _doubt(call, [] if earlier.closed or earlier.blank else [earlier])
            return
        self._mark_loose(call)
        rivals = [c for c in self._by_id.get(call_id, self._calls) if name in ("", c.draft.name)]
        if call.blank:
            _doubt(call, [rival for rival in rivals if not rival.closed])
        elif call.closed and not call.complete:  # its `{}` was a placeholder, as any might be
            _doubt(call, [rival for rival in rivals if not rival.complete])
        else:  # whether it took an empty call's text shows in the end, when it cannot be read
            _doubt(call, [rival for rival in rivals if not (rival.closed or rival.blank)])

    def _mark_loose(self, call: Labelled) -> None:
        call.took_from = len(self._calls)
        self._needs_review = True


def _doubt(call: Labelled, rivals: list[Labelled]) -> None:
    if any(rival is not call for rival in rivals):
        for doubtful in (call, *rivals):
            doubtful.draft.doubt("a fragment could belong to either of two unfinished calls")
