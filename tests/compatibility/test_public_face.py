"""All that a release made public still holds. The snapshots in releases/ are never regenerated.

Ids are those of the logs in examples/, tests/quirks/ and tests/samples/, so add to those logs
rather than change their calls.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec import Struct, field

from tests.compatibility import public_face
from tests.compatibility.public_face import breaks, describe, fields, observe

RELEASES = {
    path.stem: json.loads(path.read_bytes())
    for path in Path(__file__).with_name("releases").glob("*.json")
}


@pytest.fixture(scope="module")
def current():
    command = [sys.executable, public_face.__file__]
    return json.loads(
        subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=300).stdout
    )


@pytest.mark.parametrize("release", sorted({"fe06239", *RELEASES}))
def test_nothing_of_a_release_is_gone_or_changed(release, current):
    found = list(breaks(RELEASES[release], current))
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("subject", "fact"),
    [
        ("python toolwire.parse", "takes tools by name"),
        ("python toolwire_workers.gateway.litellm.ToolwireHook", "has meta"),
        ("command worker", "takes --http-port"),
        ("command worker", "checks TOOLWIRE_HTTP_PORT"),
        ("command replay", "reads the config key targets"),
        ("flag replay --max-depth", "default: 128"),
        ("flag worker --sasl-mechanism", "takes SCRAM-SHA-256"),
        ("setting sasl_password", "is a variable"),
        ("route /readyz", "gives 503 before the broker answers"),
        ("metric toolwire_lag_records", "has the labels ['partition']"),
        ("format envelope call", "always has id"),
        ("ids examples/gateway.jsonl", "gives 3c2b1412fbf5254d0bbf1b28bf927967 when bare"),
    ],
)
def test_each_kind_of_loss_is_noticed(subject, fact, current):
    release = RELEASES["fe06239"]
    changed = current | {subject: [each for each in current[subject] if each != fact]}
    assert f"{subject}: no longer {fact}" in breaks(release, changed)
    del changed[subject]
    assert f"{subject}: is gone" in breaks(release, changed)


def changes(old, new):
    return [each[3:] for each in breaks(observe(describe("x", old)), observe(describe("x", new)))]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (lambda a, b=1, d=0, *, c=2, e=0: 0, []),
        (lambda a=0, b=1, c=2: 0, []),
        (lambda a, b=1: 0, ["no longer defaults c to 2", "no longer takes c by name"]),
        (lambda a, b=5, *, c=2: 0, ["no longer defaults b to 1"]),
        (lambda a, *, b=1, c=2: 0, ["no longer takes b at 1"]),
        (lambda a, /, b=1, *, c=2: 0, ["no longer takes a by name"]),
        (lambda a, d=0, b=1, *, c=2: 0, ["no longer takes b at 1"]),
        (lambda a, b=1, *, c=2, d: 0, ["now requires d"]),
    ],
)
def test_a_signature_may_only_grow(new, expected):
    assert changes(lambda a, b=1, *, c=2: 0, new) == expected


def test_a_class_keeps_its_fields_members_and_bases():
    class Old(Struct):
        a: int = 0
        size = property(len)

    class New(Struct):
        a: int = field(default=0, name="A")

    assert changes(Old, New) == ["no longer has size", "no longer has the field a, encoded as a"]
    old, new = type("Error", (ValueError,), {}), type("Error", (Exception,), {})
    assert changes(old, new) == ["no longer derives from ValueError"]
    assert changes(new, old) == []


def test_an_envelope_may_promise_more_but_a_record_may_not_demand_more():
    def face(presence, *required):
        schema = {"required": required}
        return observe(fields("x", schema, schema, presence))

    assert not list(breaks(face("always has", "a"), face("always has", "a", "b")))
    assert list(breaks(face("requires", "a"), face("requires", "a", "b"))) == ["x: now requires b"]
