"""The status line and headers that `curl -i` prints. Headers are passed over, never kept."""

import re

from toolwire_workers.files.cursor import Cursor

STATUS_LINE = re.compile(rb"HTTP/\d(?:\.\d)? (\d{3})\b")

_HEADER = re.compile(rb"(?!data:|event:)[\w!#$%&'*+.^`|~-]+:|[ \t]+[^\s{\[]")
_BODY_STARTS = (b"{", b"[", b"data:", b"event:")


def skip_http_head(cursor: Cursor) -> None:
    cursor.skip_line()
    while _HEADER.match(cursor.head(200)):
        cursor.skip_line()


def skip_error_page(cursor: Cursor) -> None:
    """Pass over the body of a redirect or an error, unless it is JSON or SSE."""
    if not cursor.skip_space() or cursor.head(8).startswith(_BODY_STARTS):
        return
    while cursor.data or cursor.fill():
        # A page often lacks its last line end, so the next response may start in mid-line.
        if found := STATUS_LINE.search(cursor.data, 0, cursor.line_end() or cursor.limit):
            cursor.skip(found.start())
            return
        cursor.skip_line()
