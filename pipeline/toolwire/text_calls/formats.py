"""The ways in which models write a call: a marker that starts each, and a parser for the rest."""

import json
import re
from collections.abc import Callable
from functools import cache

from msgspec import Struct

from toolwire.text_calls.cursor import SPACE, STRING, Bracketed, Cursor

NAME = r"\w[\w.:/-]{0,127}+"
BROKEN = "it is cut off or malformed"


class Parameter(Struct):
    """A value between tags. Few formats say whether it is a string."""

    key: str
    text: str
    is_string: bool | None
    wrapped: bool  # in line breaks or CDATA, which some servers take off and others keep


class WrittenCall(Struct):
    """`arguments` is JSON, a Python dict, or parameters. With a `doubt` it is never recovered."""

    name: str
    markup: str
    arguments: str | list[Parameter]
    doubt: str | None = None
    python: bool = False


Parser = Callable[[Cursor, re.Match[str]], list[WrittenCall]]


class Format(Struct, frozen=True):
    """Each branch of a marker starts with a literal character, so that a search skips prose.

    `plain` markup is also found in ordinary answers. It counts only if it names a declared tool.
    """

    marker: str
    parse: Parser
    plain: bool = False
    body: bool = False  # the marker is the start of the call itself, which the parser reads again


@cache
def _tag(pattern: str) -> re.Pattern[str]:
    return re.compile(f"{SPACE}(?:{pattern})")


def _call(
    cursor: Cursor, marker: re.Match[str], arguments: str | list[Parameter], *, whole: bool
) -> WrittenCall:
    # A name at the very end of the text may have been cut short.
    name = marker["name"] if marker.end("name") < len(cursor.text) else ""
    markup = cursor.text[marker.start() : cursor.at]
    return WrittenCall(name, markup, arguments, None if whole else BROKEN)


# JSON

_MEMBER = re.compile(r"""(?s)(["'])(\w+)\1\s*:\s*(.*)""")
_QUOTED_NAME = re.compile(rf"""(["'])({NAME})\1""")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def _objects(cursor: Cursor, marker: re.Match[str]) -> list[WrittenCall]:
    """One object with a name and arguments, or an array of them."""
    value = cursor.bracketed()
    if value.text.startswith("{"):
        return [_object(value)]
    calls = [_object(Cursor(item).bracketed(), item) for item in value.items]
    return calls or [WrittenCall("", value.text, "", BROKEN)] * (not value.closed)


def _object(value: Bracketed, markup: str = "", *, outermost: bool = True) -> WrittenCall:
    markup = markup or value.text
    members = {found[2]: found[3] for found in map(_MEMBER.fullmatch, value.items) if found}
    whole = value.closed and len(members) == len(value.items) and markup == value.text
    keys = members.keys() - {"id", "type", "index"}
    if outermost and keys == {"function"}:
        call = _object(
            Cursor(members["function"]).bracketed(), members["function"], outermost=False
        )
        return WrittenCall(call.name, markup, call.arguments, call.doubt if whole else BROKEN)
    name = _QUOTED_NAME.fullmatch(members.get("name", ""))
    key = next((key for key in _ARGUMENT_KEYS if key in members), "")
    whole = whole and bool(name) and keys <= {"name", key}
    has_more = value.closed or value.text.count("{") > 1
    arguments = members.get(key, "{}" if whole else value.text if has_more else "")
    return WrittenCall(name[2] if name else "", markup, arguments, None if whole else BROKEN)


def _objects_before(footer: str) -> Parser:
    def parse(cursor: Cursor, marker: re.Match[str]) -> list[WrittenCall]:
        calls = _objects(cursor, marker)
        cursor.take(_tag(footer))
        return calls

    return parse


def _bare_objects(cursor: Cursor, marker: re.Match[str]) -> list[WrittenCall]:
    """A tool's definition has a name and parameters too."""
    calls = _objects(cursor, marker)
    return [call for call in calls if not re.search(r'"properties"\s*:\s*\{', call.markup[:200])]


def _json_after(header: str, footer: str = "") -> Parser:
    """The marker has the name. `header` stands between it and the arguments."""

    def parse(cursor: Cursor, marker: re.Match[str]) -> list[WrittenCall]:
        known = cursor.take(_tag(header))
        if not known:
            cursor.take(_tag(r"[^{}\n]{0,100}+\s{0,9}(?=\{)"))
        value = cursor.bracketed()
        if footer:
            cursor.take(_tag(footer))
        return [_call(cursor, marker, value.text, whole=bool(known) and value.closed)]

    return parse


# Tags

_BAR = r"[|\uff5c]{1,2}"
_PREFIX = rf"(?:{_BAR} ?DSML ?{_BAR} ?|\w{{1,20}}:)?"
_KEY = r"""(?P<key>[^<>"'\n]{1,200}+)"""
_QWEN_PARAMETER = rf"<parameter={_KEY}>"
_NAMED_PARAMETER = (
    rf"""<{_PREFIX}parameter name=["']?{_KEY}["']?(?: string="(?P<string>true|false)")? ?>"""
)
_GLM_PARAMETER = rf"<arg_key>{_KEY}</arg_key>{SPACE}<arg_value>"
# A value that holds this has swallowed a misspelt tag, and maybe the parameter after it.
_TAG_REMAINS = re.compile(r'</para(?!m>|>|graph|ms>|meters>)|DSML[|\uff5c]|</?arg_|" string="')


def _tagged(header: str, opening: str, closing: str, end: str, padding: str = "") -> Parser:
    """Each value stands between `opening` and `closing`, and inside `padding`."""

    def parse(cursor: Cursor, marker: re.Match[str]) -> list[WrittenCall]:
        whole = bool(cursor.take(_tag(header)))
        if cursor.take(_tag(r"(?=\{)")):
            value = cursor.bracketed()
            cursor.take(_tag(end))
            return [_call(cursor, marker, value.text, whole=whole and value.closed)]
        parameters = []
        while found := cursor.take(_tag(opening)):
            text = cursor.until(re.compile(f"{closing}|{opening}|{end}"))
            whole &= bool(cursor.take(_tag(closing)))
            whole &= not _TAG_REMAINS.search(text)
            flag = found.groupdict().get("string")
            indented = text.endswith((" ", "\t")) and text.rstrip(" \t").endswith("\n")
            wrapped = not flag and (
                text.startswith(("\r", "<![CDATA[")) or (indented if padding else text[:1] == "\n")
            )
            text = text.removeprefix(padding).removesuffix(padding)
            is_string = flag == "true" if flag else None
            parameters.append(Parameter(found["key"].strip(), text, is_string, wrapped))
        whole &= bool(cursor.take(_tag(end)))
        return [_call(cursor, marker, parameters, whole=whole)]

    return parse


# Gemma

_GEMMA_TOKEN = re.compile(rf"(?P<string>{STRING})|(?<=[{{,])\s*+(?P<key>[\w$@.-]++)(?=\s*+:)")


def _gemma(cursor: Cursor, marker: re.Match[str]) -> list[WrittenCall]:
    """JSON, but keys are bare, and a string stands unescaped between two tokens."""
    value = cursor.bracketed()
    return [_call(cursor, marker, _GEMMA_TOKEN.sub(_gemma_json, value.text), whole=value.closed)]


def _gemma_json(found: re.Match[str]) -> str:
    text = found["key"] or found["string"]
    if text.startswith("<"):
        quote = text[: text.index(">") + 1]
        return json.dumps(text[len(quote) :].removesuffix(quote), ensure_ascii=False)
    return f'"{text}"' if found["key"] else text


# Python

_PYTHON_CALL = rf"(?P<print>print\({SPACE})?(?P<name>{NAME})(?=\()"
_KEYWORD = re.compile(r"(?s)([\w-]+)\s*=\s*(.+)")
_ESCAPE_OR_QUOTE = re.compile(r"(?s)(\\.)|'")


def _python_call(cursor: Cursor) -> WrittenCall | None:
    """Keyword arguments become the text of a dict, which is read later and never run."""
    found = cursor.take(_tag(_PYTHON_CALL))
    if not found:
        return None
    value = cursor.bracketed()
    keywords = [keyword for keyword in map(_KEYWORD.fullmatch, value.items) if keyword]
    whole = value.closed and len(keywords) == len(value.items)
    if found["print"]:
        whole &= bool(cursor.take(_tag(r"\)")))
    members = ", ".join(f"'{key[1]}': {re.sub(STRING, _short_quotes, key[2])}" for key in keywords)
    call = _call(cursor, found, f"{{{members}}}", whole=whole)
    call.markup, call.python = call.markup.lstrip(), True
    return call


def _short_quotes(found: re.Match[str]) -> str:
    text = found[0]
    if not text.startswith(('"""', "'''")):
        return text
    return "'" + _ESCAPE_OR_QUOTE.sub(lambda part: part[1] or "\\'", text[3:-3]) + "'"


def _python(cursor: Cursor, marker: re.Match[str]) -> list[WrittenCall]:
    """One call, or a list of them."""
    listed = cursor.take(_tag(r"\["))
    calls = []
    while call := _python_call(cursor):
        calls.append(call)
        if not (listed and cursor.take(_tag(","))):
            break
    if listed:
        cursor.take(_tag(r"\]"))
    return calls


def _tool_code(cursor: Cursor, marker: re.Match[str]) -> list[WrittenCall]:
    """A block of calls. Any other code in it could change what they mean."""
    end = "```|</tool_code>"
    calls = []
    while more := _python(cursor, marker):
        calls += more
        cursor.take(_tag(";"))
    if rest := cursor.until(re.compile(end)).strip():
        named = re.finditer(rf"(?<![\w.:/-])(?!print\()({NAME})\(", rest)
        calls += [WrittenCall(found[1], rest[found.start() :][:200], "") for found in named]
        for call in calls:
            call.doubt = call.doubt or "it stands among other code"
    cursor.take(_tag(end))
    return calls


def _deepseek(words: str) -> str:
    return f"<{_BAR}{words}{_BAR}>".replace(" ", r"[\u2581_ ]")


_NAMED = rf"(?P<name>{NAME})"
_OPENERS = (
    *("<tool_call>", "<tool_calls>", "<function_call>", "<TOOLCALL>", r"<\|tool_call\|>"),
    *(r"\[TOOL_CALLS\]", r"<\|python_tag\|>", r"<\|python_start\|>", r"<\|tool_call_start\|>"),
)
CALL_OBJECT = (
    rf'{SPACE}(?:"(?:id|type)": ?"[\w-]{{1,80}}",{SPACE}){{0,2}}(?:"function": ?\{{{SPACE})?'
    rf'(?:"name" ?: ?"{NAME}" ?,{SPACE})?"(?:arguments|parameters)" ?:'
)
_PYTHON_ARGUMENTS = rf"""\({SPACE}(?:\w{{1,80}} ?=|[)"'\d])"""
_HARMONY_HEADER = (
    r"(?:(?:<\|channel\|>|<\|constrain\|>|commentary|analysis|json|code)\s{0,9}){0,6}+"
    r"(?:<\|message\|>|(?=\{))"
)
_glm = _tagged("", _GLM_PARAMETER, "</arg_value>", "</tool_call>")
_gemma_name = rf"call:{_NAMED}"


def _after_openers(rest: str) -> str:
    return "|".join(opener + SPACE + rest for opener in _OPENERS)


# The first whose marker matches reads the call.
FORMATS: dict[str, Format] = {
    "JSON after a token": Format(_after_openers(rf"(?=(?:\[{SPACE})?\{{)"), _objects),
    "fenced JSON after a token": Format(
        _after_openers(rf"```(?:json)?{SPACE}(?=[\[{{])"), _objects_before("```")
    ),
    "a Chat message's field": Format(
        rf'\{{{SPACE}"tool_calls" ?:{SPACE}(?=\[{SPACE}\{{)', _objects_before("}"), plain=True
    ),
    "Python after a token": Format(_after_openers(rf"(?=\[?{NAME}{_PYTHON_ARGUMENTS})"), _python),
    "Qwen XML, Llama tags": Format(
        f"<function={_NAMED}",
        _tagged(">", _QWEN_PARAMETER, "</parameter>", "</function>", padding="\n"),
    ),
    "invoke, DSML, MiniMax": Format(
        rf"""<{_PREFIX}invoke name=["']?{_NAMED}""",
        _tagged("[\"']? ?>", _NAMED_PARAMETER, f"</{_PREFIX}parameter>", f"</{_PREFIX}invoke>"),
    ),
    "GLM": Format(rf"<tool_call>{SPACE}{_NAMED}(?={SPACE}(?:<arg_key>|</tool_call>|\{{))", _glm),
    "GLM, broken off": Format(rf"<tool_call>{SPACE}{_NAMED}", _glm, plain=True),
    "Kimi": Format(
        rf"<\|tool_call_begin\|>{SPACE}{_NAMED}(?={SPACE}(?:[<{{]|\Z))",
        _json_after(r"<\|tool_call_argument_begin\|>"),
    ),
    "DeepSeek": Format(
        rf"{_deepseek('tool call begin')}{SPACE}(?:function{_deepseek('tool sep')})?{_NAMED}",
        _json_after(rf"{_deepseek('tool sep')}|```json|(?=\{{)", footer="```"),
    ),
    "Mistral": Format(
        rf"\[TOOL_CALLS\]{SPACE}{_NAMED}(?={SPACE}(?:[\[{{]|\Z))",
        _json_after(r"(?:\[CALL_ID\]\w{1,80})?\[ARGS\]|(?=\{)"),
    ),
    "Harmony": Format(
        rf"to=functions\.{_NAMED}(?=[^{{}}\n]{{0,100}}+\s{{0,9}}\{{| ?<\||\Z)",
        _json_after(_HARMONY_HEADER),
    ),
    "Harmony, no namespace": Format(
        rf"to={_NAMED}(?= ?(?:json ?)?<\|)", _json_after(_HARMONY_HEADER), plain=True
    ),
    "Gemma": Format(rf"<(?:\|tool_call|start_function_call)>{SPACE}{_gemma_name}", _gemma),
    "Gemma, no tokens": Format(rf"{_gemma_name}(?=\{{)", _gemma, plain=True),
    "tool_code": Format(r"```tool_code\b|<tool_code>", _tool_code, plain=True),
    "default_api": Format(
        rf"print\(default_api\.{NAME}\(|default_api\.{NAME}\(", _python, plain=True, body=True
    ),
    "Python list": Format(rf"\[{SPACE}{NAME}{_PYTHON_ARGUMENTS}", _python, plain=True, body=True),
    "bare JSON": Format(
        rf"\{{{CALL_OBJECT}|\[{SPACE}\{{{CALL_OBJECT}", _bare_objects, plain=True, body=True
    ),
}

# Markup that stands around calls, and is neither a call nor prose.
WRAPPING = "|".join(
    (
        rf"</?{_PREFIX}(?:tool_calls?|function_calls?|calls|TOOLCALL)>",
        r"<\|(?:start\|>assistant|channel\|>(?:commentary|analysis|final))",
        rf"<{_BAR}[\w\u2581]{{1,40}}{_BAR}>",
        r"<(?:\|tool_call|\w{1,20}\||\|tool_response|/s|eos|end_of_turn|ctrl\d\d)>",
        r"<(?:start|end)_function_(?:call|response)>|\[TOOL_CALLS\]",
        r"<[^<>\n]{0,40}\Z",  # a tag that was cut off
    )
)
WRAPPING_WORDS = r"assistantcommentary(?= to=)|commentary(?= to=)|tool_code(?=\s{1,9}print\()"
# Every marker that starts with a letter holds or precedes one of these.
KEY_WORDS = ("to=", "call:", "default_api.", "tool_code")
# What is left in the text when a server takes a call's name and misses its arguments.
LOOSE_PARAMETERS = (_QWEN_PARAMETER, _NAMED_PARAMETER, _GLM_PARAMETER)


def tool_name(written: str) -> str:
    """Without the namespace and the number that templates put around it."""
    found = re.search(NAME, written[:300])
    return re.sub(r"^(?:functions\.|default_api[.:])|:\d+$", "", found[0]) if found else ""
