"""Finding where a JSON value ends, without decoding it, so that its bytes stay as they are."""

import re

import msgspec

from toolwire_workers.files.cursor import Cursor, match_length
from toolwire_workers.files.records import Unreadable, too_long

TORN = "the JSON is cut off"

# Repeats are bounded because the matcher keeps a little memory for each.
_STRING_BODY = re.compile(rb'[^"\\\n]*+(?:\\.[^"\\\n]*+){0,1000}')
_FLAT = re.compile(rb'(?:[^"\[\]{}\n]++|"[^"\\\n]*+"|\n[ \t]*+(?=["\]}])){0,1000}')
_INDENT = re.compile(rb"\n[ \t]*+")
_OTHER_FORM = re.compile(rb"data:|event:|HTTP/|\[DONE\]|\xef\xbb\xbf")
_OPENERS = re.compile(rb"\[+")
_EXCESS_STEPS = 200_000
_QUOTE, _BACKSLASH, _NEWLINE, _BRACKET = b'"\\\n['
_decode_raw = msgspec.json.Decoder(msgspec.Raw).decode


def is_whole_value(text: bytes) -> bool:
    """True for one JSON value. Also false for a rare few that only `Scanner` can measure."""
    try:
        _decode_raw(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


class Scanner:
    """Takes objects, arrays and strings from a cursor, over any number of lines.

    A value that is torn must not swallow the records after it. So a line within the value that
    could also start a record is noted, and reading goes back to it if the value never closes.
    """

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        # Text that has been gone back over once is not given the benefit of the doubt again.
        self._doubted_until = 0

    def take(self, limit: int | None = None, *, skip_excess: bool = False) -> bytes | Unreadable:
        """The value at the cursor. One that is too long is passed over in constant memory.

        With `skip_excess` its end is searched for a while, since more may follow on the same line.
        """
        cursor = self._cursor
        line, indent, start = cursor.line, cursor.indent, cursor.position
        limit = cursor.limit if limit is None else limit
        end, closed, restart = self._scan(indent, limit, _EXCESS_STEPS if skip_excess else 0)
        if restart is not None and not closed:
            self._doubted_until = cursor.position + end
            end = restart
        oversize = cursor.position + end - start > limit
        if closed and not oversize:
            return cursor.take(end)
        cursor.skip(end)
        if not closed:
            self.skip_to_next_record(indent)
        return too_long(line, cursor.limit) if oversize else Unreadable(line, TORN)

    def skip_to_next_record(self, indent: int) -> None:
        """Pass over the rest of this line, and the lines that go on with the same value."""
        cursor = self._cursor
        cursor.skip_line()
        while cursor.skip_space() and (cursor.indent > indent or cursor.data[0] in b'"]}'):
            if _OTHER_FORM.match(cursor.head(8)):
                return
            cursor.skip_line()

    def _scan(self, indent: int, limit: int, patience: int) -> tuple[int, bool, int | None]:
        """Where the scan stopped, whether the value closed there, and the first doubtful line."""
        cursor, data = self._cursor, self._cursor.data
        at = depth = 0
        in_string = False
        restart = None
        while at < len(data) or cursor.fill():
            if at > limit:
                if not patience or restart is not None:
                    break
                cursor.skip(at - 1)
                at, limit, patience = 1, 0, patience - 1
            byte = data[at]
            if byte == _QUOTE:
                in_string = not in_string
                at += 1
            elif in_string:
                if not (size := self._string_part(at)):
                    break
                at += size
            elif byte in b"[{]}":
                size = match_length(_OPENERS, data, at) if byte == _BRACKET else 1
                depth += size if byte in b"[{" else -1
                at += size
            elif byte == _NEWLINE and self._may_start_record(at, indent):
                if not self._may_go_on(at):
                    break
                restart = at if restart is None else restart
                at += 1
            else:
                at += match_length(_FLAT, data, at) or 1
            if not depth and not in_string:
                return at, True, restart
        return at, False, restart

    def _string_part(self, at: int) -> int:
        """The length of the next part of a string; 0 if the line or the text ends within it."""
        if self._cursor.data[at] == _BACKSLASH:
            self._cursor.need(at + 2)
        return match_length(_STRING_BODY, self._cursor.data, at)

    def _may_start_record(self, newline: int, indent: int) -> bool:
        cursor = self._cursor
        cursor.line_end(newline + 1, newline + min(indent, 1000) + 8)
        size = match_length(_INDENT, cursor.data, newline, newline + min(indent, 1000) + 1)
        start = newline + size
        return cursor.data.startswith((b"{", b"["), start) or bool(
            _OTHER_FORM.match(cursor.data, start)
        )

    def _may_go_on(self, newline: int) -> bool:
        """Whether JSON's grammar allows the container that starts the next line."""
        cursor = self._cursor
        if cursor.position + newline < self._doubted_until:
            return False
        start = newline + match_length(_INDENT, cursor.data, newline)
        before = cursor.data[max(0, newline - 200) : newline].rstrip()
        return before.endswith((b":", b",", b"[")) and not _OTHER_FORM.match(cursor.data, start)
