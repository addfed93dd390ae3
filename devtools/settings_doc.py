"""Rewrite the tables of docs/settings.md from the commands' own options.

Run `python -m devtools.settings_doc` after changing a setting.
"""

from collections import defaultdict
from pathlib import Path

from toolwire_workers.cli.commands import COMMANDS, load_command
from toolwire_workers.cli.options import Option, expected, options_of

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
MARKER = "<!-- All below is written by `python -m devtools.settings_doc`. -->\n"


def render() -> str:
    """The page's own introduction, then a table for each set of commands that share settings."""
    commands_by_row: dict[str, list[str]] = defaultdict(list)
    for command in COMMANDS:
        for option in options_of(load_command(command).Options):
            if not option.positional:
                commands_by_row[_row(option)].append(command)
    tables: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for row, commands in commands_by_row.items():
        tables[tuple(commands)].append(row)
    text = PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER
    for sharing in sorted(tables, key=lambda sharing: -len(sharing)):
        text += f"\n## {', '.join(f'`{command}`' for command in sharing)}\n\n"
        text += "| Setting | Meaning | Value | Default |\n|---|---|---|---|\n"
        text += "".join(tables[sharing])
    return text


def _row(option: Option) -> str:
    default = f"`{option.default_text}`" if option.default_text else ""
    value = expected(option)
    if "matches" in value:
        value = "a list of texts" if option.repeatable else "text"
    cells = (_name(option), option.description, value, "required" if option.required else default)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def _name(option: Option) -> str:
    if option.flag_only:
        return f"`{option.flag}` (flag only)"
    if option.secret:
        return f"`{option.name}` (no flag)"
    has_usual_flag = option.flag == f"--{option.name.replace('_', '-')}"
    return f"`{option.name}`" if has_usual_flag else f"`{option.name}` (flag `{option.flag}`)"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
