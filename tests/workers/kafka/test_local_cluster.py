"""The cluster of three is what the tests and `make chaos` take it for."""

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from devtools.cluster import admin_client, create_topics


async def test_every_topic_has_three_replicas_and_needs_two(three_brokers):
    topics = await create_topics(three_brokers.address)
    await three_brokers.group_coordinator(topics.group)
    await three_brokers.transaction_coordinator(topics.group)
    async with admin_client(three_brokers.address) as admin:
        for name in (topics.input, "__consumer_offsets", "__transaction_state"):
            await three_brokers.leader(name)
            (topic,) = await admin.describe_topics([name])
            assert {len(partition["replicas"]) for partition in topic["partitions"]} == {3}
            wanted = ConfigResource(ConfigResourceType.TOPIC, name, {"min.insync.replicas": None})
            (reply,) = await admin.describe_configs([wanted])
            (setting,) = reply.to_object()["resources"][0]["config_entries"]
            assert setting["config_value"] == "2"


async def test_a_partition_moves_to_the_broker_that_is_named(three_brokers):
    topics = await create_topics(three_brokers.address)
    for broker in three_brokers.brokers.values():
        await three_brokers.move(topics.input, 0, broker)
        assert await three_brokers.leader(topics.input) is broker
