"""The docs list exactly the metrics that the worker declares."""

import re

from tests.support import ROOT
from toolwire_workers.worker.monitoring import Metrics
from toolwire_workers.worker.outbox import Outbox

PAGE = ROOT / "docs" / "worker.md"


def declared_rows():
    for metric in vars(Metrics()).values():
        for family in metric.describe() if hasattr(metric, "describe") else ():
            name = family.name + ("_total" if family.type == "counter" else "")
            labels = ", ".join(f"`{label}`" for label in metric._labelnames)
            yield f"| `{name}` | {labels} | {family.documentation} |"


def test_the_table_of_metrics_is_the_declared_one():
    assert re.findall(r"(?m)^\| `toolwire_.*", PAGE.read_text()) == list(declared_rows())


def test_each_documented_error_code_has_a_series_from_the_start():
    page = (ROOT / "docs" / "envelopes.md").read_text()
    table = page.partition("### Error codes")[2].partition("###")[0]
    codes = re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\| (`[^|]*)", table)))
    [family] = Metrics().calls.collect()
    assert {sample.labels["code"] for sample in family.samples} == {"", *codes}


def test_labels_are_capped_and_hold_no_argument_text():
    metrics, outbox = Metrics(max_tool_labels=3), Outbox()
    outbox.calls['pay{"to":"SECRET', "m", "truncated_arguments", False] = 1
    outbox.calls["\x1b" + "x" * 5000, "m", "", False] = 1
    outbox.calls.update((f"tool{n}", "m", "", True) for n in range(500))
    metrics.count(outbox, 0)
    [family] = metrics.tool_calls.collect()
    counts = {s.labels["tool"]: s.value for s in family.samples if s.name.endswith("_total")}
    assert counts == {"(unknown)": 1, "\\x1b" + "x" * 96: 1, "tool0": 1, "(other)": 499}
