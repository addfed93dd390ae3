"""The markup of chat templates, where a server's parser has left it in a name, a key or a string.

People also write about this markup, and XML uses some of its words. So a tag counts only when it
has no partner and stands where a parser would have left it, not where a sentence would.
"""

import re
from collections import defaultdict
from collections.abc import Collection

_BAR = "[|\uff5c]"
_PREFIX = rf"(?:(?:antml|minimax|seed):|{_BAR}{{1,2}}DSML{_BAR}{{1,2}} ?)"
_QUOTES = ('<|"|>', '<|\\"|>', "<escape>")
_QUOTE = "|".join(re.escape(quote[1:]) for quote in _QUOTES)

MARKUP = re.compile(
    rf"""<(?= /?+ (?: an|ar|es|fu|in|mi|pa|se|to|{_BAR} ) )  # spares HTML the choices below
          (?: (?P<slash> / )? (?P<prefix> (?-x:{_PREFIX}) )?
              (?P<tag> parameter | invoke | function(?:_calls)? | tool_calls? | arg_(?:key|value) )
              (?P<attributes> [ =] [^<>]{{0,200}}+ )? >
            | {_BAR} (?P<token> tool[_\u2581][a-z_\u2581]{{1,30}}+ | im_start | im_end
                              | start | channel | constrain | message | end | call | return )
              {_BAR}>
            | (?P<half> \|tool_call | tool_call\| ) >
            | {_QUOTE} )""",
    re.VERBOSE,
)
# A parser that splits at ">" leaves the start of a tag in a key.
IN_KEY = re.compile(rf"{MARKUP.pattern} | </?(?:parameter[= ]|arg_key|arg_value)", re.VERBOSE)
_NAMED = re.compile(r"""(?:=| name=)["']?([\w.-]++)["']?(?: string="\w++")?""")
_ELEMENT = re.compile(r"\s*+<([\w.-]++)>")
_CODE = re.compile(r"```.*?```|`[^`\n]*+`", re.DOTALL)
_XML_WORDS = ("parameter", "function", "invoke")
_TURN_OPENERS = ("start", "im_start")
_TURN_CLOSERS = ("end", "im_end", "call", "return")
_QUOTATION_MARKS = ("'", '"', "`")

# In a name: the tags around an argument, or the start of arguments in JSON or in Python.
ARGUMENT_MARKUP = re.compile(
    rf"""</?{_PREFIX}?(?:parameter|arg_key|arg_value)\b|<(?:{_QUOTE})"""
    r"""|\{\s*+(?:["']|\w++\s*+:)|\(\s*+(?:["']|\w++\s*+=)"""
)
# What may follow a name and stand for nothing. A channel's token has a word after it.
TRAILING_TOKENS = re.compile(
    rf"(?:(?:<\|(?:channel|constrain)\|>(?:\s*+(?:commentary|analysis|final|json|code))*+"
    rf"|<{_BAR}[\w\u2581]++{_BAR}>|</{_PREFIX}?(?:tool_calls?|function|invoke)>|<tool_call\|>"
    r"|</s>|<eos>|<end_of_turn>|\[ARGS\])\s*+)++"
)


def is_glued(key: str) -> bool:
    """Whether a key with markup is one word besides, and so neither a token nor a phrase."""
    words = IN_KEY.sub(lambda found: _argument_name(found) or "", key)
    return len(words.split()) == 1


def leftover(text: str, key: str | None, absent: Collection[str]) -> str | None:
    """The markup that was left in the string under `key`, beside which `absent` are declared."""
    bare = text.strip()
    if MARKUP.fullmatch(bare):
        return None  # a search term or a stop sequence
    prose = _CODE.sub("`", bare)
    return _quote_around(bare) or _unpaired(prose, absent) or _closed_by_key(prose, key, absent)


def _quote_around(text: str) -> str | None:
    for quote in _QUOTES:
        ends = text.startswith(quote) + text.endswith(quote)
        inside = text.removeprefix(quote).removesuffix(quote)
        is_half = ends == 1 and quote not in inside and inside == inside.strip()
        # `<escape>` is also a key on a keyboard, so one alone says nothing.
        if ends == 2 or (is_half and quote != "<escape>"):
            return quote
    return None


def _unpaired(text: str, absent: Collection[str]) -> str | None:
    opened: defaultdict[str, list[re.Match[str]]] = defaultdict(list)
    for found in MARKUP.finditer(text):
        family, closes = _role(found)
        if not family:
            continue
        if not closes:
            if not (family == "turn" and opened[family]):  # a turn has several parts, and one end
                opened[family].append(found)
        elif opened[family]:
            opened[family].pop()
        elif _ends_value(found):
            return found[0]
    unclosed = (found for stack in opened.values() for found in stack)
    return next((found[0] for found in unclosed if _starts_value(found, absent)), None)


def _role(found: re.Match[str]) -> tuple[str, bool]:
    """The name that a tag shares with its partner, if it needs one, and whether it closes."""
    if found["tag"]:
        is_empty = (found["attributes"] or "").endswith("/")
        return "" if is_empty else found["tag"], bool(found["slash"])
    if found["half"]:
        return "tool_call", found["half"].endswith("|")
    token = (found["token"] or "").replace("\u2581", "_")
    if token.startswith("tool_"):
        family, _, edge = token.rpartition("_")
        paired = edge in ("begin", "end") and "argument" not in family
        return family if paired else "", edge == "end"
    return token and "turn", token in _TURN_CLOSERS


def _ends_value(closer: re.Match[str]) -> bool:
    text, start, end = closer.string, closer.start(), closer.end()
    if end < len(text):
        return text[end] in "\r\n<" and text[start - 1 : start] not in (
            " ",
            "\t",
            *_QUOTATION_MARKS,
        )
    indented = text[text.rfind("\n", 0, start) + 1 : start].isspace()
    return not (indented and _may_be_xml(closer))


def _starts_value(opener: re.Match[str], absent: Collection[str]) -> bool:
    text, start, end = opener.string, opener.start(), opener.end()
    before, after, name = text[start - 1 : start], text[end : end + 1], _argument_name(opener)
    if opener["token"] in _TURN_OPENERS:
        return False  # a prompt ends with an open turn
    if before in _QUOTATION_MARKS or text.endswith("\\n", 0, start):
        return False  # it stands in a string of some source code
    if name is None and _may_be_xml(opener):
        return False
    if name in absent and after != " ":
        return True
    if not before:
        return opener["tag"] in ("parameter", "arg_value") and after != " "
    return before not in " \t(|" and after not in (" ", *_QUOTATION_MARKS)


def _closed_by_key(text: str, key: str | None, absent: Collection[str]) -> str | None:
    """Models close an argument with its own name, and the next ones then land in its string."""
    head, closer, rest = text.partition(f"</{key}>")
    if not (key and closer) or f"<{key}" in head:
        return None
    tag, element = MARKUP.match(rest.lstrip()), _ELEMENT.match(rest)
    return closer if (tag and _argument_name(tag)) or (element and element[1] in absent) else None


def _may_be_xml(found: re.Match[str]) -> bool:
    return found["tag"] in _XML_WORDS and not found["prefix"]


def _argument_name(found: re.Match[str]) -> str | None:
    named = _NAMED.fullmatch(found["attributes"] or "")
    return named[1] if named else None
