"""The syntax group: text that is not JSON, but can be read as one value and no other.

Strings are found first and each is read whole, so nothing inside one is taken for syntax. Nothing
is ever added to close a value. The repaired text gets its verdict from the ordinary decoder.
"""

import re
import sys
import unicodedata

from toolwire_codecs.findings import Diagnostic, Fault
from toolwire_codecs.json.values import Decoded, decode

_SPACE = " \t\r\n"
_FENCE = re.compile(
    r"(`{3,}+)(?:[ \t]*+(?:json[5c]?|python|py|javascript|js|tool_call|tool_code)(?![\w.+-]))?",
    re.IGNORECASE,
)
# Only tokens that end a call or a turn. Any other may start a second call, or stand for text.
_END_TOKENS = (
    *("<|call|>", "<|end|>", "<|return|>", "<|endoftext|>", "<|end_of_text|>", "<|im_end|>"),
    *("<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|eom|>", "<|end_of_turn|>", "<end_of_turn>"),
    *("<|tool_call_end|>", "<|tool_calls_section_end|>", "<tool_call|>", "<|END_ACTION|>"),
    *("</tool_call>", "</function>", "</s>", "<eos>"),
    *(
        f"<\uff5c{words}\uff5c>".replace(" ", "\u2581")
        for words in ("tool call end", "tool calls end", "end of sentence")
    ),
)
_TOKEN = re.compile(
    r"""(?P<string> " (?: [^"\\]++ | \\. )*+ " | ' (?: [^'\\]++ | \\. )*+ ' )
      | (?P<unclosed> ["'] )
      | (?P<literal> \b (?: True | False | None ) \b )
      | (?P<empty> [\[{,:] [ \t\r\n]*+ , )
      | (?P<comma> , (?= [ \t\r\n]*+ [\]}] ) )""",
    re.VERBOSE | re.DOTALL,
)
_LITERALS = {"True": "true", "False": "false", "None": "null"}
_CONTROL = re.compile(r"[\x00-\x1f]")
_BACKSLASH_CONTROL = re.compile(r"\\[\x00-\x1f]")
_ESCAPE = re.compile(r"""\\(?:x[0-9a-fA-F]{2}|U[0-9a-fA-F]{8}|.)|["]""", re.DOTALL)

_MESSAGES = {
    "removed_code_fence": "Removed a code fence around the arguments.",
    "removed_end_token": "Removed an end-of-call token after the arguments.",
    "removed_trailing_comma": "Removed a comma before a closing bracket",
    "escaped_control_character": "Escaped raw control characters in a string",
    "converted_python_syntax": "Rewrote a Python string or literal as JSON",
}


class _AmbiguousError(Exception):
    pass


def repair_syntax(text: str, max_depth: int) -> tuple[Decoded, list[Diagnostic]] | Fault | None:
    """The value that `text` spells, with a diagnostic for each kind of repair, or None."""
    body, removed = _strip_wrapping(text)
    repair = _Repair()
    try:
        body = _TOKEN.sub(repair.token, body)
    except _AmbiguousError:
        return None
    if not (removed or repair.counts) or (repair.python and repair.json_escapes):
        return None
    decoded = decode(body, max_depth)
    if isinstance(decoded, Fault):
        return None if decoded.code == "invalid_json" else decoded
    diagnostics = [Diagnostic(code, "", _MESSAGES[code]) for code in removed]
    for code, count in repair.counts.items():
        times = "." if count == 1 else f", {count:,} times."
        diagnostics.append(Diagnostic(code, "", _MESSAGES[code] + times))
    return decoded, diagnostics


def _strip_wrapping(text: str) -> tuple[str, list[str]]:
    text = text.strip(_SPACE)
    end = len(text)
    while text.endswith(_END_TOKENS, 0, end):
        end = text.rindex("<", 0, end)
        while end and text[end - 1] in _SPACE:
            end -= 1
    removed = ["removed_end_token"] if end < len(text) else []
    fence = _FENCE.match(text)
    # A fence that is not closed may have been cut off.
    if fence and text.endswith(fence[1], fence.end(), end):
        return text[fence.end() : end - len(fence[1])], ["removed_code_fence", *removed]
    return text[:end], removed


class _Repair:
    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self.python = False
        self.json_escapes = False  # one that Python reads otherwise: `\/`

    def token(self, found: re.Match[str]) -> str:
        match found.lastgroup:
            case "string":
                return self._string(found[0])
            case "literal":
                self._count("converted_python_syntax")
                return _LITERALS[found[0]]
            case "comma":
                self._count("removed_trailing_comma")
                return " "
        raise _AmbiguousError

    def _string(self, text: str) -> str:
        self.json_escapes |= "\\/" in text.replace("\\\\", "")
        # Python puts a string in double quotes if it holds an apostrophe.
        if text[0] == "'" or (self.python and "\\" in text):
            converted = '"' + _ESCAPE.sub(_json_escape, text[1:-1]) + '"'
            self.python = True
            if converted != text:
                self._count("converted_python_syntax")
            text = converted
        escaped = _CONTROL.sub(_escape_control, text)
        if escaped != text:
            if _BACKSLASH_CONTROL.search(text.replace("\\\\", "")):
                raise _AmbiguousError  # a continued line, or a backslash that lacks its escape
            self._count("escaped_control_character")
        return escaped

    def _count(self, code: str) -> None:
        self.counts[code] = self.counts.get(code, 0) + 1


def _escape_control(found: re.Match[str]) -> str:
    return {"\n": "\\n", "\t": "\\t", "\r": "\\r"}.get(found[0]) or f"\\u{ord(found[0]):04x}"


def _json_escape(found: re.Match[str]) -> str:
    """The escapes that `repr` writes. JSON's own pass through; the decoder refuses the rest."""
    text = found[0]
    if text in ('"', "\\'"):
        return '\\"' if text == '"' else "'"
    if len(text) <= 2:
        return text
    point = int(text[2:], 16)
    if point > sys.maxunicode or unicodedata.category(chr(point)) == "Cs":
        raise _AmbiguousError
    return f"\\u{point:04x}" if point <= 0xFFFF else chr(point)
