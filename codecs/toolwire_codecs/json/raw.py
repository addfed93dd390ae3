"""Decode JSON that is valid but that msgspec refuses: lone surrogate escapes and deep nesting.

Both are ordinary here. A character may be split between two deltas, and arguments that nest too
deep must be rejected as a call, not lost as a record. The offending spans are swapped for markers,
and put back in the decoded value, so that `Raw` fields keep their exact bytes.
"""

import re
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec
from msgspec import DecodeError, Raw, Struct

T = TypeVar("T")

_DEEPEST = 400
_ESCAPE = re.compile(
    rb"\\(?:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|u(d[89a-f][0-9a-f]{2})|.)", re.IGNORECASE
)
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.DOTALL)


def decode_tolerantly(decoder: msgspec.json.Decoder[T], data: bytes | Raw) -> T:
    """Like `decoder.decode`, but every failure is a `msgspec.DecodeError`."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except UnicodeDecodeError:
        raise DecodeError("the text is not UTF-8") from None
    except (DecodeError, RecursionError):
        pass
    mask = _Mask(bytes(data))
    try:
        value: T = mask.restore(decoder.decode(mask.masked))
    except UnicodeDecodeError:
        raise DecodeError("the text is not UTF-8") from None
    except RecursionError:
        raise DecodeError("the JSON is nested too deeply") from None
    return value


class _Mask:
    def __init__(self, data: bytes) -> None:
        # A text cannot contain its own digest.
        self._marker = blake2b(data, digest_size=8).hexdigest()
        self._subtrees: list[bytes] = []
        self.masked = _ESCAPE.sub(self._hide_surrogate, self._hide_subtrees(data))

    def _hide_surrogate(self, match: re.Match[bytes]) -> bytes:
        return self._marker.encode() + match[1] if match[1] else match[0]

    def _hide_subtrees(self, data: bytes) -> bytes:
        if data.count(b"[") + data.count(b"{") <= _DEEPEST:
            return data
        kept: list[bytes] = []
        depth = start = 0
        for token in _STRING_OR_BRACKET.finditer(data):
            if token[1]:
                depth += 1
                if depth == _DEEPEST:
                    kept.append(data[start : token.start()])
                    start = token.start()
            elif token[2]:
                if depth == _DEEPEST:
                    kept.append(f'"{self._marker}#{len(self._subtrees)}"'.encode())
                    self._subtrees.append(data[start : token.end()])
                    start = token.end()
                depth -= 1
        return b"".join([*kept, data[start:]])

    def restore(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._restore_text(value)
        if isinstance(value, Raw):
            text = bytes(value).replace(f'"{self._marker}#'.encode(), b"\0")
            text = text.replace(self._marker.encode(), b"\\u")
            return Raw(re.sub(rb'\0(\d+)"', lambda match: self._subtrees[int(match[1])], text))
        if isinstance(value, Struct):
            for field in value.__struct_fields__:
                msgspec.structs.force_setattr(value, field, self.restore(getattr(value, field)))
        elif isinstance(value, list | tuple):
            return type(value)(map(self.restore, value))
        elif isinstance(value, dict):
            return {self._restore_text(key): self.restore(item) for key, item in value.items()}
        return value

    def _restore_text(self, text: str) -> str:
        first, *rest = text.split(self._marker)
        if any(part.startswith("#") for part in rest):
            raise DecodeError("the JSON is nested too deeply")
        return first + "".join(chr(int(part[:4], 16)) + part[4:] for part in rest)
