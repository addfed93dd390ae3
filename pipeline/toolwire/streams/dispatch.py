"""Hand a stream's events to its dialect's reader, and deal with those that are not its own."""

from msgspec import DecodeError

from toolwire.streams.probe import Probe
from toolwire.streams.response import Response
from toolwire_codecs.dialect import Dialect, Outcome, Reader, describe_error, is_error, outline_of
from toolwire_codecs.providers import DIALECTS, detect
from toolwire_codecs.records import DONE, UnreadableError


class Dispatcher:
    __slots__ = ("_response", "dialect", "done", "reader")

    def __init__(self, response: Response) -> None:
        self._response = response
        self.dialect: Dialect | None = None
        self.reader: Reader | None = None
        self.done = False  # `[DONE]` came

    def declare(self, name: str) -> None:
        if name not in DIALECTS:
            raise UnreadableError(f"`dialect` must be one of {', '.join(DIALECTS)}")
        if self.dialect is None:
            self._adopt(DIALECTS[name])

    def apply(self, event: bytes) -> None:
        """Raises `UnreadableError` or `msgspec.DecodeError`."""
        response = self._response
        if event == DONE:
            self.done = True
            response.terminate()
            return
        if response.terminated and Probe(event).pieces:
            response.mixed = True
        if self.dialect is None and (dialect := detect(outline_of(event))):
            self._adopt(dialect)
        try:
            if self.reader and self.reader.read(event):
                return
        except DecodeError:
            if self.dialect and self.dialect.recognizes(outline_of(event)):
                raise
        self._apply_foreign(event)

    def _adopt(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.reader = dialect.reader(self._response)

    def _apply_foreign(self, event: bytes) -> None:
        """An error, another response's event, or a new kind, which is passed over."""
        outline = outline_of(event)
        if is_error(outline):
            self._response.fail(Outcome.ERROR, describe_error(outline.fields.get("error", event)))
            self._response.terminate()
        elif (dialect := detect(outline)) and Probe(event).pieces:
            raise UnreadableError(f"a call in the {dialect.name} dialect, in a stream of another")
