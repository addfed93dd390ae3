import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolwire.normalize import repair_syntax
from toolwire_codecs.json.values import same_value

TEXT = st.text() | st.text("'\"\\,]}`\n\x00/x TrueNone<|>\xa0\U000e0001", max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("text", "compact"),
    [
        ('```{"a":1e5}```', '{"a":1e5}'),
        ('\n````JSON\r\n{"a":"```"}\r\n````\n', '{"a":"```"}'),
        ("```json\n{'a': [1.10, -0,],}\n``` <|call|>\n</s>", '{"a":[1.10,-0]}'),
        ('{"a":"<|call|>"}<|im_end|>', '{"a":"<|call|>"}'),
        ('{"a":"x, ]",\n}', '{"a":"x, ]"}'),
        ('{"a":"\\\\\n\x00"}', '{"a":"\\\\\\n\\u0000"}'),
        ('{"a": None, "b": "None"}', '{"a":null,"b":"None"}'),
        (r"""{'a': 'say "hi", it\'s \xa0'}""", r"""{"a":"say \"hi\", it's \u00a0"}"""),
    ],
)
def test_repairs(text, compact):
    decoded, diagnostics = repair_syntax(text, 128)
    assert decoded.compact.decode() == compact
    assert diagnostics


@pytest.mark.parametrize(
    "text",
    [
        *("", "```", "``````", "<|call|>", "[,]", "{,}", "[1,,]", '{"a":,}', '{"a":1},'),
        '```json\n{"a":1}',
        '```json\n{"a":1}\n```\n```json\n{"a":2}\n```',
        'Here it is: ```{"a":1}```',
        '```rm\n{"a":1}\n```',
        '{"a":1}<|call|>{"a":2}<|call|>',
        '{"a":1}<|tool_call_begin|>',
        '{"a":"one\\\ntwo"}',
        "{'a': 'it's'}",
        "{'a': 'x' 'y'}",
        "{'a': (1, 2)}",
        "{'a': nan}",
        "{'a': 1, 'a': 2}",
        "{1: True}",
        "{'a': Truest}",
        r"{'a': 'x\/y'}",  # JSON drops the backslash and Python keeps it
        r"{'a': '\101'}",
        r"{'a': '\UFFFFFFFF'}",
        r"{'a': '\ud800'}",
        r'{"a": "C:\x64",}',
    ],
)
def test_text_without_exactly_one_reading_is_left(text):
    assert repair_syntax(text, 128) is None


def test_depth_is_counted_after_the_repair():
    assert repair_syntax("[" * 128 + "'['" + "]" * 128, 128)[0].compact.count(b"[") == 129
    assert repair_syntax("[" * 129 + "True" + "]" * 129, 128).code == "depth_exceeded"


@given(VALUES)
def test_a_python_repr_reads_as_its_value(value):
    decoded, _ = repair_syntax(repr({"k": value}), 128)
    assert same_value(decoded.value, {"k": value})


@given(VALUES)
def test_wrapping_is_removed_whatever_the_strings_hold(value):
    text = json.dumps({"k": value})
    decoded, diagnostics = repair_syntax(f"```json\n{text[:-1]},}}\n```<|call|>", 128)
    assert same_value(decoded.value, {"k": value})
    assert len(diagnostics) == 3


@given(VALUES)
def test_cut_off_text_is_never_completed(value):
    for text in (repr({"k": value}), f"```json\n{json.dumps({'k': value})}\n```"):
        assert all(repair_syntax(text[:end], 128) is None for end in range(len(text)))
