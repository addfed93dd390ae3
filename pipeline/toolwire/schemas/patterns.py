"""Patterns, whose cost is known before they run, and formats. jsonschema-rs runs both.

It is imported only here, when the first schema is compiled.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from toolwire.schemas.errors import OverBudgetError, SchemaError, show
from toolwire.schemas.limits import BYTES_PER_STEP, Budget
from toolwire_codecs.findings import encodable, shorten

_TOKEN = re.compile(
    r"""(?P<backreference> \\[1-9k] | \(\?P= )
      | (?P<look> \(\?<?[=!] )
      | \{ (?P<least> \d{1,9} ) (?: , (?P<most> \d{0,9} ) )? \}
      | \\[pP]\{\w*+\} | \\. | \[ (?: [^\]\\] | \\. )*+ \]? | \(\?: | .""",
    re.VERBOSE | re.DOTALL,
)
# What Python, or JavaScript without the `u` flag, takes and strict ECMA-262 does not.
_LOOSE = re.compile(
    r"""(?P<strict> \\[pPux]\{[\w=]*+\} | \{[0-9,]++\} )
      | (?P<hyphen> \\[wds]-(?!\]) | -\\[wds] )
      | (?P<pair> \\u[dD][89abAB][0-9a-fA-F]{2} \\u[dD][c-fC-F][0-9a-fA-F]{2}
                | \\[\ud800-\udbff] \\[\udc00-\udfff] )
      | \(\?P< | \[\^\] (?![^\[]*\]) | [{}] | \\.""",
    re.VERBOSE | re.DOTALL,
)
_STRICT = {r"\A": "^", r"\Z": "$", r"\z": "$", "(?P<": "(?<", "[^]": r"[\s\S]"}
_STRICT |= {"{": r"\{", "}": r"\}"}
# The engine takes these too, but as word boundaries.
_MISREAD = re.compile(r"\\[<>]")
_IGNORES_CASE = re.compile(r"\(\?[a-zA-Z]*i")
_WIDE = re.compile(r"\\[pPSWD]|-(?:\\[uUx]|[^\x00-\u07ff])|.\[")
# Such as ^.{1,5000}$: however high the count, each character meets one state.
_ONE_ANCHORED_REPEAT = re.compile(r"\^(?:\.|\\[wdsWDS]|\[(?:[^\]\\]|\\.)*+\])\{[0-9,]+\}\$")
# The engine does not say how much it backtracked, so a cheap attempt comes first.
_BACKTRACK_LIMITS = (200, 10_000)
_COMPILE_STEPS = 200
_UNICODE_CLASS_STATES = 20
_ESCAPE_STEPS = 15
_LARGE_STEPS = 2000
_STEPS_PER_SLOW_STATE = 10
_MAX_AUTOMATON_STEPS = 50_000
_CASE_FOLDING_STEPS = 10_000  # a wide class is folded one character at a time


class Pattern:
    """A `pattern`. `states` estimates the work per character; `source` is strict ECMA-262."""

    __slots__ = ("_attempts", "_rescans", "backtracks", "is_large", "source", "states", "written")

    def __init__(self, written: object, budget: Budget) -> None:
        if not isinstance(written, str):
            raise SchemaError(f"the pattern {show(written)} is not a string")
        budget.spend(_COMPILE_STEPS + len(written))
        states, self.backtracks, self._rescans = _measure(written)
        budget.spend(steps := _compile_steps(written, states))
        self.is_large = steps > _LARGE_STEPS  # too much so to compile a second time
        self.states = 1 if _ONE_ANCHORED_REPEAT.fullmatch(written) else states
        self.written = written
        strict = _LOOSE.sub(_tighten, written)
        for source in [strict] if _MISREAD.search(written) else dict.fromkeys([written, strict]):
            with suppress(SchemaError):
                self._attempts = [
                    (limit, compile_jsonschema_rs({"pattern": source}, backtracks=limit))
                    for limit in (_BACKTRACK_LIMITS if self.backtracks else (0,))
                ]
                self.source = source
                return
        raise SchemaError(f"the pattern {show(written)} is not a usable regular expression")

    def matches(self, text: str, budget: Budget) -> bool:
        """Raises `OverBudgetError` where the answer is not known: that is neither yes nor no."""
        scans = 1 + len(text) // 16 if self._rescans else 1
        for limit, validator in self._attempts:
            budget.spend(1 + limit // 10 + len(text) * self.states * scans // BYTES_PER_STEP)
            if validator.is_valid(text):
                return True
            if not limit or type(next(validator.iter_errors(text)).kind).__name__ == "Pattern":
                return False
        raise OverBudgetError(f"the pattern {show(self.written)} backtracks too much")


def _measure(source: str) -> tuple[int, bool, bool]:
    """The number of states, whether it backtracks, and whether it may read the text many times.

    Lookaheads right after a leading `^`, the common kind, run once each.
    """
    groups, last = [0], 0
    backtracks = rescans = False
    leading = source.startswith("^")
    for token in _TOKEN.finditer(source, int(leading)):
        text, outermost = token[0], len(groups) == 1
        if token["look"] or token["backreference"]:
            backtracks = True
            rescans |= not (leading and outermost and token["look"])
        elif outermost:
            leading = False
        if text[0] == "(":
            groups.append(0)
        elif text == ")" and not outermost:
            last = groups.pop()
            groups[-1] += last
        elif token["least"]:
            repeats = max(int(token["most"] or token["least"]), 1)
            groups[-1] += last * (repeats - 1)
            last = min(last * repeats, 10**9)
        elif text not in "*+?|":
            last = _UNICODE_CLASS_STATES if "\\p{" in text.lower() else 1
            groups[-1] += last
    return max(sum(groups), 1), backtracks, rescans


def _compile_steps(source: str, states: int) -> int:
    steps = states + _ESCAPE_STEPS * source.count("\\")
    automaton = min(states * _STEPS_PER_SLOW_STATE, _MAX_AUTOMATON_STEPS)
    if "\\p{" in source.lower():
        steps += 2 * automaton  # for its memory
    elif not source.startswith("^"):
        steps += automaton
    if _IGNORES_CASE.search(source):
        for token in _TOKEN.finditer(source):
            if token[0].startswith(("[", "\\p", "\\P")):
                steps += _CASE_FOLDING_STEPS * len(_WIDE.findall(token[0]))
    return steps


def _tighten(found: re.Match[str]) -> str:
    text = found[0]
    if text in _STRICT:
        return _STRICT[text]
    if found["strict"]:
        return text
    if found["hyphen"]:
        return text.replace("-", r"\x2d")
    if found["pair"]:
        halves = json.loads(f'"{text}"') if text[1] == "u" else text[1::2]
        return str(halves.encode("utf-16", "surrogatepass").decode("utf-16"))
    if not text[1].isascii():
        return text[1]
    needless = not text[1].isalnum() and text[1] not in r"^$\.*+?()[]{}|/"
    return f"\\x{ord(text[1]):02x}" if needless else text


if TYPE_CHECKING:
    from jsonschema_rs import Draft202012Validator

# The formats that are checked, and as what. Others are annotations. Tools take international
# addresses, and pydantic and zod say `date-time` and `time` of local times too.
FORMATS = {
    "date": "date",
    "date-time": "date-time, zone optional",
    "time": "time, zone optional",
    "email": "idn-email",
    "uri": "iri",
    "uuid": "uuid",
    "ipv4": "ipv4",
    "ipv6": "ipv6",
}


def compile_jsonschema_rs(schema: dict[str, Any], *, backtracks: int = 0) -> "Draft202012Validator":
    """Compile a schema that this package wrote: a user's own never gets here."""
    import jsonschema_rs

    options = (
        jsonschema_rs.FancyRegexOptions(backtrack_limit=backtracks)
        if backtracks
        else jsonschema_rs.RegexOptions()
    )
    try:
        return jsonschema_rs.Draft202012Validator(
            schema,
            offline=True,
            validate_formats=True,
            formats={FORMATS[name]: _zone_optional(name) for name in ("date-time", "time")},
            pattern_options=options,
            mask="the value",
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise SchemaError(encodable(shorten(str(error).partition("\n")[0], 200))) from None


@cache
def _zone_optional(name: str) -> Callable[[str], bool]:
    import jsonschema_rs

    is_valid = jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid
    return lambda text: is_valid(text) or is_valid(text + "Z")
