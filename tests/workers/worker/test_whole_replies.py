"""`--turns` and calls written as text, in `replay` and in a worker that is killed in mid-stream."""

import json
import signal

from devtools.cluster import read_committed, wait_caught_up
from tests.support.engine import dumps, wrap
from tests.support.kafka_flows import by_stream, produce, toolwire
from tests.support.text_calls import HERMES, cut
from tests.support.whole_replies import DIALECTS, streamed_reply

TEXT = f"Paying.\n{HERMES}"
PAY = {"name": "pay", "input_schema": {"properties": {"to": {}, "cents": {"type": "integer"}}}}


def records_of(dialect):
    events = streamed_reply(dialect, words=cut(TEXT, 4), calls=())
    records = [record | {"stream": dialect} for record in wrap(events)]
    records[0]["await_end"] = True
    return [dumps(record).encode() for record in records]


async def test_text_and_the_calls_in_it_outlive_a_worker(kafka, topics, start_worker, tmp_path):
    streams = {dialect: records_of(dialect) for dialect in DIALECTS}
    log, tools = tmp_path / "log.jsonl", tmp_path / "tools.json"
    log.write_bytes(b"\n".join(record for records in streams.values() for record in records))
    tools.write_text(dumps([PAY]))
    flags = ("--turns", "--text-calls", "recover", "--tools", str(tools))

    for half in (slice(16), slice(16, None)):  # the cut is inside the markup
        for name, records in streams.items():
            await produce(kafka, topics.input, name, records[half])
        worker = start_worker(kafka, topics, *flags, "--session-timeout-seconds", "6")
        await wait_caught_up(kafka, topics)
        worker.stop(signal.SIGKILL)

    output = [each.value for each in await read_committed(kafka, topics.output, 2 * len(streams))]
    assert by_stream(output) == by_stream(toolwire("replay", log, *flags).stdout.splitlines())
    envelopes = [json.loads(each) for each in output]
    for call, end in zip(envelopes[::2], envelopes[1::2], strict=True):
        assert call["call"]["arguments"] == {"to": "Ann", "cents": 250}
        assert [part.get("text") for part in end["turns"][0]["parts"]] == ["Hmm.", TEXT, None]
        assert end["usage"] == {"input_tokens": 30, "output_tokens": 12}
