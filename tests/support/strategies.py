"""Generated JSON values and calls, leaning towards what parsers get wrong."""

import json
from decimal import Decimal

from hypothesis import strategies as st

from tests.support.engine import dumps
from tests.support.streams import Call

RESERVED_KEYS = ["_raw", "$ref", "__proto__", "$serde_json::private::RawValue", "", "stream"]

texts = st.text(st.sampled_from('a0 "\\/{}[],:\n\x00\x7fé\u2028😀'), max_size=6)
numbers = st.integers(-(10**30), 10**30) | st.sampled_from(
    [Decimal(text) for text in ("0.10", "1E+400", "-0.0", "3.141592653589793238462643383279")]
)
keys = st.sampled_from(RESERVED_KEYS) | texts
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)
objects = st.dictionaries(keys, values, max_size=3)


def calls(prefix="call", max_size=3):
    """Calls whose texts are so alike that a lost or foreign piece often leaves valid JSON."""
    amounts = st.integers(0, 10**7).map(lambda amount: json.dumps({"n": amount}))
    arguments = amounts | st.sampled_from(["", "{}", '{"a":{"b":[1,1,1]},"s":"}{"}'])
    pairs = st.tuples(st.sampled_from(["pay", "refund"]), arguments | objects.map(dumps))
    return st.lists(pairs, min_size=1, max_size=max_size).map(
        lambda made: [Call(name, text, f"{prefix}_{n}") for n, (name, text) in enumerate(made)]
    )
