"""Stands in for a kubelet: runs the toolwire pods that the real controllers create."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from devtools.k8s.control_plane import Kubectl, KubectlError
from devtools.k8s.image import Image
from devtools.k8s.pods import Pod
from devtools.processes import wait_for


class Node:
    def __init__(self, kubectl: Kubectl, namespace: str, image: Image, folder: Path) -> None:
        self._kubectl = kubectl
        self._namespace = namespace
        self._image = image
        self._folder = folder
        self._ready: dict[str, bool] = {}
        self.claims: dict[str, Path] = {}
        self.running: dict[str, Pod] = {}
        self.deleted: list[Pod] = []

    def sync(self) -> list[Pod]:
        """Start new pods, terminate deleted ones, and report readiness. Nothing is restarted."""
        ours = "-lapp.kubernetes.io/name in (toolwire,toolwire-executor)"
        listed = self._kubectl.get(self._namespace, "pods", ours)
        wanted = {manifest["metadata"]["name"]: manifest for manifest in listed["items"]}
        for name in wanted.keys() - self.running.keys():
            where = (self._kubectl, self._image, self._folder, self.claims)
            self.running[name] = Pod(wanted[name], *where)
        for name in self.running.keys() - wanted.keys():
            self.deleted.append(self.running.pop(name))
            self.deleted[-1].terminate()
        for pod in self.running.values():
            if "readinessProbe" in pod.container:
                self._report(pod.name, pod.passes("readinessProbe"))
        return list(self.running.values())

    def run_until(self, what: str, done: Callable[[list[Pod]], object]) -> list[Pod]:
        """A pod that exits by itself is an error."""

        def step() -> object:
            for pod in (pods := self.sync()):
                if pod.process.poll() is not None:
                    raise RuntimeError(f"{pod.name} exited with status {pod.process.returncode}")
            return done(pods)

        wait_for(what, step)
        return list(self.running.values())

    def run_until_ready(self, count: int) -> list[Pod]:
        return self.run_until(
            f"{count} ready pods",
            lambda pods: len(pods) == count and all(self._ready.get(pod.name) for pod in pods),
        )

    def close(self) -> None:
        for pod in (*self.deleted, *self.running.values()):
            pod.kill()
            print(f"--- {pod.name}\n{pod.log[-5000:]}")

    def _report(self, name: str, ready: bool) -> None:
        if self._ready.get(name) == ready:
            return
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": now}
        patch = json.dumps({"status": {"phase": "Running", "conditions": [condition]}})
        target = ("pod", name, "--namespace", self._namespace, "--subresource=status")
        with suppress(KubectlError):  # It may have been deleted since it was listed.
            self._kubectl("patch", *target, "--patch", patch)
            self._ready[name] = ready
