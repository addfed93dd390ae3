"""The fenced blocks of a Markdown page, and what can be checked of shell commands unrun."""

import re
import shlex
import subprocess
import textwrap
from dataclasses import dataclass
from itertools import dropwhile, groupby
from pathlib import Path

from toolwire_workers.cli.commands import COMMANDS, load_command
from toolwire_workers.cli.options import options_of

ROOT = Path(__file__).parents[2]

_FENCE = re.compile(r"(?ms)^( *)(```+|~~~+)(\S*)[^\n]*\n(.*?)^\1\2 *$")
_ASSIGNMENT = re.compile(r"\w+=")
_SETTING = re.compile(r"TOOLWIRE_(?!TEST_)\w+=")
_OPERATORS = set(";&|()\n")


@dataclass
class Snippet:
    place: str
    language: str
    text: str
    prints: str | None = None

    def __str__(self):
        return self.place

    @property
    def needs_broker(self):
        return self.language in ("python", "console") and "TOOLWIRE_BOOTSTRAP_SERVERS" in self.text


def snippets_in(page):
    text = page.read_text(encoding="utf-8")
    snippets, after = [], 0
    for fence in _FENCE.finditer(text):
        line = text.count("\n", 0, fence.start()) + 1
        snippet = Snippet(f"{page.name}:{line}", fence[3], textwrap.dedent(fence[4]))
        if snippets and text[after : fence.start()].strip() == "It prints:":
            snippets[-1].prints = snippet.text
        snippets.append(snippet)
        after = fence.end()
    return snippets


def shell_complaints(script):
    syntax = subprocess.run(["bash", "-n"], input=script, text=True, capture_output=True)
    if syntax.returncode:
        return [syntax.stderr]
    options = {name: list(options_of(load_command(name).Options)) for name in COMMANDS}
    variables = {option.variable for each in options.values() for option in each}
    variables.add("TOOLWIRE_CONFIG")
    complaints = []
    for words in _commands(script):
        assigned = (word.partition("=")[0] for word in words if _SETTING.match(word))
        complaints += [f"no variable {name}" for name in assigned if name not in variables]
        program, *arguments = [*dropwhile(_ASSIGNMENT.match, words)] or [""]
        if Path(program).name == "toolwire":
            complaints += _toolwire_complaints(arguments, options)
        elif program == "make":
            targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
            wanted = (word for word in arguments if re.fullmatch(r"\w[\w-]*", word))
            complaints += [f"no make target {word}" for word in wanted if word not in targets]
    return complaints


def _commands(script):
    script = re.sub(r"(?ms)<<-?\s*['\"]?(\w+)['\"]?(.*?)\n.*?^\s*\1$", r"\2", script)
    script = re.sub(r"(?m)(^|\s)#.*$", "", script).replace("\\\n", " ")
    lexer = shlex.shlex(script, posix=True, punctuation_chars="".join(_OPERATORS))
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    groups = groupby(lexer, lambda word: bool(word) and set(word) <= _OPERATORS)
    return [list(words) for is_operator, words in groups if not is_operator]


def _toolwire_complaints(arguments, options):
    if not arguments or arguments[0] in ("--help", "--version", "help"):
        return []
    name, *rest = arguments
    if name not in options:
        return [f"no command {name}"]
    flags = {"--help", "--config", *(option.flag for option in options[name] if not option.secret)}
    flags |= {f"--no-{option.flag[2:]}" for option in options[name] if option.is_switch}
    given = (word.partition("=")[0] for word in rest if word.startswith("--"))
    return [f"toolwire {name} has no flag {flag}" for flag in given if flag not in flags]
