"""Drive the engine through its stable face, and read back the bytes that it publishes."""

import json
from decimal import Decimal

from fuzz.envelopes import feed_value
from toolwire.engine import Engine
from toolwire.outputs import DeadLetter, Emitted
from toolwire.schemas import ToolLoader
from toolwire.settings import Settings
from toolwire_codecs.records import UnreadableError
from toolwire_workers.files.capturing import LogCapture, Named
from toolwire_workers.files.records import LogValue, NextResponse

DONE = "[DONE]"


class Verbatim(str):
    """JSON text that `dumps` writes as it stands."""


def dumps(value):
    if isinstance(value, Verbatim):
        return str(value)
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{dumps(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(dumps, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def exact(text):
    """Parse with the standard library, and round no number."""
    return json.loads(text, parse_float=Decimal)


def same(a, b):
    """JSON equality, in which `true` is not `1`."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, bool) == isinstance(b, bool) and a == b


def wrap(events, stream="s", *, end=True, numbered=True, **options):
    """Wrapped records: the options if there are any, each event, then `end` if it is set."""
    bodies = [options] if options else []
    bodies += [{"data": event} for event in events] + ([{"end": end}] if end else [])
    if numbered:
        bodies = [{"seq": seq, **body} for seq, body in enumerate(bodies)]
    return [{"stream": stream, **body} for body in bodies]


def toolbox(**schemas):
    return [{"name": name, "input_schema": schema} for name, schema in schemas.items()]


class Run:
    """An engine, and all that it has put out so far. `as_file` puts capture in front of it."""

    def __init__(self, *, tools=None, as_file=False, watch=None, **settings):
        loader = ToolLoader()
        toolbox = loader.load(dumps(tools).encode()) if tools else None
        self.engine = Engine(Settings(**settings), tools=toolbox, loader=loader, watch=watch)
        self.offset = 0
        self._capture = LogCapture(None) if as_file else None
        self._outputs = []

    def feed(self, records, **labels):
        for record in records:
            text = record if isinstance(record, str | bytes) else dumps(record)
            value = text.encode() if isinstance(text, str) else text
            if self._capture:
                self._captured(LogValue(value, self.offset))
            else:
                feed_value(self.engine, value, self.offset, self.offset, **labels)
            self.offset += 1
        return self

    def _captured(self, item):
        for each in self._capture.take(item):
            if isinstance(each, Named):
                self.engine.feed(each.record, each.size, each.line, each.line)
            else:
                error = UnreadableError(each.reason, *each.streams)
                self.engine.unreadable(error, each.line, each.line)

    def expire(self, now):
        self.engine.expire(now)
        return self

    def close(self):
        if self._capture:
            self._captured(NextResponse())
        self.engine.close()
        return self

    @property
    def outputs(self):
        self._outputs += self.engine.take()
        return self._outputs

    @property
    def encoded(self):
        return [output.encoded for output in self.outputs if isinstance(output, Emitted)]

    @property
    def letters(self):
        return [output for output in self.outputs if isinstance(output, DeadLetter)]

    @property
    def envelopes(self):
        return [exact(encoded.decode()) for encoded in self.encoded]

    @property
    def calls(self):
        return [envelope for envelope in self.envelopes if envelope["kind"] == "call"]

    @property
    def ends(self):
        return [envelope for envelope in self.envelopes if envelope["kind"] == "end"]

    @property
    def call(self):
        (call,) = self.calls
        return call

    @property
    def end(self):
        (end,) = self.ends
        return end

    @property
    def verdicts(self):
        """For each call, `ok` or its error code."""
        return [call.get("error", {}).get("code", call["status"]) for call in self.calls]

    @property
    def runnable(self):
        """The name and the arguments of each `ok` call."""
        calls = [envelope["call"] for envelope in self.calls if envelope["status"] == "ok"]
        return [(call["name"], call["arguments"]) for call in calls]

    @property
    def notes(self):
        """The codes of all diagnostics."""
        return {d["code"] for envelope in self.envelopes for d in envelope.get("diagnostics", ())}


def replay(events, *, end=True, **settings):
    """One numbered stream, to the end of the log."""
    return Run(**settings).feed(wrap(events, end=end)).close()


def replay_bare(events, **settings):
    """A file of bare events."""
    return Run(as_file=True, **settings).feed(events).close()
