"""The docs list exactly the metrics that the worker declares."""

import re

from tests.support import ROOT
from toolwire_workers.worker.monitoring import Metrics

PAGE = ROOT / "docs" / "worker.md"


def declared_rows():
    for metric in vars(Metrics()).values():
        for family in metric.describe() if hasattr(metric, "describe") else ():
            name = family.name + ("_total" if family.type == "counter" else "")
            labels = ", ".join(f"`{label}`" for label in metric._labelnames)
            yield f"| `{name}` | {labels} | {family.documentation} |"


def test_the_table_of_metrics_is_the_declared_one():
    assert re.findall(r"(?m)^\| `toolwire_.*", PAGE.read_text()) == list(declared_rows())
