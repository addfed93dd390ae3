"""A copy of k8s/ to edit as an operator would, and what Kustomize makes of it."""

import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

import yaml

from devtools.k8s.control_plane import Kubectl, Manifest

ROOT = Path(__file__).parents[2]
OVERLAYS = sorted(f"overlays/{path.name}" for path in (ROOT / "k8s" / "overlays").iterdir())
_CUSTOM_GROUPS = ("keda.sh/", "monitoring.coreos.com/")


class Checkout:
    def __init__(self, folder: Path) -> None:
        self.path = Path(shutil.copytree(ROOT / "k8s", folder / "k8s"))
        self._kubectl = Kubectl(folder)

    def render(self, target: str) -> list[Manifest]:
        return list(yaml.safe_load_all(self._kubectl("kustomize", str(self.path / target))))

    def set(self, target: str, **settings: object) -> None:
        """Edit its settings.env: `group="g"` sets TOOLWIRE_GROUP."""
        path = self.path / target / "settings.env"
        text = path.read_text()
        for name, value in settings.items():
            start = f"TOOLWIRE_{name.upper()}="
            text = re.sub(f"(?m)^{start}.*\n", "", text) + f"{start}{value}\n"
        path.write_text(text)

    def move(self, target: str, namespace: str) -> None:
        path = self.path / target / "kustomization.yaml"
        text = re.sub("(?m)^namespace: .*\n", "", path.read_text())
        path.write_text(f"{text}namespace: {namespace}\n")


def find(manifests: Iterable[Manifest], kind: str, name: str = "toolwire") -> Manifest:
    """The one object of this kind whose name starts so."""
    (found,) = (
        m for m in manifests if m["kind"] == kind and m["metadata"]["name"].startswith(name)
    )
    return found


def settings_of(manifests: Iterable[Manifest]) -> dict[str, str]:
    return dict(find(manifests, "ConfigMap", "toolwire-settings")["data"])


def built_in(manifests: Iterable[Manifest]) -> list[Manifest]:
    """Those that need no resource definition."""
    return [m for m in manifests if not m["apiVersion"].startswith(_CUSTOM_GROUPS)]


def restricted_namespace(name: str) -> Manifest:
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def pod_from(workload: Manifest) -> Manifest:
    template, own = workload["spec"]["template"], workload["metadata"]
    metadata = {"name": f"{own['name']}-trial", "namespace": own["namespace"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def size_in_bytes(quantity: str) -> int:
    return int(quantity[:-2]) << {"Mi": 20, "Gi": 30}[quantity[-2:]]


def memory_needed(settings: Mapping[str, str]) -> int:
    """The rule for the limit in docs/operations.md. One worker may be left with every partition."""
    fetches = int(settings["TOOLWIRE_PARTITIONS"]) * (4 << 20)
    return (512 << 20) + int(settings["TOOLWIRE_MAX_WORKER_BYTES"]) + fetches
