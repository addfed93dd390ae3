"""Real Apache Kafka on loopback, one broker or three, for the demo, the tests and `make broker`."""

import argparse
import asyncio
import atexit
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from aiokafka.conn import create_conn
from aiokafka.errors import KafkaError
from aiokafka.protocol.admin import AlterPartitionReassignmentsRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.metadata import MetadataRequest

from devtools.kafka_jars import (
    KAFKA_VERSION,
    BrokerError,
    NoBrokerError,
    can_run_locally,
    classpath,
)

HOST = "127.0.0.1"
START_SECONDS = 120
STARTED = "Kafka Server started"
NO_BROKER = (
    "no Kafka to run: install Java 17 or later and Maven, or start Docker, "
    "or set TOOLWIRE_TEST_KAFKA to a broker's address"
)
JAVA = ["java", "-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]

# One node, few internal partitions and short timers: it starts and recovers in seconds.
SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "60000",
    "log.cleaner.dedupe.buffer.size": str(4 << 20),
    "log.index.size.max.bytes": str(1 << 20),
    "num.network.threads": "2",
    "num.io.threads": "4",
}
# A starved broker is fenced after one session, and a killed one waits out a session to start.
RESTART_SESSION = "broker.session.timeout.ms=6000\n"
# What each of three nodes has in place of the above. A lost broker is replaced after one session.
THREE_NODES = {
    "default.replication.factor": "3",
    "min.insync.replicas": "2",
    "offsets.topic.replication.factor": "3",
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "transaction.state.log.num.partitions": "3",
    "broker.session.timeout.ms": "4000",
    "replica.lag.time.max.ms": "10000",
    "auto.create.topics.enable": "false",
    "auto.leader.rebalance.enable": "false",
}

# Below the ports that the system hands out to other sockets.
PORTS = range(20_000, 30_000)
_reservations: deque[socket.socket] = deque()


def free_port() -> int:
    """A TCP port that stays free while its server starts or restarts.

    Its UDP twin is kept bound for a while, so that no other test process takes the same.
    """
    if len(_reservations) >= 100:
        _reservations.popleft().close()
    for port in random.SystemRandom().sample(PORTS, 100):
        twin = socket.socket(type=socket.SOCK_DGRAM)
        with suppress(OSError), socket.socket() as probe:
            twin.bind((HOST, port))
            probe.bind((HOST, port))
            _reservations.append(twin)
            return port
        twin.close()
    raise BrokerError(f"no free port on {HOST} from {PORTS.start} to {PORTS.stop}")


@atexit.register
def _release_ports() -> None:
    for twin in _reservations:
        twin.close()


class LocalBroker:
    """Kafka in KRaft mode. Its data survives `stop` and `start`, and goes when the block ends.

    `listeners` names security protocols (`SSL`, `SASL_SSL`) to serve beside `PLAINTEXT`.
    """

    def __init__(
        self,
        port: int | None = None,
        listeners: Sequence[str] = (),
        properties: Mapping[str, str] = {},
        format_arguments: Sequence[str] = (),
    ) -> None:
        self.addresses = {"PLAINTEXT": f"{HOST}:{port or free_port()}"}
        self.addresses |= {name: f"{HOST}:{free_port()}" for name in listeners}
        self.address = self.addresses["PLAINTEXT"]
        self._properties = properties
        self._format_arguments = format_arguments
        self._process: subprocess.Popen[bytes] | None = None
        self.answers = False

    def __enter__(self) -> Self:
        if not can_run_locally():
            raise NoBrokerError(NO_BROKER)
        self._folder = Path(tempfile.mkdtemp(prefix="toolwire-kafka-"))
        self._config = self._folder / "server.properties"
        self._log = self._folder / "server.log"
        with ExitStack() as on_failure:
            on_failure.callback(self.__exit__)
            self._configure()
            self._format()
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)
        shutil.rmtree(self._folder, ignore_errors=True)

    def start(self) -> None:
        if self._process is not None and "broker.session.timeout.ms" not in self._properties:
            self._config.write_text(self._config.read_text() + RESTART_SESSION)
        self._process = process = self._java("kafka.Kafka", str(self._config))
        deadline = time.monotonic() + START_SECONDS
        while STARTED.encode() not in self._log.read_bytes():
            if process.poll() is not None or time.monotonic() > deadline:
                raise self._failure("Kafka did not start")
            time.sleep(0.1)
        self.answers = True

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.answers = False
        if self._process is not None:
            self._process.send_signal(how)
            self._process.send_signal(signal.SIGCONT)
            self._process.wait()

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def freeze(self) -> None:
        """Its port still accepts connections, and nothing answers on them."""
        self.answers = False
        self._running().send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._running().send_signal(signal.SIGCONT)
        self.answers = True

    def revive(self) -> None:
        """Start or thaw it, whichever it needs."""
        if self._process is None or self._process.poll() is not None:
            self.start()
        else:
            self.thaw()

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            raise self._failure("Kafka is not running")
        return self._process

    def wait(self) -> None:
        """Block for as long as the broker runs."""
        if self._process is not None:
            self._process.wait()
        raise self._failure("Kafka stopped")

    def _configure(self) -> None:
        controller = f"{HOST}:{free_port()}"
        served = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        protocols = ",".join(f"{name}:{name}" for name in self.addresses)
        properties = {
            **SINGLE_NODE,
            "log.dirs": str(self._folder / "data"),
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"{served},CONTROLLER://{controller}",
            "advertised.listeners": served,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            **self._properties,
        }
        self._config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))

    def _format(self) -> None:
        arguments = ["--cluster-id", "dG9vbHdpcmUtYnJva2VyIQ", "--config", str(self._config)]
        tool = self._java("kafka.tools.StorageTool", "format", *arguments, *self._format_arguments)
        if tool.wait():
            raise self._failure("Kafka's storage could not be formatted")

    def _java(self, *arguments: str) -> subprocess.Popen[bytes]:
        with self._log.open("wb") as log:
            command = [*JAVA, "-cp", classpath(), *arguments]
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _failure(self, what: str) -> BrokerError:
        ending = self._log.read_text(errors="replace")[-3000:]
        return BrokerError(f"{what} (it needs Java 17 or later). Its log ends:\n{ending}")


class LocalCluster:
    """Three `brokers` by node id, each also a controller. Any one may be killed or frozen.

    Topics have three replicas, and a write needs two. Questions go to a broker that answers, and
    wait out an election: they never name a broker that is killed or frozen.
    """

    def __init__(self, properties: Mapping[str, str] = {}) -> None:
        ports = {node: (free_port(), free_port()) for node in (1, 2, 3)}
        voters = ",".join(f"{node}@{HOST}:{port}" for node, (_, port) in ports.items())
        self.brokers: dict[int, LocalBroker] = {}
        for node, (port, controller) in ports.items():
            own = {
                "node.id": str(node),
                "controller.quorum.voters": voters,
                "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller}",
            }
            self.brokers[node] = LocalBroker(port, properties={**THREE_NODES, **own, **properties})
        self.address = ",".join(broker.address for broker in self.brokers.values())

    def __enter__(self) -> Self:
        # None of them starts without a quorum, so they start together.
        with ExitStack() as started:
            with ThreadPoolExecutor() as pool:
                list(pool.map(started.enter_context, self.brokers.values()))
            self._started = started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()

    async def leader(self, topic: str, partition: int = 0) -> LocalBroker:
        def read(reply: Any) -> LocalBroker | None:
            return self._answering(_partitions(reply).get((topic, partition), {}).get("leader"))

        return await self._ask(f"a leader of {topic}", MetadataRequest([topic]), read)

    async def group_coordinator(self, group: str) -> LocalBroker:
        return await self._coordinator(FindCoordinatorRequest(group, 0))

    async def transaction_coordinator(self, transactional_id: str) -> LocalBroker:
        return await self._coordinator(FindCoordinatorRequest(transactional_id, 1))

    async def move(self, topic: str, partition: int, to: LocalBroker) -> None:
        """Make `to` the leader by reassignments. The old leader drops its copy and takes a new one.

        There is no fourth broker, so the partition has two replicas in between.
        """
        if (old := await self.leader(topic, partition)) is to:
            return
        nodes = sorted(
            self.brokers, key=lambda n: (self.brokers[n] is old) - (self.brokers[n] is to)
        )
        for replicas in (nodes[:2], nodes):
            await self._reassign(topic, partition, replicas)

    async def heal(self) -> None:
        """Start or thaw every broker, and wait until every replica is in sync."""
        await asyncio.gather(*(asyncio.to_thread(each.revive) for each in self.brokers.values()))

        def in_sync(reply: Any) -> bool:
            whole = all(len(p["isr"]) == len(p["replicas"]) for p in _partitions(reply).values())
            return whole and len(reply.brokers) == len(self.brokers)

        # A broker that has just woken still believes what it knew before.
        for broker in self.brokers.values():
            await self._ask("replicas in sync", MetadataRequest(None), in_sync, broker)

    async def _reassign(self, topic: str, partition: int, replicas: list[int]) -> None:
        def accepted(reply: Any) -> bool:
            return not reply.error_code and not reply.responses[0][1][0][1]

        def done(reply: Any) -> bool:
            state = _partitions(reply).get((topic, partition), {})
            return state.get("replicas") == replicas and set(state["isr"]) == set(replicas)

        request = AlterPartitionReassignmentsRequest(5000, [(topic, [(partition, replicas)])])
        await self._ask(f"a reassignment of {topic}", request, accepted)
        for broker in filter(lambda each: each.answers, self.brokers.values()):
            await self._ask(f"{topic} on {replicas}", MetadataRequest([topic]), done, broker)

    async def _coordinator(self, request: FindCoordinatorRequest) -> LocalBroker:
        return await self._ask(
            "a coordinator", request, lambda r: self._answering(r.coordinator_id)
        )

    def _answering(self, node: int) -> LocalBroker | None:
        return broker if (broker := self.brokers.get(node)) and broker.answers else None

    async def _ask(
        self, what: str, request: Any, read: Callable[[Any], Any], of: LocalBroker | None = None
    ) -> Any:
        """Repeat `request` until `read` finds something in the reply."""
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            broker = of or random.choice([each for each in self.brokers.values() if each.answers])
            with suppress(KafkaError, OSError):
                port = int(broker.address.rpartition(":")[2])
                connection = await create_conn(HOST, port, request_timeout_ms=5000)
                try:
                    if found := read(await connection.send(request)):
                        return found
                finally:
                    connection.close()
            await asyncio.sleep(0.1)
        raise BrokerError(f"waited {START_SECONDS} s for {what}")


def _partitions(metadata: Any) -> dict[tuple[str, int], dict[str, Any]]:
    topics = metadata.to_object()["topics"]
    return {(t["topic"], p["partition"]): p for t in topics for p in t["partitions"]}


def chosen_broker() -> str:
    """`TOOLWIRE_TEST_KAFKA`: `local`, `docker` or an address."""
    return os.environ.get("TOOLWIRE_TEST_KAFKA") or ("local" if can_run_locally() else "docker")


@contextmanager
def running_broker() -> Iterator[str]:
    """The address of the chosen broker, which runs until the block ends."""
    choice = chosen_broker()
    if choice == "local":
        with LocalBroker() as broker:
            yield broker.address
    elif choice == "docker":
        with _container() as address:
            yield address
    else:
        yield choice


@contextmanager
def _container() -> Iterator[str]:
    if not shutil.which("docker") and "DOCKER_HOST" not in os.environ:
        raise NoBrokerError(NO_BROKER)
    try:
        from docker.errors import DockerException
        from testcontainers.core.container import DockerContainer
        from testcontainers.core.wait_strategies import LogMessageWaitStrategy
    except ImportError:
        raise BrokerError("Kafka in Docker needs testcontainers: run `make .venv/.dev`") from None
    with ExitStack() as stack:
        try:
            # testcontainers' own `KafkaContainer` runs scripts that only Confluent's images have.
            container = DockerContainer(f"apache/kafka:{KAFKA_VERSION}")
            host, port = container.get_docker_client().host(), free_port()
            host = HOST if host == "localhost" else host
            container.ports["9092"] = (HOST, port) if host == HOST else port
            container.with_envs(**_container_environment(f"{host}:{port}"))
            started = LogMessageWaitStrategy(STARTED).with_startup_timeout(START_SECONDS)
            stack.enter_context(container.waiting_for(started))
        except DockerException as error:
            raise NoBrokerError(f"{NO_BROKER} ({error})") from None
        yield f"{host}:{port}"


def _container_environment(address: str) -> dict[str, str]:
    inside = "PLAINTEXT://localhost:9094"
    properties = {
        **SINGLE_NODE,
        "log.dirs": "/tmp/kafka",
        "controller.quorum.voters": "1@localhost:9093",
        "listeners": f"HOST://:9092,CONTROLLER://localhost:9093,{inside}",
        "advertised.listeners": f"HOST://{address},{inside}",
        "listener.security.protocol.map": "HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
    }
    return {f"KAFKA_{key.upper().replace('.', '_')}": value for key, value in properties.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Run Kafka on loopback until interrupted.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), LocalBroker(port) as broker:
            print(f"Kafka {KAFKA_VERSION} is listening on {broker.address}", flush=True)
            broker.wait()
    except BrokerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
