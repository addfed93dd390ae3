"""The calls of a saved run."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias

import msgspec

from toolwire.library.decoding import decode_envelope
from toolwire_workers.errors import RunError
from toolwire_workers.files import Unreadable, read_log
from toolwire_workers.replay import Problem

# Stream, choice, index, and which time this is that the run has them.
Place: TypeAlias = tuple[str, int, int, int]

_MAX_STRAYS = 10
_NOT_A_RUN = "holds no envelopes; diff compares what `toolwire replay` prints"


class _Head(msgspec.Struct):
    kind: Literal["call", "end", "progress"]
    stream: str
    choice: int = 0
    index: int = 0


class Run:
    """Yields each call's place and bytes. What cannot be read is reported, and is `damaged`."""

    def __init__(self, path: str, report: Callable[[str], None]) -> None:
        self.damaged = False
        self._path, self._report = path, report

    def __iter__(self) -> Iterator[tuple[Place, bytes]]:
        times: Counter[tuple[str, int, int]] = Counter()
        envelopes = strays = 0
        for record in read_log(self._path):
            if isinstance(record, Unreadable):
                self._complain(record.line, record.reason)
                continue
            try:
                decode_envelope(record.value, numbers="float")
            except ValueError as error:
                strays += 1
                if not envelopes and strays > _MAX_STRAYS:
                    break
                self._complain(record.line, str(error))
                continue
            envelopes += 1
            head = msgspec.json.decode(record.value, type=_Head)
            if head.kind == "call":
                key = (head.stream, head.choice, head.index)
                times[key] += 1
                yield (*key, times[key]), record.value
        if self.damaged and not envelopes:
            raise RunError(str(Problem(self._path, 0, _NOT_A_RUN)))

    def _complain(self, line: int, reason: str) -> None:
        problem = str(Problem(self._path, line, reason))
        if not line:
            raise RunError(problem)
        self.damaged = True
        self._report(problem)
