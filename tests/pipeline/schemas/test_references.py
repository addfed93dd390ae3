import pytest

from toolwire.schemas import ref_resolver

TARGET = {"$anchor": "here", "type": "string"}


@pytest.mark.parametrize("ref", ["#/$defs/a~1b%20c", "#here", "#/anyOf/0"])
def test_a_reference_is_followed(ref):
    root = {"$ref": ref, "$defs": {"a/b c": TARGET}, "anyOf": [TARGET]}
    assert ref_resolver(root)(root) is TARGET


@pytest.mark.parametrize(
    "root", [{}, {"$ref": 1}, {"$ref": "#/no"}, {"$ref": "other"}, {"$ref": "#", "$id": "//["}]
)
def test_a_reference_that_leads_nowhere_gives_none(root):
    assert ref_resolver(root)(root) is None
