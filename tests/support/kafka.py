"""Fixtures for a real broker.

`devtools.cluster` makes topics and reads committed records; `devtools.workers` runs a worker.
"""

import os
from contextlib import ExitStack, contextmanager

import pytest

from devtools.broker import LocalCluster, running_broker
from devtools.kafka_jars import NoBrokerError


@contextmanager
def broker_or_skip(broker):
    """Enter `broker`. Having none skips the test, except in CI, where it is a failure."""
    with ExitStack() as stack:
        try:
            running = stack.enter_context(broker)
        except NoBrokerError as error:
            if os.environ.get("CI", "").lower() in ("true", "1"):
                pytest.fail(str(error))
            pytest.skip(str(error))
        yield running


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "kafka" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.kafka)
        if "three_brokers" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.three_brokers)


@pytest.fixture(scope="session")
def kafka():
    """The bootstrap address of a broker that the tests share."""
    with broker_or_skip(running_broker()) as address:
        yield address


@pytest.fixture(scope="session")
def shared_cluster():
    with broker_or_skip(LocalCluster()) as cluster:
        yield cluster


@pytest.fixture
async def three_brokers(shared_cluster):
    """A `LocalCluster` with every replica in sync. A test may leave a broker killed or frozen."""
    await shared_cluster.heal()
    return shared_cluster


@pytest.fixture
async def topics(kafka):
    """New input, output and dead-letter topics of one partition each, and a new group."""
    from devtools.cluster import create_topics

    return await create_topics(kafka)


@pytest.fixture
def start_worker():
    """`start_worker(address, topics, *flags, env={})` gives a `WorkerProcess`.

    It is killed after the test, and its log is shown if the test failed. Unless told otherwise,
    it is patient with a broker on a busy machine.
    """
    from devtools.workers import WorkerProcess

    with ExitStack() as stack:

        def start(*arguments, env=None, **options):
            env = {"TOOLWIRE_BROKER_TIMEOUT_SECONDS": "30", **(env or {})}
            worker = stack.enter_context(WorkerProcess(*arguments, env=env, **options))
            stack.callback(lambda: print(worker.log))
            return worker

        yield start
