"""What a real API server makes of the manifests."""

import copy
import os
from contextlib import suppress

import pytest

from devtools.k8s.control_plane import KubectlError
from devtools.k8s.manifests import OVERLAYS, built_in, find, pod_from, restricted_namespace
from devtools.processes import wait_for

pytestmark = pytest.mark.k8s


def admit_pods(kubectl, manifests):
    workloads = [m for m in manifests if m["kind"] in ("Deployment", "Job")]
    assert workloads
    for workload in workloads:
        pod = pod_from(workload)
        namespace = pod["metadata"]["namespace"]
        labels = kubectl.get(namespace, "namespace", namespace)["metadata"]["labels"]
        assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
        wait_for(
            "the default account",
            lambda namespace=namespace: kubectl.get(
                namespace, "serviceaccounts", "--field-selector=metadata.name=default"
            )["items"],
        )
        kubectl.apply([pod])


def test_the_base_applies_without_keda_or_prometheus(kubectl, rendered):
    assert kubectl.get("default", "customresourcedefinitions")["items"] == []
    base = copy.deepcopy(rendered["base"])
    for manifest in base:
        manifest["metadata"]["namespace"] = "bare"
    kubectl.apply([restricted_namespace("bare"), *base])
    admit_pods(kubectl, base)


@pytest.fixture
def production(kubectl, rendered):
    """A copy to spoil, whose namespace and account exist."""
    manifests = copy.deepcopy(rendered["overlays/production"])
    kubectl.apply([find(manifests, "Namespace"), find(manifests, "ServiceAccount")])
    return manifests


@pytest.mark.usefixtures("production")
@pytest.mark.parametrize("overlay", OVERLAYS)
def test_every_pod_meets_the_restricted_profile(kubectl, rendered, overlay):
    kubectl.apply(built_in(rendered[overlay]))
    admit_pods(kubectl, rendered[overlay])


def test_a_privileged_container_is_refused(kubectl, production):
    pod = pod_from(find(production, "Deployment"))
    pod["metadata"]["name"] = "privileged"
    context = pod["spec"]["containers"][0]["securityContext"]
    context.update(privileged=True, allowPrivilegeEscalation=True)
    with pytest.raises(KubectlError, match=r'Forbidden.* violates PodSecurity "restricted.*privil'):
        kubectl.apply([pod])


def test_a_misspelled_field_is_refused(kubectl, production):
    deployment = find(production, "Deployment")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    container["livelinessProbe"] = container.pop("livenessProbe")
    with pytest.raises(KubectlError, match=r"unknown field .*livelinessProbe"):
        kubectl.apply([deployment])


def test_the_damping_is_valid_in_the_autoscaler_that_keda_makes(kubectl, production):
    """KEDA's definition checks the types in `behavior`; only Kubernetes checks the values."""
    scaled = find(production, "ScaledObject")
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "toolwire"},
        "minReplicas": scaled["spec"]["minReplicaCount"],
        "maxReplicas": scaled["spec"]["maxReplicaCount"],
        **scaled["spec"]["advanced"]["horizontalPodAutoscalerConfig"],
    }
    autoscaler = scaled | {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    kubectl.apply([autoscaler | {"spec": spec}], "--dry-run=server")
    spec["behavior"]["scaleDown"]["policies"][0]["type"] = "Pod"
    with pytest.raises(KubectlError, match="Unsupported value"):
        kubectl.apply([autoscaler | {"spec": spec}], "--dry-run=server")


@pytest.fixture(scope="class")
def definitions(kubectl):
    folder = os.environ.get("TOOLWIRE_TEST_CRDS")
    if not folder:
        give_up = pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip
        give_up("set TOOLWIRE_TEST_CRDS to KEDA's and Prometheus's definitions: docs/deploying.md")
    applied = kubectl("apply", "--server-side", "--output=name", "-f", folder)
    names = {line.partition("/")[2] for line in applied.split()}

    def are_served():
        with suppress(KubectlError):
            return names <= {*kubectl("api-resources", "--output=name").split()}

    # `kubectl wait` fails on a definition that has no status yet, and discovery comes later still.
    wait_for("the definitions", are_served)
    yield
    kubectl("delete", "-f", folder)


@pytest.mark.usefixtures("definitions", "production")
class TestWithKedaAndPrometheus:
    @pytest.mark.parametrize("overlay", OVERLAYS)
    def test_the_whole_overlay_applies(self, kubectl, rendered, overlay):
        kubectl.apply(rendered[overlay])

    @pytest.mark.parametrize(
        ("kind", "field"),
        [
            ("ScaledObject", "maxReplicaCount"),
            ("TriggerAuthentication", "secretTargetRef"),
            ("PodMonitor", "jobLabel"),
            ("PrometheusRule", "groups"),
        ],
    )
    def test_a_misspelled_field_is_refused(self, kubectl, production, kind, field):
        manifest = find(production, kind)
        manifest["spec"][field[:-1]] = manifest["spec"].pop(field)
        with pytest.raises(KubectlError, match=f'unknown field "spec.{field[:-1]}"'):
            kubectl.apply([manifest])
