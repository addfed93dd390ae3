"""A story as lines of text."""

from collections.abc import Iterator

from toolwire.envelopes import CallEnvelope
from toolwire_codecs.findings import Diagnostic, Fault, shorten
from toolwire_codecs.json.values import encode
from toolwire_workers.cli.debugging.story import Step, Story, call_label

_LONGEST_TEXT = 400


def narrate(story: Story, full: bool) -> Iterator[str]:
    """The lines are not yet safe for a terminal."""
    limit = 1 << 62 if full else _LONGEST_TEXT
    stream, end = story.stream, story.end
    facts = [
        stream.dispatcher.dialect.name if stream.dispatcher.dialect else "no known dialect",
        shorten(stream.response.model or "", 100),
        f"lines {stream.first_offset} to {stream.last_offset}",
        "numbered" if stream.sequenced else "not numbered, so a loss would not show",
    ]
    yield f"stream {stream.name}: {', '.join(filter(None, facts))}"
    yield ""
    yield from _steps(list(story.steps()), limit)
    for envelope in story.calls:
        yield ""
        yield from _verdict(envelope, limit)
    if end:
        yield ""
        reason = f" ({end.reason})" if end.reason else ""
        yield f"end: {end.finish}{reason}; {end.calls - end.rejected} ok, {end.rejected} rejected"
        yield from (f"  {_finding(diagnostic)}" for diagnostic in end.diagnostics)


def _steps(steps: list[Step | int], limit: int) -> Iterator[str]:
    told = [step for step in steps if isinstance(step, Step)]
    place_width = max((len(_place(step)) for step in told), default=0)
    subject_width = max((len(step.subject) for step in told), default=0)
    for step in steps:
        if isinstance(step, int):
            yield f"  ... {step:,} more fragments (see --full)"
        else:
            quoted = "" if step.quoted is None else f" `{shorten(step.quoted, limit)}`"
            place, subject = _place(step).ljust(place_width), step.subject.ljust(subject_width)
            yield f"  {place}  {subject}  {step.happened}{quoted}"


def _place(step: Step) -> str:
    return f"line {step.line}" if step.line else "at end"


def _verdict(envelope: CallEnvelope, limit: int) -> Iterator[str]:
    call = envelope.call
    name = shorten(call.name, limit) or "(no name)"
    yield f"{call_label(envelope.choice, envelope.index)}, {name}: {envelope.status}"
    rows = [("call id", shorten(call.id, limit)), ("envelope id", envelope.id)]
    if envelope.original is not None:
        rows.append(("original", shorten(envelope.original, limit)))
    rows += [("diagnostic", _finding(diagnostic)) for diagnostic in envelope.diagnostics]
    rows.append(("schema", envelope.schema or "none was applied"))
    if envelope.error:
        rows.append(("error", _finding(envelope.error)))
    else:
        rows.append(("arguments", shorten(encode(call.arguments).decode(), limit)))
    yield from (f"  {label:11}  {text}" for label, text in rows)


def _finding(finding: Diagnostic | Fault) -> str:
    return f"{finding.code}{f' at {finding.path}' if finding.path else ''}: {finding.message}"
