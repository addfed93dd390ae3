"""What a target allows of a request as a whole, once its turns and tools fit."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec import structs

from toolwire.history.context import HABITS, Context
from toolwire_codecs.requests.fields import NOTHING, Fields, without
from toolwire_codecs.requests.transcript import Entry, Media, Native, Result, Transcript, Turn

E = TypeVar("E", bound=Entry)

_MOST_MARKS = 4


def limit_cache_marks(transcript: Transcript, context: Context) -> Transcript:
    """Keep the last marks, which cover the most. A mark is no part of the prompt."""
    mark = context.rules.cache_mark
    if mark is None:
        return transcript
    # A mark among the settings takes one of the places too.
    places = _MOST_MARKS - (context.owns(transcript) and mark in Fields(transcript.extra))
    entries = (*transcript.tools, *transcript.turns, *filter(None, [transcript.system]))
    if places >= 0 and not _any_fields(entries):
        return transcript
    marks = _CacheMarks(mark, places)
    turns = marks.thin(transcript.turns)
    system = marks.thin([transcript.system] if transcript.system else [])
    tools = marks.thin(transcript.tools)
    if marks.places >= 0:
        return transcript
    extra = -marks.places
    message = f"{context.target} takes {_MOST_MARKS} cache marks; the first {extra} are left out"
    context.report("cache_marks_dropped", "", message)
    return structs.replace(transcript, system=next(iter(system), None), turns=turns, tools=tools)


def _any_fields(entries: Iterable[Entry]) -> bool:
    """Whether any of them, or anything within one, has fields of its provider's."""
    pending = list(entries)
    for entry in pending:
        if entry.extra is not NOTHING:
            return True
        if type(entry) is Turn:
            pending += entry.parts
        elif type(entry) is Result:
            pending += entry.content
    return False


class _CacheMarks:
    """Walks a request from its end. `places` falls below zero by the number of marks taken out."""

    def __init__(self, mark: str, places: int) -> None:
        self._mark, self.places = mark, places

    def thin(self, entries: Sequence[E]) -> tuple[E, ...]:
        return tuple(reversed([kept for each in reversed(entries) if (kept := self._entry(each))]))

    def _entry(self, entry: E) -> E | None:
        if entry.extra is not NOTHING and self._mark in Fields(entry.extra):
            self.places -= 1
            if self.places < 0:
                if isinstance(entry, Native) and entry.kind == self._mark:
                    return None
                entry = structs.replace(entry, extra=without(entry.extra, self._mark))
        if isinstance(entry, Result):
            return structs.replace(entry, content=self.thin(entry.content))
        if isinstance(entry, Turn):
            parts = self.thin(entry.parts)
            return structs.replace(entry, parts=parts) if parts or not entry.parts else None
        return entry


def check_media(turns: Iterable[Turn], context: Context) -> None:
    """Which files can be spared is the caller's to say, so all are sent."""
    for turn in turns if context.rules.media_limits else ():
        files = list(_media_in(turn))
        for kind, limit in context.rules.media_limits.items():
            sizes = [len(item.data or "") * 3 // 4 for item in files if item.kind == kind]
            if len(sizes) > limit.per_message:
                most = f"{limit.per_message} {kind}s in a message"
            elif max(sizes, default=0) > limit.size:
                most = f"{limit.size:,.0f} bytes in one {kind}"
            else:
                continue
            context.report("over_limit", "/turns", f"{context.target} may refuse over {most}")


def _media_in(turn: Turn) -> Iterator[Media]:
    for part in turn.parts:
        inner = part.content if isinstance(part, Result) else (part,)
        yield from (each for each in inner if isinstance(each, Media))


def check_ending(turns: Sequence[Turn], context: Context) -> None:
    """A message added here would be gone from the next request, and so spoil signatures."""
    if not turns or turns[-1].role != "assistant" or not turns[-1].parts:
        return
    last = turns[-1].parts[-1]
    if isinstance(last, Native) and context.rules.server_step(last):
        return  # the provider paused this turn, and resumes it
    if any(pattern.search(context.model) for pattern in HABITS.no_prefill):
        cause: str | None = f"{context.model} takes no prefill"
    else:
        cause = context.rules.prefill_fault(turns[-1])
    if cause:
        message = f"the assistant speaks last, which is refused, as {cause}; add a user's message"
        context.report("ends_on_assistant", "/turns", message)
