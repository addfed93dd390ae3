"""Each alert under `promtool test rules`: it fires on its trouble, and no other alert does."""

import json
import re
import subprocess

import pytest

from devtools.k8s.manifests import ROOT, find
from devtools.k8s.programs import program

pytestmark = pytest.mark.k8s

# One sample a minute for an hour, in promtool's notation: START+STEPxCOUNT, and _ for no sample.
HEALTHY = {
    "up": "1x60",
    "toolwire_ready": "1x60",
    "toolwire_records_total": "0+60000x60",
    'toolwire_lag_records{partition="0"}': "2000x60",
    'toolwire_buffered_bytes{partition="0"}': "1000000x60",
    "toolwire_buffer_limit_bytes": "16777216x60",
    'toolwire_calls_total{status="ok"}': "0+1000x60",
    'toolwire_calls_total{status="rejected",code="schema_violation"}': "0+20x60",
    'toolwire_calls_total{status="rejected",code="voided"}': "0+300x60",
    'toolwire_calls_total{status="rejected",code="lost_events"}': "0x60",
    'toolwire_dead_letters_total{code="late"}': "7x60",
    'toolwire_latency_seconds_bucket{le="1.0"}': "0+1000x60",
    'toolwire_latency_seconds_bucket{le="10.0"}': "0+1000x60",
    'toolwire_latency_seconds_bucket{le="+Inf"}': "0+1000x60",
    "toolwire_lost_records_total": "0x60",
    "toolwire_lost_streams_total": "0x60",
    "toolwire_broker_failures_total": "0x60",
    "toolwire_rebalances_total": "1x60",
}
IDLE = {name: "0x60" for name in HEALTHY if name not in ("up", "toolwire_ready")}


def worker(changes=None, pod="a", namespace="live"):
    labels = f'job="toolwire",namespace="{namespace}",pod="{pod}"'
    return {
        f"{name[:-1]},{labels}}}" if "{" in name else f"{name}{{{labels}}}": values
        for name, values in (HEALTHY | (changes or {})).items()
    }


def only(series, values):
    (name,) = (name for name in HEALTHY if series in name)
    return worker({name: values})


GONE = dict.fromkeys(HEALTHY, "1x30 stale")
UNSCRAPED = dict.fromkeys(HEALTHY, "_x60") | {"up": "0x60"}

# What fires at the end of the hour.
CASES = {
    "healthy": (worker(), []),
    "idle": (worker(IDLE), []),
    "a short recovery": (only("ready", "1x57 0x2"), []),
    "a rollout": (only("rebalances", "1x45 2+5x5 27x8"), []),
    "a pod was scaled away": (worker() | worker(GONE, pod="b"), []),
    "a broker's restart": (only("failures", "0x56 8x3"), []),
    "a broker's restart while idle": (
        worker(IDLE | {"toolwire_broker_failures_total": "0x56 8x3"}),
        [],
    ),
    "a loss long ago": (only("lost_records", "0x5 9x54"), []),
    "never scraped": ({"other": "1x60"}, ["Down"]),
    "no pods, beside a healthy staging": (worker(GONE) | worker(namespace="staging"), ["Down"]),
    "Kafka is away": (only("ready", "1x50 0x9"), ["Down", "WorkerNotReady"]),
    "one pod keeps crashing": (worker() | worker(UNSCRAPED, pod="b"), ["WorkerNotReady"]),
    "nothing is committed": (only("toolwire_records", "0+60000x50 3000000x9"), ["Stalled"]),
    "every commit fails, and the last lag was zero": (
        worker(IDLE | {"toolwire_broker_failures_total": "0x53 5+5x6"}),
        ["Stalled"],
    ),
    "one partition keeps failing": (only("failures", "0+5x60"), ["BrokerFailures"]),
    "a minute of backlog": (only("lag", "60000x60"), ["FallingBehind"]),
    "slow commits": (only('le="1.0"', "0+900x60"), ["Slow"]),
    "records lost": (only("lost_records", "0x50 9x9"), ["DataLost"]),
    "streams lost": (only("lost_streams", "0x50 9x9"), ["DataLost"]),
    "records lost before the first scrape": (only("lost_records", "_x50 9x10"), ["DataLost"]),
    "streams lost before the first scrape": (only("lost_streams", "_x50 9x10"), ["DataLost"]),
    "one dead letter": (only("dead_letters", "7x50 8x9"), ["DeadLetters"]),
    "one gap in a stream": (only("lost_events", "0x50 1x9"), ["BrokenInput"]),
    "a schema that does not fit": (only("schema_violation", "0+300x60"), ["ManyRejections"]),
    "a full buffer": (only("buffered", "15000000x60"), ["BufferNearlyFull"]),
    "a small share of the memory": (only("buffer_limit", "1100000x60"), ["BufferNearlyFull"]),
    "a worker keeps rejoining": (only("rebalances", "1+1x60"), ["RebalanceStorm"]),
}


@pytest.fixture(scope="module")
def rules(rendered):
    return find(rendered["overlays/production"], "PrometheusRule")["spec"]


def promtool_test(rules, series, firing, folder):
    check = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "60m",
        "exp_samples": [{"labels": f'{{alertname="Toolwire{n}"}}', "value": 1} for n in firing],
    }
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [check],
    }
    (folder / "rules.yaml").write_text(json.dumps(rules))
    (folder / "test.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": [case]}))
    command = [program("promtool"), "test", "rules", str(folder / "test.yaml")]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("case", CASES)
def test_what_fires(rules, case, tmp_path):
    done = promtool_test(rules, *CASES[case], tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_alert_that_was_not_expected_fails_a_case(rules, tmp_path):
    done = promtool_test(rules, CASES["a full buffer"][0], [], tmp_path)
    assert done.returncode == 1
    assert "ToolwireBufferNearlyFull" in done.stdout + done.stderr


def test_every_alert_has_a_case_and_an_entry_in_the_docs(rules):
    alerts = {rule["alert"] for group in rules["groups"] for rule in group["rules"]}
    assert alerts == {f"Toolwire{name}" for _, firing in CASES.values() for name in firing}
    page = (ROOT / "docs" / "operations.md").read_text().partition("\n## Executors")[0]
    assert alerts == set(re.findall(r"(?m)^\| `(Toolwire\w+)`", page))
