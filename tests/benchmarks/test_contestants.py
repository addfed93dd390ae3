"""Each workload is valid traffic, and the benchmarks' checks can fail. Nothing is timed."""

from dataclasses import replace

import pytest

from benchmarks import application, floor
from benchmarks.replay import calls_in, replay
from benchmarks.results import check
from benchmarks.workloads import SHAPES, write_workload


@pytest.mark.parametrize("name", SHAPES)
def test_replay_and_the_floor_find_every_call(name, tmp_path, capsys):
    shape = SHAPES[name].of(8)
    workload = write_workload(name, shape, tmp_path)
    assert len(workload.expected) == 8
    assert calls_in(replay(workload)) == workload.expected
    assert capsys.readouterr().err == ""
    log = write_workload("floor", replace(shape, events_per_record=1), tmp_path).log
    if shape.bare_sse:
        assert floor.bare_sse(log) == list(workload.expected.values())
    else:
        assert floor.wrapped(log) == workload.expected


@pytest.mark.parametrize("form", application.FORMS)
def test_parse_takes_every_form(form, monkeypatch):
    # The real one changes the collector's settings for the whole process.
    monkeypatch.setattr(application, "cpu_time", lambda work: (1.0, work()))
    assert application.parse("sse", 2, form) > 0  # it raises if a call is wrong


@pytest.mark.parametrize("found", [{}, {"a": {"n": 2}}, {"a": {"n": 1}, "b": {}}])
def test_a_missing_wrong_or_extra_call_fails(found):
    with pytest.raises(RuntimeError, match="someone gave"):
        check("someone", found, {"a": {"n": 1}})
