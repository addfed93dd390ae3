"""OffsetFetch version 7, which aiokafka lacks. It can ask for a stable offset.

An offset is stable when no transaction holds a newer one for that partition.
"""

from typing import Any

from aiokafka import errors
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
)

_TEXT = CompactString("utf-8")


def _array(*fields: tuple[str, Any]) -> Any:
    return CompactArray(Schema(*fields, tagged_fields=()))


class _Reply(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 9, 7
    _PARTITIONS = _array(
        ("partition", Int32),
        ("offset", Int64),
        ("leader_epoch", Int32),
        ("metadata", _TEXT),
        ("error_code", Int16),
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("topics", _array(("topic", _TEXT), ("partitions", _PARTITIONS))),
        ("error_code", Int16),
        tagged_fields=(),
    )


class StableOffsetRequest(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 9, 7, _Reply
    SCHEMA = Schema(
        ("group", _TEXT),
        ("topics", _array(("topic", _TEXT), ("partitions", CompactArray(Int32)))),
        ("require_stable", Boolean),
        tagged_fields=(),
    )

    def __init__(self, group: str, topics: list[tuple[str, list[int]]]) -> None:
        super().__init__(group, topics, True)

    def prepare(self, versions: dict[int, tuple[int, int]]) -> "StableOffsetRequest":
        if versions.get(self.API_KEY, (0, 0))[1] < self.API_VERSION:
            raise errors.IncompatibleBrokerVersion("a worker needs Kafka 2.5 or later")
        return self
