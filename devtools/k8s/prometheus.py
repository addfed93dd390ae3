"""A real Prometheus on loopback, scraping one worker with the labels that a PodMonitor gives."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from devtools.broker import HOST, free_port
from devtools.k8s.programs import program
from devtools.processes import http_get, server, wait_for


@contextmanager
def scraping(
    target: str, path: str, labels: Mapping[str, str], folder: Path
) -> Iterator[Callable[[str], list[Any]]]:
    """Gives a function from a query to its series, once there are enough samples for a rate."""
    address = f"{HOST}:{free_port()}"
    job = {
        "job_name": "pods",
        "scrape_interval": "1s",
        "metrics_path": path,
        "static_configs": [{"targets": [target], "labels": dict(labels)}],
    }
    (folder / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [job]}))
    command = [
        program("prometheus"),
        f"--config.file={folder}/prometheus.yaml",
        f"--storage.tsdb.path={folder}/samples",
        f"--web.listen-address={address}",
    ]

    def query(expression: str) -> list[Any]:
        status, body = http_get(f"http://{address}/api/v1/query?{urlencode({'query': expression})}")
        if status != 200:
            raise ValueError(f"{expression}: {body}")
        return list(json.loads(body)["data"]["result"])

    with server(command, folder / "prometheus.log"):
        wait_for("Prometheus", lambda: http_get(f"http://{address}/-/ready")[0] == 200)
        wait_for("two scrapes", lambda: query("sum_over_time(up[1m]) >= 2"))
        yield query
