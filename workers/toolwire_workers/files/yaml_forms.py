"""Telling YAML from a log by how it starts. `event: x` and `data: y` are both YAML and SSE."""

import re
from typing import Literal

YAML_HEAD_BYTES = 64 * 1024

_MARKS_AND_SPACE = b"\xef\xbb\xbf \t\r\n"
_CASSETTE = re.compile(
    rb"(?:[\s\xef\xbb\xbf]|(?:[#%]|---|version:|recorded_with:)[^\r\n]*+)*+(?:http_)?interactions:"
)
_KEY = rb"""(?:"[^"\n]*+"|'[^'\n]*+'|:?[^\s:"'#%{\[][^:"\n]*+):(?:\s|$)"""
# Only lines that are not indented count, since a YAML string may hold anything.
_EVENT = re.compile(rb'(?m)^(?:[{\[]|data: ?(?:\[?\{\s*"|\{\n|\[DONE\]))')
_NOT_YAML = re.compile(rb"(?m)^(?![\s#%%\]}]|$|-(?:--)?(?:\s|$)|\.\.\.|```|%b)" % _KEY)
_NOT_SSE = re.compile(
    rb"(?m)^(?:---|%%YAML|[ \t]*+- |(?!(?:data|event|id|retry):)[ \t]*+%b)" % _KEY
)


def yaml_form(head: bytes) -> Literal["cassette", "other"] | None:
    if _CASSETTE.match(head, 0, YAML_HEAD_BYTES):
        return "cassette"
    if len(head) < YAML_HEAD_BYTES:
        head += b"\n"
    return "other" if not shows_log(head) and _NOT_SSE.search(_text(head)) else None


def shows_log(head: bytes) -> bool:
    """Whether this is no YAML, whatever follows. A live pipe then need not wait for more."""
    text = _text(head)
    return bool(_EVENT.search(text) or _NOT_YAML.search(text.rpartition(b"\n")[0]))


def _text(head: bytes) -> bytes:
    return head[:YAML_HEAD_BYTES].lstrip(_MARKS_AND_SPACE).replace(b"\r", b"\n")
