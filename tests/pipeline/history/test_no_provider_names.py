"""What is particular to a provider lives in its folder, and not in `history/` or `calls/`."""

import re
from pathlib import Path

import pytest

import toolwire
from toolwire_codecs import providers

FOLDERS = [path.parent.name for path in Path(providers.__file__).parent.glob("*/__init__.py")]
NAMES = {folder.split("_")[0] for folder in FOLDERS} | {"claude", "google", "vertex"}
PROVIDER = re.compile(rf"(?i:(?<![a-z])({'|'.join(NAMES)})(?![a-z]))|\b(Chat|Responses|Converse)\b")
PUBLIC_KEYWORDS = re.compile(r"\b(gemini_ids|vertex)\b")


@pytest.mark.parametrize("folder", ["history", "calls"])
def test_no_provider_is_named(folder):
    paths = sorted((Path(toolwire.__file__).parent / folder).rglob("*.py"))
    assert paths and {"openai", "mistral", "mcp"} <= NAMES
    lines = [(path.name, line) for path in paths for line in path.read_text().splitlines()]
    assert [each for each in lines if PROVIDER.search(PUBLIC_KEYWORDS.sub("", each[1]))] == []
