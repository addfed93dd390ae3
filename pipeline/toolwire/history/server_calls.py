"""Calls of the tools that a provider runs itself: it refuses half of such a pair."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from toolwire.history.context import Context, Placed
from toolwire_codecs.requests.formats import ServerStep
from toolwire_codecs.requests.transcript import Media, Native, Part, Text, Turn


def drop_unpaired(turns: Sequence[Placed], context: Context) -> Iterator[Placed]:
    """A call may wait for its result until the user speaks again: the provider then resumes it."""
    natives = [part for _, turn in turns for part in turn.parts if type(part) is Native]
    steps = {_step(part, context) for part in natives}
    if not any(steps):
        yield from turns
        return
    spoken = (index for index, (_, turn) in enumerate(turns) if _user_speaks(turn))
    last_spoken = max(spoken, default=-1)
    for index, (path, turn) in enumerate(turns):
        kept = []
        for part in turn.parts:
            step = _step(part, context)
            paired = step is None or ServerStep(step.call_id, not step.is_result) in steps
            if step is None or paired or (not step.is_result and index > last_spoken):
                kept.append(part)
            else:
                other = "call" if step.is_result else "result"
                message = (
                    f"{step.call_id!r}, which the provider ran, is left out: it has no {other}"
                )
                context.report("content_dropped", path, message)
        if kept or not turn.parts:
            yield Placed(path, structs.replace(turn, parts=tuple(kept)))


def _step(part: Part, context: Context) -> ServerStep | None:
    if isinstance(part, Native) and context.owns(part):
        return context.rules.server_step(part)
    return None


def _user_speaks(turn: Turn) -> bool:
    return turn.role == "user" and any(isinstance(part, Text | Media) for part in turn.parts)
