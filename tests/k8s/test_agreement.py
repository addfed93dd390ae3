"""Facts that stand in two objects, which no schema compares."""

import pytest

from devtools.k8s.manifests import Checkout, find, settings_of

pytestmark = pytest.mark.k8s
with_workers = pytest.mark.parametrize("target", ["base", "overlays/local", "overlays/production"])
PRODUCTION = "overlays/production"


def template_of(manifests):
    return find(manifests, "Deployment")["spec"]["template"]


@with_workers
def test_the_grace_period_outlasts_the_drain(rendered, target):
    drain = float(settings_of(rendered[target])["TOOLWIRE_DRAIN_SECONDS"])
    assert template_of(rendered[target])["spec"]["terminationGracePeriodSeconds"] >= drain + 15


@with_workers
def test_workers_are_confined_beyond_the_restricted_profile(rendered, target):
    pod = template_of(rendered[target])["spec"]
    assert pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"] is True
    assert pod["automountServiceAccountToken"] is False
    assert pod["enableServiceLinks"] is False


@with_workers
def test_the_network_policy_admits_kafka_and_the_scrape(rendered, target):
    settings, policy = settings_of(rendered[target]), find(rendered[target], "NetworkPolicy")
    ports = {
        way: {port["port"] for rule in policy["spec"][way] for port in rule["ports"]}
        for way in ("ingress", "egress")
    }
    brokers = settings["TOOLWIRE_BOOTSTRAP_SERVERS"].split(",")
    assert ports["egress"] == {53, *(int(broker.rpartition(":")[2]) for broker in brokers)}
    assert ports["ingress"] == {int(settings["TOOLWIRE_HTTP_PORT"])}


def test_selectors_choose_the_workers_and_not_the_replay(rendered):
    manifests = rendered[PRODUCTION]
    workers = template_of(manifests)
    replay = find(rendered["overlays/replay"], "Job")["spec"]["template"]["metadata"]["labels"]
    for selector in (
        find(manifests, "PodDisruptionBudget")["spec"]["selector"],
        find(manifests, "PodMonitor")["spec"]["selector"],
        find(manifests, "NetworkPolicy")["spec"]["podSelector"],
        *(spread["labelSelector"] for spread in workers["spec"]["topologySpreadConstraints"]),
    ):
        assert selector["matchLabels"].items() <= workers["metadata"]["labels"].items()
        assert not selector["matchLabels"].items() <= replay.items()
    isolation = find(rendered["overlays/replay"], "NetworkPolicy")["spec"]
    assert isolation["podSelector"]["matchLabels"] == replay


def test_the_scaler_follows_an_overlays_settings(tmp_path):
    checkout = Checkout(tmp_path)
    servers = "a.example.com:9093,b.example.com:9093"
    checkout.set(
        PRODUCTION,
        bootstrap_servers=servers,
        group="42",
        input_topic="events",
        partitions=48,
    )
    manifests = checkout.render(PRODUCTION)
    scaler = find(manifests, "ScaledObject")["spec"]
    expected = {"bootstrapServers": servers, "consumerGroup": "42", "topic": "events"}
    assert expected.items() <= scaler["triggers"][0]["metadata"].items()
    assert scaler["maxReplicaCount"] == 48
    deployment = find(manifests, "Deployment")
    assert scaler["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    assert "replicas" not in deployment["spec"]


def test_new_tool_definitions_change_the_pod_template(rendered, tmp_path):
    checkout = Checkout(tmp_path)
    assert template_of(checkout.render(PRODUCTION)) == template_of(rendered[PRODUCTION])
    (checkout.path / PRODUCTION / "tools.json").write_text('[{"name": "ping"}]')
    assert template_of(checkout.render(PRODUCTION)) != template_of(rendered[PRODUCTION])


def test_the_replay_has_productions_image_and_settings_and_none_of_its_objects(rendered):
    production, replay = rendered[PRODUCTION], rendered["overlays/replay"]
    (container,) = find(replay, "Job")["spec"]["template"]["spec"]["containers"]
    assert container["image"] == template_of(production)["spec"]["containers"][0]["image"]
    assert settings_of(replay) == settings_of(production)
    assert sorted(m["kind"] for m in replay) == ["ConfigMap", "ConfigMap", "Job", "NetworkPolicy"]
    assert not {m["metadata"]["name"] for m in replay} & {m["metadata"]["name"] for m in production}
