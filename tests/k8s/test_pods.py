"""The pods that the manifests make, run from the Dockerfile's install against a real broker."""

import base64
import json
import ssl

import pytest

from devtools.cluster import create_topic, read_committed
from devtools.k8s.keda import wait_for_lag
from devtools.k8s.manifests import find, restricted_namespace
from devtools.processes import wait_for
from devtools.traffic import EXAMPLES, TOOLS, payment
from tests.support.kafka import broker_or_skip
from tests.support.kafka_flows import by_stream, on_topic, produce, toolwire, verdicts
from tests.support.secured_kafka import PASSWORD, secured_broker

pytestmark = pytest.mark.k8s
LOCAL, PRODUCTION = "overlays/local", "overlays/production"
EXAMPLE = EXAMPLES / "gateway.jsonl"


def replayed_example():
    return toolwire("replay", EXAMPLE, "--tools", TOOLS).stdout.splitlines()


def wait_for_exit(site):
    (pod,) = wait_for("a pod", site.node.sync)
    pod.process.wait(60)
    return pod


async def test_a_worker_answers_probes_processes_and_drains(site, kafka):
    site.edit(LOCAL, kafka)
    site.apply(LOCAL)
    (pod,) = site.node.run_until_ready(1)
    probes = ("startupProbe", "livenessProbe", "readinessProbe")
    site.node.run_until("every probe to pass", lambda _: all(map(pod.passes, probes)))

    pod.run("toolwire", "publish", "-", "--topic", site.topics.input, stdin=EXAMPLE.read_bytes())
    expected = replayed_example()
    records = await read_committed(kafka, site.topics.output, len(expected))
    assert by_stream(record.value for record in records) == by_stream(expected)
    recorded = pod.run("toolwire", "record", "--topic", site.topics.output)
    assert len(recorded.splitlines()) == len(expected) > 0

    status, seconds = pod.terminate()
    assert status == 0
    assert seconds < pod.spec["terminationGracePeriodSeconds"]


def test_an_unknown_variable_stops_the_worker(site, kafka):
    site.edit(LOCAL, kafka, max_bufered_bytes=1)
    site.apply(LOCAL)
    pod = wait_for_exit(site)
    assert pod.process.returncode == 2
    assert "TOOLWIRE_MAX_BUFERED_BYTES" in pod.log


async def test_the_job_replays_a_recorded_log(site, kafka, kubectl, tmp_path):
    logs = site.node.claims["toolwire-logs"] = tmp_path / "logs"
    logs.mkdir()
    await create_topic(kafka, site.topics.input, 3)
    toolwire("publish", EXAMPLE, *on_topic(kafka, site.topics.input))
    recorded = toolwire("record", *on_topic(kafka, site.topics.input)).stdout
    (logs / "events.jsonl").write_bytes(recorded)

    kubectl.apply([restricted_namespace(site.namespace)])
    site.edit(PRODUCTION, kafka)
    site.apply("overlays/replay")
    pod = wait_for_exit(site)
    assert (pod.process.returncode, pod.log) == (0, "")
    envelopes = (logs / "calls.jsonl").read_bytes().splitlines()
    assert envelopes
    assert by_stream(envelopes) == by_stream(replayed_example())


@pytest.fixture
def secured(tmp_path):
    """A broker with TLS and SCRAM, and the Secret's keys for it."""
    with broker_or_skip(secured_broker(tmp_path)) as broker:
        authorities = (tmp_path / "ca.pem").read_text()
        yield broker, {"username": "admin", "password": PASSWORD, "ca.crt": authorities}


def scalers_login(site, kubectl):
    """What KEDA would log in with: the trigger's own keys, and those that it takes from Secrets."""
    trigger = find(site.manifests, "ScaledObject")["spec"]["triggers"][0]
    given = dict(trigger["metadata"])
    authentication = find(site.manifests, "TriggerAuthentication", **trigger["authenticationRef"])
    for wanted in authentication["spec"]["secretTargetRef"]:
        data = kubectl.get(site.namespace, "secret", wanted["name"])["data"]
        given[wanted["parameter"]] = base64.b64decode(data[wanted["key"]]).decode()
    return {
        "security_protocol": {"enable": "SASL_SSL"}[given["tls"]],
        "ssl_context": ssl.create_default_context(cadata=given["ca"]),
        "sasl_mechanism": {"scram_sha512": "SCRAM-SHA-512"}[given["sasl"]],
        "sasl_plain_username": given["username"],
        "sasl_plain_password": given["password"],
    }


async def test_production_and_its_scaler_log_in_with_tls_and_scram(site, kubectl, secured):
    (broker, secret), topics = secured, site.topics
    for name in (topics.input, topics.output, topics.dead):
        await create_topic(broker.address, name, 2)
    site.edit(PRODUCTION, broker.addresses["SASL_SSL"])
    site.apply(PRODUCTION)
    keys = (f"--from-literal={key}={value}" for key, value in secret.items())
    site.kubectl("create", "secret", "generic", "toolwire-kafka", *keys)
    (pod,) = site.node.run_until_ready(1)

    await produce(broker.address, topics.input, "paid", payment("paid"))
    assert await verdicts(broker.address, topics, 1) == [("paid", "ok")]
    assert pod.terminate()[0] == 0
    assert PASSWORD not in pod.log + json.dumps([site.manifests, pod.environment])

    await produce(broker.address, topics.input, "waits", payment("waits"))
    scaled_object = find(site.manifests, "ScaledObject")
    await wait_for_lag(scaled_object, len(payment("waits")), **scalers_login(site, kubectl))
