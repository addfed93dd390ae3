"""The executors' manifests and Compose service. test_admission.py applies their overlay."""

import asyncio
import json
import signal

import pytest
from aiokafka import AIOKafkaProducer

from devtools.broker import HOST, free_port
from devtools.cluster import Topics, create_topic, read_committed
from devtools.envelopes import response, write_envelopes
from devtools.k8s.keda import read_scaler, wait_for_lag
from devtools.k8s.manifests import ROOT, find
from devtools.ledger_server import read_ledger, stdio_entry
from devtools.postgres import LocalPostgres
from devtools.processes import server, wait_for
from tests.k8s.test_alerts import promtool_test
from tests.k8s.test_containers import COMPOSE, compose_config, run_in
from tests.k8s.test_monitoring import SELECTOR

pytestmark = pytest.mark.k8s
LOCAL, NAME = "overlays/local", "toolwire-executor"
UNKNOWN = 'toolwire_executor_outcomes_total{outcome="unknown"}'
HEALTHY = {
    "up{}": "1x60",
    "toolwire_executor_ready{}": "1x60",
    'toolwire_executor_server_up{server="bank"}': "1x60",
    'toolwire_executor_outcomes_total{outcome="error"}': "0+9x60",
    UNKNOWN: "0x60",
}
CASES = {
    "healthy": ({}, []),
    "an unknown outcome": ({UNKNOWN: "0x50 1x9"}, ["UnknownOutcomes"]),
    "one before the first scrape": ({UNKNOWN: "_x50 1x10"}, ["UnknownOutcomes"]),
    "one long ago": ({UNKNOWN: "0x5 1x54"}, []),
    "the store is down": ({"toolwire_executor_ready{}": "1x50 0x9"}, ["ExecutorsDown"]),
    "a server restarts": ({'toolwire_executor_server_up{server="bank"}': "1x58 0x1"}, []),
    "a server is gone": (
        {'toolwire_executor_server_up{server="bank"}': "0x60"},
        ["ToolServerAway"],
    ),
}


@pytest.fixture(scope="module")
def manifests(rendered):
    return rendered["overlays/executors"]


@pytest.fixture(scope="module")
def postgres():
    with LocalPostgres() as running:
        yield running


@pytest.mark.parametrize("case", CASES)
def test_what_fires(manifests, case, tmp_path):
    changes, firing = CASES[case]
    labels = f'{{job="{NAME}",namespace="live",'
    series = {name.replace("{", labels): values for name, values in (HEALTHY | changes).items()}
    done = promtool_test(find(manifests, "PrometheusRule", NAME)["spec"], series, firing, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_case_and_an_entry_in_the_docs(manifests):
    (group,) = find(manifests, "PrometheusRule", NAME)["spec"]["groups"]
    alerts = {rule["alert"] for rule in group["rules"]}
    assert alerts == {f"Toolwire{name}" for _, firing in CASES.values() for name in firing}
    page = (ROOT / "docs" / "operations.md").read_text()
    assert all(f"| `{alert}` |" in page for alert in alerts)


def test_the_objects_agree(manifests, rendered):
    template = find(manifests, "Deployment", NAME)["spec"]["template"]
    workers = find(rendered["overlays/production"], "Deployment")["spec"]["template"]
    settings = find(manifests, "ConfigMap", "toolwire-settings")["data"]
    settings = settings | find(manifests, "ConfigMap", f"{NAME}-settings")["data"]
    call, drain = (int(settings[f"TOOLWIRE_{name}_SECONDS"]) for name in ("CALL_TIMEOUT", "DRAIN"))
    assert call + 10 <= drain <= template["spec"]["terminationGracePeriodSeconds"] - 15
    (container,), (worker,) = template["spec"]["containers"], workers["spec"]["containers"]
    assert all(container[field] == worker[field] for field in ("image", "securityContext"))
    policy = find(manifests, "NetworkPolicy", NAME)["spec"]
    for selector in (
        find(manifests, "PodDisruptionBudget", NAME)["spec"]["selector"],
        find(manifests, "PodMonitor", NAME)["spec"]["selector"],
        policy["podSelector"],
    ):
        assert selector["matchLabels"] == template["metadata"]["labels"]
    assert template["metadata"]["labels"]["app.kubernetes.io/name"] == NAME  # the alerts' job
    ports = {port["port"] for rule in policy["egress"] for port in rule["ports"]}
    assert {5432, int(settings["TOOLWIRE_BOOTSTRAP_SERVERS"].rpartition(":")[2])} <= ports
    scaler = find(manifests, "ScaledObject", NAME)["spec"]
    trigger = scaler["triggers"][0]["metadata"]
    assert trigger["bootstrapServers"] == settings["TOOLWIRE_BOOTSTRAP_SERVERS"]
    assert scaler["maxReplicaCount"] == int(settings["TOOLWIRE_PARTITIONS"])


async def test_pods_work_off_their_lag_and_scale_with_no_unknown(site, kafka, postgres, tmp_path):
    topics, ledger = site.topics, tmp_path / "ledger"
    overlay = site.checkout.path / LOCAL / "kustomization.yaml"
    listed = "  - ../../components/autoscaling\n"
    overlay.write_text(overlay.read_text().replace(listed, "  - ../../components/executor\n"))
    site.edit(LOCAL, kafka)
    own = {"executor_group": topics.executor_group, "results_topic": topics.results}
    site.checkout.set("components/executor", **own)
    site.apply(LOCAL)
    site.scale(0)
    servers = json.dumps({"mcpServers": {"ledger": stdio_entry(ledger)}})
    keys = (
        f"--from-literal=store={postgres.new_database()}",
        f"--from-literal=servers.json={servers}",
    )
    site.kubectl("create", "secret", "generic", NAME, *keys)
    wait_for(
        "no worker",
        lambda: not site.kubectl("get", "pods", "-oname", "-lapp.kubernetes.io/component=worker"),
    )
    scaled_object = find(site.manifests, "ScaledObject", NAME)
    await create_topic(kafka, topics.output, 6)

    def scale(replicas):
        site.kubectl("scale", f"deployment/{NAME}", f"--replicas={replicas}")
        return site.node.run_until_ready(replicas)

    async def send(producer, count, seconds):
        envelopes = [e for _ in range(count) for e in response(("pay", {"seconds": seconds}))]
        async with producer.transaction():
            await write_envelopes(producer, topics.output, envelopes)

    async with AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topics.group) as producer:
        await send(producer, 300, 0)
        assert (await read_scaler(scaled_object)).replicas == 2
        pods = await asyncio.to_thread(scale, 2)
        await wait_for_lag(scaled_object, 0)
        await send(producer, 40, 3)
        site.node.run_until(
            "calls", lambda _: all(p.total("toolwire_executor_running_calls") for p in pods)
        )
        (pod,) = await asyncio.to_thread(scale, 1)
        await wait_for_lag(scaled_object, 0)
    assert all(map(pod.passes, ("startupProbe", "livenessProbe", "readinessProbe")))
    assert pod.run("toolwire", "approvals", "list") == b""
    (group,) = find(site.manifests, "PrometheusRule", NAME)["spec"]["groups"]
    read = {s for rule in group["rules"] for s in SELECTOR.findall(rule["expr"]) if s[:2] != "up"}
    assert len(read) == 3
    assert all(f"\n{selector}" in pod._scrape() for selector in read)
    assert [each.process.returncode for each in site.node.deleted] == [0]
    results = [json.loads(record.value) for record in await read_committed(kafka, topics.results)]
    outcomes = {each["id"]: each["outcome"] for each in results if each["kind"] == "result"}
    assert sorted(line["id"] for line in read_ledger(ledger)) == sorted(outcomes)
    assert list(outcomes.values()) == ["ok"] * 340


async def test_the_compose_executor_turns_healthy_pays_and_stops(image, kafka, postgres, tmp_path):
    services = json.loads(compose_config(COMPOSE, tmp_path).stdout)["services"]
    service, topics, port = services["executor"], Topics.unique(), str(free_port())
    settings = service["environment"]
    assert (
        settings["TOOLWIRE_OUTPUT_TOPIC"]
        == services["worker"]["environment"]["TOOLWIRE_OUTPUT_TOPIC"]
    )
    files = {volume["target"]: volume["source"] for volume in service["volumes"]}
    servers = json.loads((ROOT / files[settings["TOOLWIRE_SERVERS"]]).read_text())
    bank = servers["mcpServers"]["bank"]
    assert bank["cwd"] in service["tmpfs"]
    bank |= {"args": [files[path] for path in bank["args"]], "cwd": str(tmp_path)}
    (tmp_path / "servers.json").write_text(json.dumps(servers))
    environment = (
        image.environment
        | settings
        | {
            "TOOLWIRE_BOOTSTRAP_SERVERS": kafka,
            "TOOLWIRE_EXECUTOR_GROUP": topics.executor_group,
            "TOOLWIRE_OUTPUT_TOPIC": topics.output,
            "TOOLWIRE_RESULTS_TOPIC": topics.results,
            "TOOLWIRE_SERVERS": str(tmp_path / "servers.json"),
            "TOOLWIRE_STORE": postgres.new_database(),
            "TOOLWIRE_HTTP_HOST": HOST,
            "TOOLWIRE_HTTP_PORT": port,
        }
    )
    check = [word.replace("8080", port) for word in service["healthcheck"]["test"][1:]]
    with server([*image.entrypoint, *service["command"]], tmp_path / "log", environment) as process:
        wait_for("a healthy executor", lambda: run_in(image, *check).returncode == 0)
        async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
            payment = response(("send_payment", {"to": "acct-7", "cents": 5}))
            await write_envelopes(producer, topics.output, payment)
        await read_committed(kafka, topics.results, 2)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert (tmp_path / "ledger.txt").read_text() == "acct-7 5\n"
