"""Checking one option's value. Each error names where the value came from."""

import math
from typing import Any

import msgspec
from msgspec import inspect

from toolwire_workers.cli.options.fields import Option
from toolwire_workers.errors import UsageError

_SWITCH = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(
    ("false", "0", "no", "off"), False
)
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def from_text(option: Option, text: str | list[str], origin: str) -> Any:
    """The value of a flag or a variable. One text for a list is JSON, or has commas."""
    try:
        if not option.repeatable:
            value = _parse(option, str(text))
        elif isinstance(text, list):
            value = [_parse(option, item) for item in text]
        elif text.lstrip().startswith(('["', "[]", '[ "')):
            value = msgspec.json.decode(text)
        else:
            value = [_parse(option, item.strip()) for item in text.split(",") if item.strip()]
        return _convert(option, value)
    except (ValueError, KeyError, RecursionError):
        raise _bad(option, text, origin) from None


def from_toml(option: Option, value: Any, origin: str) -> Any:
    try:
        return _convert(option, [value] if option.repeatable and isinstance(value, str) else value)
    except ValueError:
        raise _bad(option, value, origin) from None


def expected(option: Option) -> str:
    """What the option takes, in words."""
    item = option.item
    if option.choices:
        return ("any of " if option.repeatable else "one of ") + ", ".join(option.choices)
    if option.is_switch:
        return "true or false"
    if isinstance(item, inspect.IntType | inspect.FloatType):
        limits = ((words, getattr(item, key)) for key, words in _BOUNDS.items())
        bounds = " and ".join(f"{words} {limit}" for words, limit in limits if limit is not None)
        kind = "a whole number" if isinstance(item, inspect.IntType) else "a finite number"
        return f"{kind}, {bounds}" if bounds else kind
    if isinstance(item, inspect.StrType) and item.pattern:
        return f"text that matches {item.pattern}"
    if isinstance(item, inspect.StrType) and item.min_length:
        return "text that is not empty"
    return "a list of texts" if option.repeatable else "text"


def _parse(option: Option, text: str) -> Any:
    if option.is_switch:
        return _SWITCH[text.strip().lower()]
    if isinstance(option.item, inspect.IntType):
        return int(text)
    if isinstance(option.item, inspect.FloatType):
        return float(text)
    return text


def _convert(option: Option, value: Any) -> Any:
    result = msgspec.convert(value, option.annotation)
    items = result if isinstance(result, tuple) else (result,)
    if any(isinstance(item, float) and not math.isfinite(item) for item in items):
        raise ValueError("not finite")
    return result


def _bad(option: Option, value: Any, origin: str) -> UsageError:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    shown = "" if option.secret else f" {value!r:.200}"
    return UsageError(f"{origin}: bad value{shown}; expected {expected(option)}")
