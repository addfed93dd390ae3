"""A real etcd, kube-apiserver and kube-controller-manager on loopback. There are no nodes."""

import json
import secrets
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from devtools.broker import HOST, free_port
from devtools.k8s.programs import program
from devtools.processes import server, wait_for

Manifest = dict[str, Any]


class KubectlError(Exception):
    """kubectl failed. The message is its standard error."""


class Kubectl:
    """Never sees the user's own kubeconfig, and so never their clusters."""

    def __init__(self, folder: Path) -> None:
        self.config = folder / "kubeconfig"
        self.config.touch()
        self._environment = {"HOME": str(folder), "KUBECONFIG": str(self.config)}

    def __call__(self, *arguments: str, stdin: str = "") -> str:
        done = subprocess.run(
            [program("kubectl"), *arguments],
            input=stdin,
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        if done.returncode:
            raise KubectlError(done.stderr)
        return done.stdout

    def apply(self, manifests: Iterable[Manifest], *flags: str) -> None:
        """An unknown field or any warning is an error."""
        text = "\n".join(map(json.dumps, manifests))
        self("apply", "--validate=strict", "--warnings-as-errors", *flags, "-f", "-", stdin=text)

    def get(self, namespace: str, *what: str) -> Any:
        return json.loads(self("get", "--namespace", namespace, "--output=json", *what))


@contextmanager
def control_plane(folder: Path) -> Iterator[Kubectl]:
    kubectl = Kubectl(folder)
    port = free_port()
    etcd, peer = (f"http://{HOST}:{free_port()}" for _ in range(2))
    _write_credentials(folder, kubectl.config, f"https://{HOST}:{port}")
    commands = {
        "etcd": [
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ],
        "kube-apiserver": [
            f"--etcd-servers={etcd}",
            f"--bind-address={HOST}",
            f"--secure-port={port}",
            f"--advertise-address={HOST}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--tls-cert-file={folder}/server.crt",
            f"--tls-private-key-file={folder}/server.key",
            f"--token-auth-file={folder}/tokens",
            "--authorization-mode=RBAC",
            "--service-account-issuer=toolwire-test",
            f"--service-account-key-file={folder}/server.key",
            f"--service-account-signing-key-file={folder}/server.key",
            # As on most clusters. It leaves the refusal to the namespace's own profile.
            "--allow-privileged",
        ],
    }
    controllers = [
        program("kube-controller-manager"),
        f"--kubeconfig={kubectl.config}",
        "--controllers=deployment,replicaset,job,serviceaccount",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    with ExitStack() as stack:
        for name, flags in commands.items():
            stack.enter_context(server([program(name), *flags], folder / f"{name}.log"))
        wait_for("the API server", lambda: _is_ready(kubectl))
        stack.enter_context(server(controllers, folder / "controllers.log"))
        yield kubectl


def _is_ready(kubectl: Kubectl) -> bool:
    try:
        return kubectl("get", "--raw=/readyz") == "ok"
    except KubectlError:
        return False


def _write_credentials(folder: Path, kubeconfig: Path, url: str) -> None:
    import trustme

    authority, token = trustme.CA(), secrets.token_hex()
    certificate = authority.issue_cert(HOST)
    authority.cert_pem.write_to_path(folder / "ca.crt")
    certificate.cert_chain_pems[0].write_to_path(folder / "server.crt")
    certificate.private_key_pem.write_to_path(folder / "server.key")
    (folder / "tokens").write_text(f"{token},tester,1,system:masters\n")
    cluster = {"server": url, "certificate-authority": str(folder / "ca.crt")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    kubeconfig.write_text(json.dumps(config))
