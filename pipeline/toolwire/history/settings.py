"""A request's settings: all of them for its own provider, and the common ones for others."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from toolwire.history.context import Context, meaningful_fields
from toolwire.history.turns import holds_results
from toolwire_codecs.json.values import encode
from toolwire_codecs.providers import REQUEST_FORMATS
from toolwire_codecs.requests.fields import Fields, attach, opening
from toolwire_codecs.requests.formats import RequestFormat, Setting
from toolwire_codecs.requests.transcript import Reasoning, Transcript, Turn
from toolwire_codecs.shapes import Shape

_TRUE, _FALSE = Raw(b"true"), Raw(b"false")
# Leaving these out changes nothing at a provider that has no such setting.
_DEFAULTS = {"stream": _FALSE, "store": _FALSE, "parallel_calls": _TRUE}


def fit_settings(
    transcript: Transcript, context: Context, *, max_tokens: int | None, count: bool
) -> Raw:
    """The settings of a transcript whose turns and tools fit the target already."""
    target, given = REQUEST_FORMATS[context.target], Fields(transcript.extra)
    built: Shape = {}
    _drop_excluded(given, transcript.origin, context)
    if context.owns(transcript):
        _drop_thinking(given, target, transcript.turns, context)
    else:
        for name, value in _common(given, transcript.origin):
            _carry(name, value, built, transcript, context)
        for name in meaningful_fields(given.rest()):
            message = f"{name} is left out, as only {transcript.origin} takes it"
            context.report("setting_dropped", "/settings/" + name.replace(".", "/"), message)
        given = Fields(Raw(b"{}"))
    if max_tokens is not None:
        paths = target.settings["max_tokens"].paths
        used = [path for path in paths if _take(given, path)]
        _put(built, (used or paths)[0], max_tokens)
    settings = attach(built, given.rest())
    if count and target.counted is not None:
        for name in filter(given.holds, sorted(target.uncounted)):
            message = f"{name} is left out of the count, as the endpoint does not take it"
            context.report("setting_dropped", f"/settings/{name}", message)
        settings = {key: value for key, value in settings.items() if key in target.counted}
    return Raw(encode(settings))


def _drop_excluded(given: Fields, origin: str, context: Context) -> None:
    """Of the settings that the model does not take together, keep the first that it would get."""
    if not context.rules.exclusive_settings:
        return
    values = dict(_common(Fields(given.raw), origin))
    names = [name for name in context.rules.exclusive_settings if name in values]
    if origin != context.home:
        settings = REQUEST_FORMATS[context.target].settings
        names = [n for n in names if settings[n].written and _in_bounds(values[n], settings[n])]
    for name in names[1:]:
        for path in REQUEST_FORMATS[origin].settings[name].paths:
            _take(given, path)
        message = f"{name} is left out: {context.model} does not take it with {names[0]}"
        context.report("setting_dropped", f"/settings/{name}", message)


def _common(given: Fields, origin: str) -> Iterator[tuple[str, Raw]]:
    for name, setting in (
        REQUEST_FORMATS[origin].settings.items() if origin in REQUEST_FORMATS else ()
    ):
        value = next(filter(None, (_take(given, path) for path in setting.paths)), None)
        if value is not None:
            yield name, _flipped(value) if setting.negated else value


def _carry(name: str, value: Raw, built: Shape, transcript: Transcript, context: Context) -> None:
    setting, choice = REQUEST_FORMATS[context.target].settings.get(name), transcript.tool_choice
    if name == "stop" and opening(value) == '"':
        value = Raw(encode([value]))
    if value == Raw(b"[]") or (setting is None and value == _DEFAULTS.get(name)):
        return
    if name == "parallel_calls" and (not transcript.tools or (choice and choice.mode == "none")):
        return
    if setting is None or not setting.written:
        cause = f"{context.target} does not take it"
    elif not _in_bounds(value, setting):
        cause = f"{context.target} does not take this value"
    else:
        _put(built, setting.paths[0], _flipped(value) if setting.negated else value)
        return
    context.report("setting_dropped", f"/settings/{name}", f"{name} is left out: {cause}")


def _in_bounds(value: Raw, setting: Setting) -> bool:
    is_switch = setting.least == float("-inf")
    if is_switch or value in (_TRUE, _FALSE):
        return is_switch and value in (_TRUE, _FALSE)
    if opening(value) in '{"':
        return False
    listed = opening(value) == "["
    size = len(msgspec.json.decode(value, type=list[Raw])) if listed else float(bytes(value))
    return setting.least <= size <= setting.most


def _drop_thinking(
    given: Fields, target: RequestFormat, turns: Sequence[Turn], context: Context
) -> None:
    """Where thinking is mandatory, an open tool turn that does not begin with it is refused."""
    if target.thinking is None or not turns or not holds_results(turns[-1]):
        return
    *parents, key = target.thinking.split(".")
    holder = _descend(given, parents)
    if holder is None or holder.kind(key) != "{" or holder.child(key).peek("type") != "enabled":
        return
    opener = None
    for turn in reversed(turns):
        if turn.role == "assistant":
            opener = turn
        elif turn.role == "user" and not holds_results(turn):
            break
    if opener and not isinstance(opener.parts[0], Reasoning):
        holder.take_raw(key)
        message = "thinking is off for this request: the open tool turn does not begin with it"
        context.report("setting_dropped", "/settings/thinking", message)


def _flipped(value: Raw) -> Raw:
    return _FALSE if value == _TRUE else _TRUE


def _descend(fields: Fields, keys: Sequence[str]) -> Fields | None:
    for key in keys:
        if fields.kind(key) != "{":
            return None
        fields = fields.child(key)
    return fields


def _take(fields: Fields, path: str) -> Raw | None:
    *parents, key = path.split(".")
    holder = _descend(fields, parents)
    return None if holder is None else holder.take_raw(key)


def _put(shape: Shape, path: str, value: Any) -> None:
    *parents, key = path.split(".")
    for parent in parents:
        shape = shape.setdefault(parent, {})
    shape[key] = value
