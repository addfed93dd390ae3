"""What reading a log gives."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct

if TYPE_CHECKING:
    from toolwire_codecs.records import Record


class KafkaOrigin(Struct, frozen=True):
    """What a Kafka dump says of a record beside its value."""

    topic: str
    partition: int
    time: int | None
    key: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class LogValue(Struct):
    """One record, not yet decoded. A dump or a recorded exchange may name and number it."""

    value: bytes
    line: int
    stream: str | None = None
    seq: int | None = None
    origin: KafkaOrigin | None = None


class Published(Struct):
    """An envelope, of format `version`: toolwire's output, and no record of a stream."""

    version: object
    kind: str
    stream: str
    value: bytes
    line: int
    origin: KafkaOrigin | None


class UsualLines(Struct):
    """Named, wrapped records, one a line from `line` on, that were decoded together."""

    line: int
    records: "list[Record]"
    sizes: list[int]


class NamedEvents(Struct):
    """Bare events in a row, which capture has given their stream."""

    stream: str
    lines: list[int]
    events: list[bytes]


class Unreadable(Struct):
    """Input that gave no record. Line 0 stands for the whole file. `reason` never quotes it.

    `streams` have lost an event. Unless `own_only`, so may any other stream.
    """

    line: int
    reason: str
    streams: tuple[str, ...] = ()
    own_only: bool = False
    origin: KafkaOrigin | None = None
    value: bytes | None = None


class NextResponse(Struct):
    """An HTTP response starts here, so the one before it is over."""


class Notice(Struct):
    """Something that the user should know, although no input was lost."""

    line: int
    text: str


class Problem(Struct):
    """Something to tell the user about the input. Line 0 stands for the whole file."""

    path: str
    line: int
    reason: str
    is_error: bool = True  # some input was unreadable, so the exit status is 1
    last_line: int = 0  # where the same holds for every line from `line` to this one

    def __str__(self) -> str:
        name = "<stdin>" if self.path == "-" else self.path
        lines = f"{self.line}-{self.last_line}" if self.last_line > self.line else self.line
        return f"{name}:{lines}: {self.reason}" if self.line else f"{name}: {self.reason}"


LogItem: TypeAlias = (
    UsualLines | NamedEvents | LogValue | Published | Unreadable | NextResponse | Notice
)


def failed_request(line: int, status: int) -> Notice:
    return Notice(line, f"the server answered with status {status}")
