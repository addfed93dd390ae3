"""Tell one stream's story: fragments, merges, repairs and verdicts.

Reads a log or a worker's topics. The stream is found by its name, or by one of its calls: the
provider's call id or the envelope's id. Give the same tools and settings as the run that you want
explained. Given that run's envelopes too, it warns if their verdict differs. Envelopes on a topic
lead to their stream's records, so the output topic is enough.

examples:
  toolwire explain gateway.jsonl --stream req-42 --tools tools.json
  toolwire explain response.sse --call call_abc123
  toolwire explain --bootstrap-servers localhost:9092 --topic calls --call call_abc123
  toolwire explain --config worker.toml --stream req-42 --since 1d
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from toolwire_workers.cli.shared_options import FILE_OR_TOPIC, NO_CLUSTER, Topics
from toolwire_workers.cli.times import Since, parse_time
from toolwire_workers.engine_options import EngineOptions, OverrideTools, load_setup
from toolwire_workers.errors import RunError, UsageError
from toolwire_workers.files.records import LogItem, Problem, Published, Unreadable
from toolwire_workers.kafka.options import KafkaOptions, TopicName
from toolwire_workers.terminal import escape_unencodable_output, printable, warn

if TYPE_CHECKING:
    from toolwire_workers.cli.explain import Story
    from toolwire_workers.cli.published import PublishedCalls
    from toolwire_workers.replay import Replay, Result

_ID = {"metavar": "ID", "flag_only": True}


class Options(Struct, kw_only=True):
    file: Annotated[
        str | None, Meta(description="the log; - is standard input", extra=FILE_OR_TOPIC)
    ] = None
    stream: Annotated[str | None, Meta(description="the stream's name", extra=_ID)] = None
    call: Annotated[
        str | None, Meta(description="a call's id, or its envelope's id", extra=_ID)
    ] = None
    full: Annotated[
        bool, Meta(description="shorten no text and skip no record", extra={"flag_only": True})
    ] = False
    published: Annotated[
        str | None,
        Meta(
            description="saved envelopes to compare the verdicts with",
            extra={"metavar": "FILE", "flag_only": True},
        ),
    ] = None
    topics: Topics = ()
    input_topic: Annotated[
        TopicName | None, Meta(description="the worker's, read if there is no FILE")
    ] = None
    output_topic: Annotated[
        TopicName | None, Meta(description="the worker's, read if there is no FILE")
    ] = None
    since: Since = None
    override_tools: OverrideTools = None
    engine: EngineOptions = EngineOptions()
    kafka: KafkaOptions = NO_CLUSTER


def run(options: Options) -> int:
    from toolwire_workers.cli.display import ProblemReport
    from toolwire_workers.cli.explain import Search, grounds, narrate, verdict_of
    from toolwire_workers.cli.published import PublishedCalls
    from toolwire_workers.replay import Replay
    from toolwire_workers.stream_tools import REPLACED

    _check(options)
    escape_unencodable_output()
    setup = load_setup(options.engine, options.override_tools)
    search = Search(options.stream, options.call, options.full)
    since = parse_time("--since", options.since)
    published = PublishedCalls(options.stream, options.call, since)
    batches = _play(options, Replay(setup, search.watch), published, since)
    on_topic = options.file is None
    stories: list[Story] = []
    failed = False
    with closing(ProblemReport(warn)) as problems:
        for found in search.run(batches):
            if isinstance(found, Problem):
                problems.add(found)
                failed |= found.is_error
            elif since is None or published.sources or found.stream.last_time >= since:
                problems.flush()
                story = narrate(found, options.full, on_topic=on_topic)
                _print(*[""] * bool(stories), *story, "", *grounds(found, options.engine, setup))
                stories.append(found)
    if not stories and published.calls:
        for call in published.calls.values():
            _print(f"stream {call.stream}, as published", *verdict_of(call))
        raise RunError("only envelopes were found; the story needs the stream's own records")
    if not stories:
        raise RunError(search.disappointment("topic" if on_topic else "log"))
    if options.engine.tools and any(s.stream.options.tools is not setup.tools for s in stories):
        warn(REPLACED)
    if on_topic or options.published or published.any_envelope:
        _compare(published, stories)
    return int(failed)


def _check(options: Options) -> None:
    advice = "(see toolwire explain --help)"
    if (options.stream is None) == (options.call is None):
        raise UsageError(f"give either --stream or --call {advice}")
    if options.file is not None:
        if options.topics or options.since:
            raise UsageError(f"--topic and --since do not go with a FILE {advice}")
    elif not (options.kafka.bootstrap_servers and _topics(options)):
        raise UsageError(f"explain needs FILE, or --bootstrap-servers and --topic {advice}")


def _topics(options: Options) -> list[str]:
    """Envelopes come first where we know of them, since they say where to find the records."""
    given = (options.output_topic, *options.topics, options.input_topic)
    return list(dict.fromkeys(filter(None, given)))


def _play(
    options: Options, replay: "Replay", published: "PublishedCalls", since: int | None
) -> Iterator[list["Result"]]:
    from toolwire_workers.files.logs import LogReader

    reader = LogReader(options.engine.settings.max_record_bytes, in_bulk=not options.engine.pick)
    if path := options.published:
        yield from replay.play(path, _envelopes(path, reader.read(path)), published.take)
    if options.file is not None:
        yield from replay.play(options.file, reader.read(options.file), published.take)
        yield replay.close()
        return

    from toolwire_workers.cli.topics import earliest_start, play_topic
    from toolwire_workers.kafka.recorder import Selection

    start = earliest_start(since, options.engine.settings)
    topics = _topics(options)
    for topic in topics:  # grows as it is read
        # With `--pick`, a record's stream is not known until it has been picked.
        stream = None if options.engine.pick else published.only_stream
        offsets = published.sources.get(topic)
        selection = Selection(topic, None if offsets else start, stream=stream, offsets=offsets)
        yield from play_topic(replay, options.kafka, selection, published.take)
        topics += [source for source in published.sources if source not in topics]
    yield replay.close(now=int(time.time() * 1000))


def _envelopes(path: str, items: Iterable[LogItem]) -> Iterator[LogItem]:
    """Events among them would be taken for the log's own."""
    from toolwire_workers.files.envelopes import mark_envelopes

    found = False
    for item in mark_envelopes(items):
        if isinstance(item, Published | Unreadable):
            found = True
            yield item
    if not found:
        raise RunError(f"--published {path} holds no envelopes")


def _compare(published: "PublishedCalls", stories: list["Story"]) -> None:
    if differences := list(published.differences(stories)):
        _print("published: ANOTHER VERDICT")
        for difference in differences:
            warn(f"warning: the published verdict differs: {difference}")
        warn("give explain the --tools and settings of the run that published it")
    elif published.calls or published.sources:
        _print("published: the same verdict")
    else:
        _print("published: not compared, since no envelope was found (see --output-topic)")


def _print(*lines: str) -> None:
    print("\n".join(map(printable, lines)), flush=True)
