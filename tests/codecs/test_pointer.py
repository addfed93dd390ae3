import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolwire_codecs.json.pointer import format_pointer, parse_pointer, split_pointer, value_at

DOCUMENT = {"a": ["x", "y"], "": 0, "a/b": 1, "m~n": 2, "~1": 3, "0": 4}


@pytest.mark.parametrize(
    ("pointer", "expected"),
    [
        *[("", DOCUMENT), ("/a/1", "y"), ("/", 0), ("/a~1b", 1), ("/m~0n", 2), ("/~01", 3)],
        *[("/0", 4), ("/a/2", None), ("/a/01", None), ("/a/-1", None), ("/a/0/0", None)],
    ],
)
def test_a_pointer_leads_to_its_value(pointer, expected):
    assert value_at(DOCUMENT, parse_pointer(pointer)) == expected


@pytest.mark.parametrize("pointer", ["a", "/m~n", "/~", "#/a"])
def test_a_malformed_pointer_is_refused(pointer):
    with pytest.raises(ValueError, match="starts with /"):
        parse_pointer(pointer)


def test_splitting_keeps_a_stray_tilde():
    assert split_pointer("/m~n") == ("m~n",)


@given(st.lists(st.text("~/01a\n")))
def test_steps_survive_being_written(steps):
    assert parse_pointer(format_pointer(steps)) == tuple(steps)
