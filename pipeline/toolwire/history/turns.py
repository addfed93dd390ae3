"""Make turns fit the target: first the content of each, then their order."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, takewhile
from operator import attrgetter

from msgspec import Raw, structs

from toolwire.history.context import HABITS, Context, Placed, meaningful_fields
from toolwire.library.results import NO_OUTPUT
from toolwire_codecs.json.values import encode
from toolwire_codecs.requests import media
from toolwire_codecs.requests.fields import NOTHING, members, opening, without
from toolwire_codecs.requests.formats import as_text, calls_in, left_out
from toolwire_codecs.requests.transcript import (
    Call,
    Content,
    Data,
    Media,
    Native,
    Part,
    Reasoning,
    Result,
    Text,
    Turn,
)

_EMPTY_ERROR = "Error: the tool failed without a message."
_MOVED_MEDIA = "(see the attachment in the next message)"
_ATTACHED = "(see the attachment)"
_OPENING = "(The conversation continues.)"
_BRIDGE = "(The results have arrived.)"
_SYSTEM_ROLES = ("system", "developer")


# Content: each turn by itself, without a look at any other


def fit_turn(placed: Placed, context: Context) -> Iterator[Placed]:
    """The turn, unless nothing of it is left, and then the media that its results cannot hold."""
    path, turn = placed
    if _is_plain(turn):
        yield (
            placed
            if turn.extra is NOTHING
            else Placed(path, context.without_foreign_fields(turn, path))
        )
        return
    fitter = _Fitter(context, path, turn)
    parts = tuple(fitted for part in turn.parts if (fitted := fitter.part(part)))
    turn = context.without_foreign_fields(turn, path)
    if parts or (context.rules.blank_text and context.owns(turn) and not turn.parts):
        yield Placed(path, structs.replace(turn, parts=fitter.captioned(parts)))
    elif not turn.parts:
        context.report("empty_dropped", path, f"an empty {turn.role} message is left out")
    if fitter.moved:
        yield Placed(path, Turn("user", fitter.captioned(tuple(fitter.moved))))


def _is_plain(turn: Turn) -> bool:
    """Whether it holds only what every target takes: words, whole calls, and results in words."""
    for part in turn.parts:
        if part.extra is not NOTHING:
            return False
        if isinstance(part, Call):
            arguments = part.arguments
            if arguments.fault or arguments.spelling == "" or opening(arguments.json) != "{":
                return False
        elif isinstance(part, Result):
            if part.is_error or not (part.content and all(map(_is_words, part.content))):
                return False
        elif not _is_words(part):
            return False
    return bool(turn.parts)


def _is_words(part: Part | Content) -> bool:
    return isinstance(part, Text) and part.extra is NOTHING and part.text.strip() != ""


class _Fitter:
    def __init__(self, context: Context, path: str, turn: Turn) -> None:
        self._context, self._path, self._turn = context, path, turn
        self.moved: list[Media] = []

    def part(self, part: Part) -> Part | None:
        match part:
            case Call():
                return self._call(part)
            case Result():
                return self._result(part)
            case Reasoning():
                return self._reasoning(part)
            case Text():
                return self._text(part)
            case Media():
                return self._media(part)
            case Native():
                return self._native(part)

    def captioned(self, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        """The parts of one message, with a few words if its documents need some."""
        if not self._context.rules.documents_need_text:
            return parts
        documents = any(isinstance(part, Media) and part.kind == "document" for part in parts)
        if not documents or any(isinstance(part, Text) for part in parts):
            return parts
        self._report("text_added", "a document needs text beside it, so a few words are added")
        return (*parts, Text(_ATTACHED))

    def _report(self, code: str, message: str) -> None:
        self._context.report(code, self._path, message)

    def _call(self, call: Call) -> Call:
        arguments, subject = call.arguments, f"the arguments of {call.name}"
        if arguments.fault:
            message = f"{subject} cannot be read ({arguments.fault}), so they go under _raw as text"
            self._report("broken_arguments", message)
        elif arguments.spelling == "":
            self._report("empty_arguments", f"{subject} are empty, and are sent as {{}}")
        elif opening(arguments.json) != "{" and not (
            arguments.free_text and self._context.rules.free_text
        ):
            self._report("wrapped_arguments", f"{subject} are no object, so they go under _raw")
        return self._context.without_foreign_fields(call, self._path)

    def _reasoning(self, reasoning: Reasoning) -> Reasoning | None:
        if not self._context.owns(reasoning):
            if reasoning.text or reasoning.signature or reasoning.extra is not NOTHING:
                self._report("reasoning_dropped", f"reasoning goes back only to {reasoning.origin}")
        elif self._context.rules.signed_reasoning and not reasoning.signature:
            self._report("reasoning_dropped", "reasoning without a signature would be refused")
        else:
            return reasoning
        return None

    def _text(self, text: Text) -> Text | None:
        context = self._context
        if text.text.strip() or context.rules.blank_text:
            return context.without_foreign_fields(text, self._path)
        if context.owns(text) and context.rules.own_blank_text(text, self._turn):
            return text
        self._report("empty_dropped", "blank text is left out")
        return None

    def _media(self, item: Media) -> Media | Text:
        context = self._context
        rules, own, from_user = context.rules, context.owns(item), self._turn.role == "user"
        if not own or rules.checks_media_types:
            item = self._retyped(item)
        if own and (from_user or rules.own_media_from_any_role):
            return item
        if from_user and rules.takes_media(item):
            if item.name and not (item.kind == "document" and rules.names_documents):
                self._report("file_name_changed", f"the file name {item.name!r} is left out")
            item = context.without_foreign_fields(item, self._path)
            return structs.replace(item, data=item.data and media.standard_base64(item.data))
        if (text := media.decoded_text(item)) is not None and text.strip():
            self._report("media_as_text", f"{item.name or 'a file'} is sent as its bare text")
            return Text(text)
        what = f"{item.kind} ({'by URL' if item.url else item.media_type})"
        self._report("media_dropped", f"{context.target} does not take this {what} here")
        return Text(left_out(item.kind, item.url if media.on_the_web(item.url) else None))

    def _retyped(self, item: Media) -> Media:
        found = media.true_type(item)
        if found is None or found == item.media_type:
            return item
        self._report("media_type_changed", f"a file marked as {item.media_type} is in fact {found}")
        return structs.replace(item, kind=media.kind_of(found), media_type=found)

    def _native(self, native: Native) -> Native | Text | None:
        if self._context.owns(native):
            return native
        text = Text(native.text) if native.text and native.text.strip() else None
        fate = "is replaced by text" if text else "is left out"
        self._report("content_dropped", f"{native.kind} {fate}: only {native.origin} takes it")
        return text

    def _result(self, result: Result) -> Result:
        context, rules = self._context, self._context.rules
        if not context.owns(result):
            result = _with_failure_as_flag(result)
        content = [fitted for part in result.content if (fitted := self._output(part))]
        files = [part for part in content if isinstance(part, Media)]
        if rules.media_in_errors or not result.is_error:
            files = [] if rules.media_in_results else [f for f in files if not context.owns(f)]
        if files:
            self._report("media_moved", "a result's images and files follow it in a user message")
            self.moved += files
            content = [part for part in content if part not in files] or [Text(_MOVED_MEDIA)]
        may_be_empty = rules.empty_results or (context.owns(result) and not result.content)
        if not content and (result.is_error or not may_be_empty):
            self._report("empty_result", "an empty result is given a few words")
            content = [Text(_EMPTY_ERROR if result.is_error else NO_OUTPUT)]
        if result.is_error and not rules.error_flag:
            self._report("error_flag_dropped", "only its text can tell that a result is an error")
        result = context.without_foreign_fields(result, self._path)
        is_error = result.is_error and rules.error_flag
        return structs.replace(result, content=tuple(content), is_error=is_error)

    def _output(self, part: Content) -> Content | None:
        if isinstance(part, Media):
            return self._media(part)
        if isinstance(part, Native):
            return self._native(part)
        rules = self._context.rules
        if not rules.blank_text_in_results and not as_text(part).strip():
            if as_text(part):
                self._report("empty_dropped", "blank text is left out of a result")
            return None
        if not rules.any_json_in_results and isinstance(part, Data) and opening(part.json) != "{":
            self._report("result_as_text", "a JSON result that is no object is sent as text")
            return Text(as_text(part))
        fitted: Text | Data = self._context.without_foreign_fields(part, self._path)
        return fitted


def _with_failure_as_flag(result: Result) -> Result:
    """Clients mark a failure in one provider's words even in another's request."""
    given = members(result.extra).items()
    marks = [key for key, raw in given if encode({key: raw})[1:-1] in HABITS.failures]
    if not marks:
        return result
    return structs.replace(result, is_error=True, extra=without(result.extra, *marks))


# Order: the roles of the turns, as the target takes them


def lift_system(
    system: Turn | None, turns: Sequence[Placed], context: Context
) -> tuple[Turn | None, Sequence[Placed]]:
    """Move the system messages that open a conversation to where the target has them."""
    if not context.rules.lifts_system:
        return system, turns
    opening = list(takewhile(lambda each: each.turn.role in _SYSTEM_ROLES, turns))
    # A message's own fields have no place in the system text.
    if not opening or any(meaningful_fields(turn.extra) for _, turn in opening):
        return system, turns
    for path, turn in opening:
        if context.owns(turn):
            message = "a system message that opens the conversation joins the system text"
            context.report("role_changed", path, message)
    lifted = [system, *(t for _, t in opening)] if system else [turn for _, turn in opening]
    return structs.replace(_joined(lifted), role="system"), turns[len(opening) :]


def order_turns(turns: Iterable[Placed], context: Context) -> Iterator[Turn]:
    rules = context.rules
    last: Turn | None = None
    opened = False
    for role, run in groupby(_recast_system(turns, context), attrgetter("turn.role")):
        group = list(run)
        if role == "assistant" and not opened and rules.opens_with_user:
            message = f"{context.target} wants a user's message first, so one is added"
            context.report("turn_added", group[0].path, message)
            yield Turn("user", (Text(_OPENING),))
        opened |= role not in _SYSTEM_ROLES
        if role == "assistant":
            yield from _assistant_turns(group, context)
            last = None
            continue
        batch: list[Turn] = []
        for path, turn in group:
            taken = rules.user_after_result or (rules.own_user_after_result and context.owns(turn))
            if not taken and last and holds_results(last):
                message = "this model wants an assistant's message after results, so one is added"
                context.report("turn_added", path, message)
                yield from _merged(batch, context)
                yield Turn("assistant", (Text(_BRIDGE),))
                batch = []
            batch.append(last := turn)
        yield from _merged(batch, context)


def holds_results(turn: Turn) -> bool:
    return any(isinstance(part, Result) for part in turn.parts)


def _recast_system(turns: Iterable[Placed], context: Context) -> Iterator[Placed]:
    """Later system messages stay in place: lifting them would change all that came before."""
    opening = True
    for placed in turns:
        path, turn = placed
        opening &= turn.role in _SYSTEM_ROLES
        allowed = context.rules.system_turns
        if turn.role not in _SYSTEM_ROLES or allowed == "any":
            yield placed
        elif allowed == "own" and (opening or context.owns(turn)):
            yield Placed(path, structs.replace(turn, role="system"))
        else:
            message = f"a {turn.role} message in mid-conversation is sent as the user's"
            context.report("role_changed", path, message)
            yield Placed(path, structs.replace(turn, role="user"))


def _assistant_turns(run: list[Placed], context: Context) -> list[Turn]:
    turns = [turn for _, turn in run]
    if not context.rules.ends_in_reasoning:
        while turns and all(isinstance(part, Reasoning) for part in turns[-1].parts or [None]):
            message = "reasoning with no item after it would be refused"
            context.report("reasoning_dropped", run[len(turns) - 1].path, message)
            turns.pop()
    if len(turns) == 1 and not _has_late_text(turns[0].parts):
        return turns
    calling = [index for index, turn in enumerate(turns) if calls_in(turn)]
    if not calling:
        return _merged(turns, context)
    own, joins = [context.owns(turn) for turn in turns], context.rules.joins_own_turns
    if joins == "never" and any(own):
        return turns
    if joins == "after a call" and all(own) and calling == [len(turns) - 1]:
        return _merged(turns, context)
    joined = _joined(turns)
    return [structs.replace(joined, parts=_calls_last(joined.parts, run[0].path, context))]


def _has_late_text(parts: tuple[Part, ...]) -> bool:
    called = False
    for part in parts:
        if called and isinstance(part, Text):
            return True
        called = called or isinstance(part, Call)
    return False


def _calls_last(parts: tuple[Part, ...], path: str, context: Context) -> tuple[Part, ...]:
    """Some models refuse text between a call and its result."""
    first = next(index for index, part in enumerate(parts) if isinstance(part, Call))
    late: list[Part] = []
    kept: list[Part] = []
    for part in parts[first:]:
        (late if isinstance(part, Text) and not context.owns(part) else kept).append(part)
    if late:
        context.report("text_moved", path, "text that followed a call now comes before it")
    return (*parts[:first], *late, *kept)


def _merged(turns: list[Turn], context: Context) -> list[Turn]:
    return [_joined(turns)] if turns and context.rules.alternates else turns


def _joined(turns: Sequence[Turn]) -> Turn:
    if len(turns) == 1:
        return turns[0]
    extra = {key: raw for turn in turns for key, raw in members(turn.extra).items()}
    parts = tuple(part for turn in turns for part in turn.parts)
    return structs.replace(turns[0], parts=parts, extra=Raw(encode(extra)) if extra else NOTHING)
