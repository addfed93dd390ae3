"""Every example in docs/arguments.md, through the whole engine."""

import json
import re

import pytest

from tests.support import ROOT
from tests.support.checking import with_property
from tests.support.one_call import chat_call, envelope_for, new_engine, send

PAGE = (ROOT / "docs" / "arguments.md").read_text(encoding="utf-8")
GROUPS = ("syntax", "unwrap", "coerce", "null", "wrappers", "suspect")


def cells(line):
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]


def unquoted(cell):
    return re.sub(r"\A(`+) ?(.*?) ?\1\Z", r"\2", cell).replace("↵", "\n")


def examples():
    for group in GROUPS:
        section = PAGE.split(f"\n## {group.title()}")[1].split("\n## ")[0]
        for table in re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE):
            header, _, *rows = map(cells, table.splitlines())
            for *given, result, codes in rows:
                text, result = unquoted(given[-1]), unquoted(result)
                schema = json.loads(unquoted(given[0])) if len(given) > 1 and given[0] else None
                if header[0] == "Schema of `x`":
                    schema, text = with_property(schema), f'{{"x":{text}}}'
                    result = result if result.startswith("*") else f'{{"x":{result}}}'
                yield group, schema, text, result, re.findall(r"\w+", codes)


EXAMPLES = list(examples())
CHANGES = [example for example in EXAMPLES if example[-1]]


def test_every_group_shows_a_change():
    assert {example[0] for example in CHANGES} == set(GROUPS)


@pytest.mark.parametrize(("group", "schema", "text", "result", "codes"), EXAMPLES)
def test_example(group, schema, text, result, codes):
    tools = schema and [{"name": "tool", "input_schema": schema}]
    line = send(new_engine(), chat_call(text), tools)
    envelope = json.loads(line)
    assert [found["code"] for found in envelope["diagnostics"]] == codes
    if result.startswith("*"):
        assert envelope["error"]["code"] == result.strip("*")
    else:
        assert f'"call":{{"id":"call_1","name":"tool","arguments":{result}}}' in line
        assert envelope["validated"] == (schema is not None)
        assert envelope.get("original") == (text if codes else None)


@pytest.mark.parametrize(("group", "schema", "text", "result", "codes"), CHANGES)
def test_only_its_own_switch_stops_a_change(group, schema, text, result, codes):
    assert envelope_for(schema, text, **{group: False})["diagnostics"] == []
    others_off = {other: False for other in GROUPS if other != group}
    assert envelope_for(schema, text, **others_off) == envelope_for(schema, text)


def test_the_rejection_shown():
    schema, arguments, message = re.findall(r"^```\w+\n(.*?)\n```$", PAGE, re.DOTALL | re.MULTILINE)
    envelope = envelope_for(json.loads(schema), arguments, discovery_tool="list_options")
    assert envelope["error"] == {"code": "unknown_value", "message": message, "path": "/speed"}
    assert message in envelope["retry"]["anthropic"]["content"]
