"""Checks on real request bodies, in $TOOLWIRE_TEST_REQUESTS/DIALECT/NAME.json under `body`."""

import json
import os
from pathlib import Path

import pytest

from tests.support import request_checks as checks
from tests.support.request_rules import TARGETS
from toolwire_workers.cli import main

FILES = sorted(Path(os.environ["TOOLWIRE_TEST_REQUESTS"]).glob("*/*.json"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}/{p.stem}")


def load(path):
    return path.parent.name, json.loads(path.read_bytes())["body"]


def test_the_folder_holds_bodies():
    assert FILES


@each_file
@pytest.mark.parametrize(("target", "count"), checks.ROUTES)
def test_every_target_takes_it(path, target, count):
    checks.check_route(*load(path), target, count)


@each_file
def test_its_own_provider_gets_it_back(path):
    checks.check_round_trip(*load(path))


@each_file
def test_it_can_be_saved(path):
    checks.check_saved(*load(path))


@each_file
@pytest.mark.parametrize("target", TARGETS)
def test_later_turns_leave_earlier_ones_alone(path, target):
    checks.check_append_only(load(path)[1], target)


@each_file
def test_the_command_reads_the_file_as_it_is(path, capsysbinary):
    dialect, body = load(path)
    assert main(["project", str(path), "--target", dialect, "--model", "model", "--lossless"]) == 0
    assert json.loads(capsysbinary.readouterr().out) == checks.run(body, dialect)[0]
