"""A transcript as one provider's request."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, structs

from toolwire.history.context import HABITS, Context, Placed
from toolwire.history.limits import check_ending, check_media, limit_cache_marks
from toolwire.history.pairing import Pairing
from toolwire.history.server_calls import drop_unpaired
from toolwire.history.settings import fit_settings
from toolwire.history.tools import ToolNames, fit_tools, qualify_shared_names
from toolwire.history.turns import fit_turn, lift_system, order_turns
from toolwire_codecs.findings import Diagnostic
from toolwire_codecs.json.values import encode
from toolwire_codecs.limits import DEFAULT_RESULT_LIMIT, SMALLEST_RESULT_LIMIT
from toolwire_codecs.providers import REQUEST_FORMATS
from toolwire_codecs.requests.fields import Fields, HistoryError, clear_errors
from toolwire_codecs.requests.formats import FittedRequest
from toolwire_codecs.requests.transcript import Tool, Transcript
from toolwire_codecs.targets import RequestTarget


class Projection(Struct, frozen=True):
    """A request, and all that had to change to make it.

    `body` borrows the transcript's bytes as `msgspec.Raw`; `encode` gives its JSON. `names` and
    `ids` lead from each stand-in in the request back to the original.
    """

    body: dict[str, Any]
    diagnostics: tuple[Diagnostic, ...]
    names: Mapping[str, str]
    ids: Mapping[str, str]

    def encode(self) -> bytes:
        with clear_errors():
            return encode(self.body)


def project(
    transcript: Transcript,
    target: RequestTarget,
    model: str,
    *,
    count: bool = False,
    catalog: Mapping[str, Any] | None = None,
    max_tokens: int | None = None,
    max_result_bytes: int = DEFAULT_RESULT_LIMIT,
    gemini_ids: bool = True,
    vertex: bool = False,
) -> Projection:
    """The body that asks `model` at `target` to go on or, with `count`, to count the tokens.

    `max_tokens` replaces the transcript's limit on the reply. `gemini_ids` and `vertex` are
    passed to the target's writer, and match the flags of `toolwire project`. Raises `HistoryError`.
    """
    if target not in REQUEST_FORMATS:
        raise HistoryError(f"unknown target {target!r}; use one of {', '.join(REQUEST_FORMATS)}")
    form = REQUEST_FORMATS[target]
    write = form.count if count else form.generate
    if write is None:
        raise HistoryError(f"{target} has no endpoint that counts tokens")
    if max_result_bytes < SMALLEST_RESULT_LIMIT:
        raise HistoryError(f"max_result_bytes must be at least {SMALLEST_RESULT_LIMIT}")
    home = form.home(transcript) if form.home else target
    context = Context(target, model, form.rules(model), home, max_result_bytes)
    context.diagnostics += transcript.diagnostics
    with clear_errors():
        transcript = qualify_shared_names(transcript, context)
        names = ToolNames(context, (t.name for t in transcript.tools if isinstance(t, Tool)))
        tools, choice = fit_tools(transcript, context, names, catalog)
        pairing = Pairing(context, names, held_elsewhere=_held_elsewhere(transcript, context))
        fitted = _fit_turns(transcript, context, pairing)
        settings = names.renamed(transcript.extra, *HABITS.naming_tools)
        fitted = structs.replace(fitted, tools=tools, tool_choice=choice, extra=settings)
        fitted = limit_cache_marks(fitted, context)
        check_media(fitted.turns, context)
        if not count:
            check_ending(fitted.turns, context)
        body = write(
            FittedRequest(
                transcript=fitted,
                model=model,
                settings=fit_settings(fitted, context, max_tokens=max_tokens, count=count),
                report=context.report,
                gemini_ids=gemini_ids,
                vertex=vertex,
            )
        )
    return Projection(body, tuple(context.diagnostics), names.originals, pairing.ids.originals)


def _held_elsewhere(transcript: Transcript, context: Context) -> bool:
    settings = Fields(transcript.extra)
    return context.owns(transcript) and any(key in settings for key in HABITS.stored)


def _fit_turns(transcript: Transcript, context: Context, pairing: Pairing) -> Transcript:
    system = transcript.system
    if system is not None:
        system = next((turn for _, turn in fit_turn(Placed("/system", system), context)), None)
    mended = enumerate(context.rules.mend_turns(transcript, context.report))
    placed = [Placed(f"/turns/{index}", turn) for index, turn in mended if turn]
    placed = list(drop_unpaired(placed, context))
    fitted = [each for turn in pairing.pair(placed) for each in fit_turn(turn, context)]
    system, remaining = lift_system(system, fitted, context)
    turns = tuple(order_turns(remaining, context))
    if not turns and not context.owns(transcript):
        context.report("no_turns", "/turns", "no message is left to send")
    return structs.replace(transcript, system=system, turns=turns)
