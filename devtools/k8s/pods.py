"""A pod's container as a local process, with the command, environment and files of its spec.

Three things differ from a real pod, because it shares this machine's network and files:
0.0.0.0 becomes a loopback address, a declared port becomes a free one, and a mount path moves
under the pod's own folder.
"""

import base64
import signal
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from devtools.broker import free_port
from devtools.k8s.control_plane import Kubectl, Manifest
from devtools.k8s.image import Image
from devtools.processes import http_get, wait_for

# Not 127.0.0.1: a worker that listens only on its own loopback must fail its probes here too.
POD_IP = "127.0.0.2"


class Pod:
    """Starts at once. `claims` gives a folder for each persistent volume claim."""

    def __init__(
        self,
        manifest: Manifest,
        kubectl: Kubectl,
        image: Image,
        folder: Path,
        claims: Mapping[str, Path] = {},
    ) -> None:
        self.name = manifest["metadata"]["name"]
        self.spec = manifest["spec"]
        (self.container,) = self.spec["containers"]
        self._namespace = manifest["metadata"]["namespace"]
        self._kubectl = kubectl
        self._root = folder / self.name
        self._root.mkdir()
        self._log = folder / f"{self.name}.log"
        self._ports = {port["containerPort"]: free_port() for port in self._declared_ports()}
        self._mount(claims)
        own = {name: self._local(value) for name, value in self._variables().items()}
        self.environment = image.environment | own
        given = self.container.get("command")
        arguments = self.container.get("args") or ([] if given else image.command)
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [self._local(word) for word in (*(given or image.entrypoint), *arguments)],
                cwd=f"{self._root}{self.container.get('workingDir', '')}",
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def address(self, port: int | str) -> str:
        named = {p.get("name"): p["containerPort"] for p in self._declared_ports()}
        return f"{POD_IP}:{self._ports[named.get(port, port)]}"

    def passes(self, probe: str) -> bool:
        request = self.container[probe]["httpGet"]
        return http_get(f"http://{self.address(request['port'])}{request['path']}")[0] == 200

    def total(self, metric: str) -> float:
        """The sum of a metric's series."""
        text = wait_for(f"{self.name}'s metrics", self._scrape)
        families = text_string_to_metric_families(text)
        return sum(s.value for family in families for s in family.samples if s.name == metric)

    def run(self, *command: str, stdin: bytes = b"") -> bytes:
        """As `kubectl exec` would. Gives the standard output."""
        return subprocess.check_output(command, input=stdin, env=self.environment, timeout=90)

    def terminate(self) -> tuple[int, float]:
        """SIGTERM, then SIGKILL after the grace period. Gives the exit status and the seconds."""
        started = time.monotonic()
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(self.spec["terminationGracePeriodSeconds"])
        except subprocess.TimeoutExpired:
            self.kill()
        return self.process.returncode, time.monotonic() - started

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def peak_memory(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def _scrape(self) -> str:
        """A busy worker can miss a scrape, which must not read as zero."""
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.name} exited with status {self.process.returncode}")
        status, text = http_get(f"http://{self.address('http')}/metrics")
        return text if status == 200 else ""

    def _declared_ports(self) -> list[Manifest]:
        return list(self.container.get("ports", ()))

    def _local(self, value: str) -> str:
        if value in ("0.0.0.0", "::"):
            return POD_IP
        if value.isdecimal() and int(value) in self._ports:
            return str(self._ports[int(value)])
        return f"{self._root}{value}" if value.startswith("/") else value

    def _data(self, kind: str, name: str) -> dict[str, str]:
        data = self._kubectl.get(self._namespace, kind, name)["data"]
        if kind == "secret":
            return {key: base64.b64decode(value).decode() for key, value in data.items()}
        return dict(data)

    def _variables(self) -> dict[str, str]:
        variables: dict[str, str] = {}
        for source in self.container.get("envFrom", ()):
            variables |= self._data("configmap", source["configMapRef"]["name"])
        for variable in self.container.get("env", ()):
            if "valueFrom" in variable:
                wanted = variable["valueFrom"]["secretKeyRef"]
                variables[variable["name"]] = self._data("secret", wanted["name"])[wanted["key"]]
            else:
                variables[variable["name"]] = variable["value"]
        return variables

    def _mount(self, claims: Mapping[str, Path]) -> None:
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            volume, path = volumes[mount["name"]], Path(self._local(mount["mountPath"]))
            path.parent.mkdir(parents=True, exist_ok=True)
            if claim := volume.get("persistentVolumeClaim"):
                path.symlink_to(claims[claim["claimName"]])
                continue
            path.mkdir()
            if secret := volume.get("secret"):
                files = self._data("secret", secret["secretName"])
            else:
                files = self._data("configmap", volume["configMap"]["name"])
            for name, text in files.items():
                (path / name).write_text(text)
