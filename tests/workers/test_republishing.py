"""Where `publish` puts a recorded record, and under which key."""

import pytest

from devtools.traffic import payment
from toolwire_workers.files.capturing import LogCapture
from toolwire_workers.files.kafka_dumps import encode_recorded, read_dumped
from toolwire_workers.kafka.producer import partition_for
from toolwire_workers.kafka.records import Outgoing
from toolwire_workers.publish import Destination, Router

PARTITIONS = 7
BY_NAME = partition_for(b"s", PARTITIONS)
ELSEWHERE = (BY_NAME + 1) % PARTITIONS
ORIGIN = [("toolwire-source-topic", b"in"), ("toolwire-source-partition", b"%d" % ELSEWHERE)]


def routed(*records):
    """Each is a topic, a partition, a key and headers."""
    router = Router(Destination("in", PARTITIONS, 1 << 20))
    lines = [
        encode_recorded(topic, partition, 0, 1, key, headers, payment("s")[3])
        for topic, partition, key, headers in records
    ]
    captured = LogCapture(None).file(read_dumped(line, 1) for line in lines)
    items = (item for each in captured for item in router.route(each))
    return [item for item in items if isinstance(item, Outgoing)]


@pytest.mark.parametrize("headers", [[], [("toolwire-stream", b"s")]])
@pytest.mark.parametrize("key", [b"s", b"tenant", b"\xff\x00", "é".encode(), b"", None])
def test_the_recorded_key_is_kept(key, headers):
    (record,) = routed(("other", ELSEWHERE, key, headers))
    assert (record.key, record.headers, record.partition) == (key, headers, BY_NAME)


@pytest.mark.parametrize(
    ("topic", "partition", "headers", "expected"),
    [
        ("in", ELSEWHERE, [], ELSEWHERE),
        ("dead", 0, ORIGIN, ELSEWHERE),
        ("dead", 0, [("toolwire-source-topic", b"other"), ORIGIN[1]], BY_NAME),
        ("dead", 0, [ORIGIN[0], ("toolwire-source-partition", b"99")], BY_NAME),
        ("dead", 0, [ORIGIN[0], ("toolwire-source-partition", None)], BY_NAME),
    ],
)
def test_a_record_returns_to_the_partition_that_knows_it(topic, partition, headers, expected):
    (record,) = routed((topic, partition, b"s", headers))
    assert record.partition == expected


@pytest.mark.parametrize("damage", [("toolwire-shortened", b"9"), ("toolwire-seq", b"x")])
def test_a_loss_is_told_where_the_rest_of_the_stream_goes(damage):
    loss, record = routed(("dead", 0, b"s", [*ORIGIN, damage]), ("dead", 0, b"s", ORIGIN))
    assert b"lost" in loss.value and loss.partition == record.partition
