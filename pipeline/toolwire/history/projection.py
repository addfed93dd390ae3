"""A transcript as one provider's request."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, structs

from toolwire.history.content import fit_turn
from toolwire.history.context import Context, Placed
from toolwire.history.documents import clear_errors
from toolwire.history.namespaces import qualify_shared_names
from toolwire.history.naming import ToolNames
from toolwire.history.ordering import lift_system, order_turns
from toolwire.history.pairing import Pairing
from toolwire.history.results import SMALLEST_RESULT_LIMIT
from toolwire.history.settings import fit_settings
from toolwire.history.tools import fit_tools
from toolwire_codecs.findings import Diagnostic
from toolwire_codecs.json.values import encode
from toolwire_codecs.requests.fields import Fields, HistoryError
from toolwire_codecs.requests.formats import Draft, RequestTarget
from toolwire_codecs.requests.registry import FORMATS
from toolwire_codecs.requests.transcript import Tool, Transcript

_MISTRAL_MODEL = re.compile(r"(open-)?(mi[sx]|magis|minis|codes|devs|pix|vox)tral-")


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
    max_result_bytes: int = 1_000_000,
    gemini_ids: bool = True,
    vertex: bool = False,
) -> Projection:
    """The body that asks `model` at `target` to go on or, with `count`, to count the tokens.

    `max_tokens` replaces the transcript's limit on the reply. `vertex` gives Vertex's form of
    Gemini's counting body. Raises `HistoryError`.
    """
    if target not in FORMATS:
        raise HistoryError(f"unknown target {target!r}; use one of {', '.join(FORMATS)}")
    form = FORMATS[target]
    write = form.count if count else form.generate
    if write is None:
        raise HistoryError(f"{target} has no endpoint that counts tokens")
    if max_result_bytes < SMALLEST_RESULT_LIMIT:
        raise HistoryError(f"max_result_bytes must be at least {SMALLEST_RESULT_LIMIT}")
    context = Context(target, model, form.rules(model), _home(transcript, target), max_result_bytes)
    context.diagnostics += transcript.diagnostics
    with clear_errors():
        transcript = qualify_shared_names(transcript, context)
        names = ToolNames(context, (t.name for t in transcript.tools if isinstance(t, Tool)))
        tools, choice = fit_tools(transcript, context, names, catalog)
        pairing = Pairing(context, names, held_elsewhere=_held_elsewhere(transcript, context))
        fitted = _fit_turns(transcript, context, pairing)
        settings = names.renamed(transcript.extra, "tool_choice", "toolConfig")
        fitted = structs.replace(fitted, tools=tools, tool_choice=choice, extra=settings)
        body = write(
            Draft(
                transcript=fitted,
                model=model,
                settings=fit_settings(fitted, context, max_tokens=max_tokens, count=count),
                report=context.report,
                gemini_ids=gemini_ids,
                vertex=vertex,
            )
        )
    return Projection(body, tuple(context.diagnostics), names.originals, pairing.ids.originals)


def _home(transcript: Transcript, target: str) -> str | None:
    """Mistral speaks Chat, but refuses the fields of every other server that does."""
    if target != "mistral":
        return target
    return "openai-chat" if _MISTRAL_MODEL.match(transcript.model or "") else None


def _held_elsewhere(transcript: Transcript, context: Context) -> bool:
    settings = Fields(transcript.extra)
    stored = ("previous_response_id", "conversation", "cachedContent")
    return context.owns(transcript) and any(key in settings for key in stored)


def _fit_turns(transcript: Transcript, context: Context, pairing: Pairing) -> Transcript:
    system = transcript.system
    if system is not None:
        system = next((turn for _, turn in fit_turn(Placed("/system", system), context)), None)
    placed = [Placed(f"/turns/{index}", turn) for index, turn in enumerate(transcript.turns)]
    fitted = [each for turn in pairing.pair(placed) for each in fit_turn(turn, context)]
    system, remaining = lift_system(system, fitted, context)
    turns = tuple(order_turns(remaining, context))
    if not turns and not context.owns(transcript):
        context.report("no_turns", "/turns", "no message is left to send")
    return structs.replace(transcript, system=system, turns=turns)
