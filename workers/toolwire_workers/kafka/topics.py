"""Making sure that a service's topic exists."""

from collections.abc import Mapping

from toolwire_workers.errors import RefusedError
from toolwire_workers.kafka.client import Cluster, Topic
from toolwire_workers.service_options import ServiceOptions

REPLICAS = 3


async def ensure_topic(
    cluster: Cluster, name: str, options: ServiceOptions, config: Mapping[str, str] = {}
) -> None:
    if await cluster.find_topic(name):
        return
    if not options.create_topics:
        raise RefusedError(f"topic {name} does not exist; create it, or use --create-topics")
    topic = Topic(name, options.partitions, min(REPLICAS, cluster.brokers))
    await cluster.create_topic(topic, config)
    await cluster.await_topic(name)
