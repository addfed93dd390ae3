"""The executors' consumer group, which is tied to one store.

Claims stop a second run only among executors that share them. So every offset is committed with
the store's identity, and a partition is not read until its offset bears ours.
"""

import logging

from aiokafka import AIOKafkaConsumer, TopicPartition

from toolwire_workers.errors import RefusedError
from toolwire_workers.executor.options import ExecutorOptions
from toolwire_workers.executor.reader import Reader
from toolwire_workers.kafka.client import connect
from toolwire_workers.kafka.failures import broker_call
from toolwire_workers.kafka.group import member_arguments
from toolwire_workers.kafka.options import KafkaOptions

_MARK = "toolwire-store-v1:"

logger = logging.getLogger("toolwire.executor")


class GroupReader(Reader):
    def __init__(self, kafka: KafkaOptions, options: ExecutorOptions, store_identity: str) -> None:
        group = options.executor_group
        super().__init__(kafka, options.output_topic, group=group, numbers="decimal")
        self._arguments |= member_arguments(kafka, options.session_timeout_seconds)
        self._offset_metadata = _MARK + store_identity
        self._executor_options = options
        self.joined = False

    async def _accept(self, consumer: AIOKafkaConsumer, partitions: set[TopicPartition]) -> None:
        group = self._executor_options.executor_group
        async with connect(self._options) as cluster:
            found = {p: await cluster.committed(group, p.topic, p.partition) for p in partitions}
        marks = {p: committed[1] if committed else "" for p, committed in found.items()}
        unmarked = [p for p, mark in marks.items() if mark != self._offset_metadata]
        for mark in (marks[p] for p in unmarked if marks[p].startswith(_MARK)):
            if (other := mark.removeprefix(_MARK)) not in self._executor_options.replace_stores:
                raise RefusedError(
                    f"group {group} keeps its claims in another store, so calls could run twice: "
                    "give all its executors the same --store, or, if that one is gone for good, "
                    f"pass --replace-store {other}"
                )
        if partitions is not self._newly_assigned:  # what was found may be out of date
            return
        if unmarked:
            with broker_call(f"join group {group}", self._options.broker_timeout_seconds):
                mark = self._offset_metadata
                await consumer.commit({p: (await consumer.position(p), mark) for p in unmarked})
        self.joined = True
        logger.info("assigned", extra={"partitions": sorted(p.partition for p in partitions)})
