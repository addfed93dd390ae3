"""Generated schemas and values, with the `jsonschema` package as the independent judge."""

import copy
import json
import random
from collections import Counter

import pytest
from jsonschema import Draft7Validator, Draft202012Validator

from tests.support.checking import check, decoded, toolbox_of
from toolwire.schemas.limits import Budget, run
from toolwire.schemas.validator import Validator
from toolwire_codecs.json.values import same_value

KEYS = ["a", "b", "c", "a/~"]
SCALARS = [None, True, False, 0, 1, 2, -3, 1.5, 2.0, "", "a", "ab", "1", "true", "[1]", "007"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def any_value(rng, depth=2):
    roll = rng.random()
    if depth == 0 or roll < 0.5:
        return rng.choice(SCALARS)
    if roll < 0.7:
        return [any_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {key: any_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}


def wild_schema(rng, depth, descended=False):
    """Any keywords in any mix. A `$ref` to the root only appears below a member."""
    if rng.random() < 0.08:
        return rng.random() < 0.7

    def same():
        return wild_schema(rng, depth - 1, descended)

    def inner():
        return wild_schema(rng, depth - 1, True)

    makers = {
        "type": lambda: rng.sample(TYPES, rng.randint(1, 3)),
        "enum": lambda: [any_value(rng, rng.randrange(2)) for _ in range(3)],
        "const": lambda: any_value(rng, 1),
        "required": lambda: rng.sample(KEYS, 1),
        "pattern": lambda: rng.choice(["^a", "b$", "^(?!a)", r"\d"]),
        "multipleOf": lambda: rng.choice([2, 0.5]),
        "uniqueItems": lambda: True,
        "dependentRequired": lambda: {"a": ["b"]},
    }
    for name in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        makers[name] = lambda: rng.choice([0, 1, 1.5])
    for name in ("Length", "Items", "Properties", "Contains"):
        makers["min" + name] = makers["max" + name] = lambda: rng.randrange(3)
    if descended:
        makers["$ref"] = lambda: "#"
    applicators = {
        "properties": lambda: {key: inner() for key in rng.sample(KEYS, 2)},
        "patternProperties": lambda: {"^a": inner()},
        "dependentSchemas": lambda: {"b": same()},
        "prefixItems": lambda: [inner(), inner()],
        **dict.fromkeys(("allOf", "anyOf", "oneOf"), lambda: [same(), same()]),
        **dict.fromkeys(("not", "if", "then", "else"), same),
        **dict.fromkeys(("items", "contains", "additionalProperties", "propertyNames"), inner),
        **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), inner),
    }
    names = rng.sample(sorted(makers), rng.randrange(2)) + ["type"] * (rng.random() < 0.3)
    names += rng.sample(sorted(applicators), rng.randrange(5)) if depth else []
    return {name: (makers | applicators)[name]() for name in names}


def tool_schema(rng, depth):
    """A schema of the kind that tools have, and a value that it accepts, but for `oneOf`."""
    roll = rng.random() if depth < 3 else 1
    if depth == 0 or roll < 0.3:
        kind, value = rng.choice(
            [("integer", 7), ("number", 0.25), ("boolean", True), ("string", "20"), ("null", None)]
        )
        return ({"enum": [value]} if rng.random() < 0.2 else {"type": kind}), value
    parts = [tool_schema(rng, depth - 1) for _ in range(3)]
    if roll < 0.45:
        return {"type": "array", "items": parts[0][0]}, [parts[0][1]] * 2
    if roll < 0.65:
        return {rng.choice(["anyOf", "oneOf"]): [s for s, _ in parts]}, rng.choice(parts)[1]
    named = dict(zip(rng.sample(KEYS, 3), parts, strict=True))
    schema = {
        "type": "object",
        "properties": {key: part[0] for key, part in named.items()},
        "required": list(named)[: rng.randrange(3)],
    }
    return schema, {key: part[1] for key, part in named.items()}


def garble(rng, value):
    """Make the mistakes that models make."""
    if isinstance(value, dict):
        value = {key: garble(rng, member) for key, member in value.items()}
    elif isinstance(value, list):
        value = [garble(rng, member) for member in value]
    roll = rng.random()
    return json.dumps(value) if roll < 0.2 else any_value(rng, 0) if roll < 0.25 else value


def replay_changes(value, diagnostics):
    """Apply the diagnostics, and nothing else, to the value that was given."""
    holder = {"": copy.deepcopy(value)}
    for change in diagnostics:
        keys = [key.replace("~1", "/").replace("~0", "~") for key in change.path.split("/")]
        parent = holder
        for key in keys[:-1]:
            parent = parent[int(key) if isinstance(parent, list) else key]
        key = int(keys[-1]) if isinstance(parent, list) else keys[-1]
        if change.code == "dropped_null":
            assert parent.pop(key) is None
        elif change.code == "null_arguments":
            assert parent[key] is None
            parent[key] = {}
        else:
            parent[key] = json.loads(parent[key])
    return holder[""]


def hold_properties(schema, value, judge):
    text = json.dumps(value, separators=(",", ":"))
    checked = check(schema, text)
    if judge.is_valid(value):
        assert (checked.fault, checked.changed, checked.diagnostics) == (None, False, [])
        assert checked.arguments == text.encode()
        return "valid"
    if checked.fault:
        assert checked.fault.code in ("schema_violation", "unknown_value")
        assert "\n- " in checked.fault.message
        return "rejected"
    result = json.loads(checked.arguments)
    assert checked.validated and checked.changed
    assert judge.is_valid(result)
    assert same_value(replay_changes(value, checked.diagnostics), result)
    again = check(schema, checked.arguments.decode())
    assert (again.fault, again.changed, again.arguments) == (None, False, checked.arguments)
    return "changed"


@pytest.mark.parametrize("seed", range(2))
def test_schemas_of_tools(seed):
    rng, seen = random.Random(seed), Counter()
    for _ in range(100):
        schema, value = tool_schema(rng, 3)
        judge = Draft202012Validator(schema)
        seen.update(hold_properties(schema, garble(rng, value), judge) for _ in range(16))
    assert min(seen[kind] for kind in ("valid", "changed", "rejected")) > 50


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_keywords(seed):
    rng, seen = random.Random(seed), Counter()
    for _ in range(200):
        schema = wild_schema(rng, 3)
        judge = Draft202012Validator(schema)
        root = toolbox_of(schema).find("tool").root
        for _ in range(10):
            value = any_value(rng, 3)
            seen[hold_properties(schema, value, judge)] += 1
            report = run(Validator(Budget(10**6)).check(root, decoded(json.dumps(value)).value))
            assert (report is None) == judge.is_valid(value), (schema, value)
    assert min(seen["valid"], seen["rejected"]) > 300


def test_draft_7_ignores_what_it_does_not_know():
    rng, seen = random.Random(7), Counter()
    for _ in range(200):
        schema = {"$schema": DRAFT_7, "allOf": [wild_schema(rng, 3)]}
        judge = Draft7Validator(schema)
        seen.update(hold_properties(schema, any_value(rng, 3), judge) for _ in range(8))
    assert min(seen["valid"], seen["rejected"]) > 300
