"""What every step of one projection knows, and where it reports."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from msgspec import Raw, structs

from toolwire_codecs.findings import Diagnostic, shorten
from toolwire_codecs.json.values import encode
from toolwire_codecs.providers import REQUEST_FORMATS
from toolwire_codecs.requests.fields import NOTHING, is_blank, members, opening
from toolwire_codecs.requests.formats import Rules
from toolwire_codecs.requests.transcript import Entry, Part, Turn
from toolwire_codecs.shapes import merged
from toolwire_codecs.targets import RequestTarget

E = TypeVar("E", bound=Entry)

HABITS = merged([form.habits for form in REQUEST_FORMATS.values()])


class Placed(NamedTuple):
    """A turn, and its place in the transcript as a JSON Pointer."""

    path: str
    turn: Turn

    def with_parts(self, parts: tuple[Part, ...]) -> "Placed":
        """Most steps leave most turns as they are, and then nothing is copied."""
        if parts == self.turn.parts:
            return self
        return Placed(self.path, structs.replace(self.turn, parts=parts))


@dataclass
class Context:
    """`home` is the origin whose entries the target takes back as they are, if it has one."""

    target: RequestTarget
    model: str
    rules: Rules
    home: str | None
    max_result_bytes: int
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def report(self, code: str, path: str, message: str) -> None:
        self.diagnostics.append(Diagnostic(code, path, shorten(message, 500)))

    def owns(self, entry: Entry) -> bool:
        return entry.origin == self.home

    def without_foreign_fields(self, entry: E, path: str) -> E:
        if entry.extra is NOTHING or self.owns(entry):
            return entry
        if names := meaningful_fields(entry.extra):
            cause = f"only {entry.origin} takes it" if entry.origin else "its provider is unknown"
            message = f"left out, as {cause}: {', '.join(names)}"
            self.report("field_dropped", path, message)
        return structs.replace(entry, extra=NOTHING)


def meaningful_fields(extra: Raw, levels: int = 2) -> list[str]:
    """The dotted names of the fields whose loss someone could notice."""
    names = []
    for key, raw in members(extra).items():
        if key in HABITS.switches and raw == NOTHING:
            names.append(key)
        elif is_blank(raw) or key == "index" or encode({key: raw})[1:-1] in HABITS.implied:
            continue
        elif opening(raw) == "{" and levels > 1 and key not in HABITS.undivided:
            names += [f"{key}.{name}" for name in meaningful_fields(raw, levels - 1)]
        else:
            names.append(key)
    return names
