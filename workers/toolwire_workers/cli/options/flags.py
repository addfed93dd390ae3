"""A command's flags and its `--help`."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from toolwire_workers.cli.options.fields import Option
from toolwire_workers.cli.options.suggestions import unknown
from toolwire_workers.cli.options.values import expected, from_text
from toolwire_workers.errors import UsageError

_SOURCES = """\
A flag such as --max-depth is also the variable TOOLWIRE_MAX_DEPTH and the key max_depth in
--config. Flags win over variables, and variables over the file."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def parse_flags(
    command: str, about: str, options: Sequence[Option], arguments: list[str]
) -> dict[str, Any]:
    """The checked value of each option that was given, and of `config`."""
    parser = _parser(command, about, options)
    # argparse's intermixed parsing forgets `--`, so what follows it is shielded from view.
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    shielded = arguments[:cut] + ["\0" + argument for argument in arguments[cut + 1 :]]
    namespace, rest = parser.parse_known_intermixed_args(shielded)
    if rest:
        parser.error(_unexpected(rest, options))
    values = {"config": namespace.config}
    for option in options:
        given = getattr(namespace, option.name, None)
        if isinstance(given, bool):
            values[option.name] = given
        elif isinstance(given, str):
            values[option.name] = from_text(option, given.lstrip("\0"), _label(option))
        elif given:
            values[option.name] = from_text(option, [g.lstrip("\0") for g in given], _label(option))
    return values


def _label(option: Option) -> str:
    return option.metavar if option.positional else option.flag


def _unexpected(rest: list[str], options: Sequence[Option]) -> str:
    flag = next((word.partition("=")[0] for word in rest if word.startswith("-")), None)
    if flag is None:
        return f"unexpected argument {rest[0].lstrip(chr(0))}"
    for option in options:
        if option.secret and option.flag == flag:
            return f"{flag} would show in process lists; set {option.variable} or use --config"
    known = [option.flag for option in options if not option.positional and not option.secret]
    known += [f"--no-{option.flag[2:]}" for option in options if option.is_switch]
    return unknown("flag", flag, [*known, "--config", "--help"])


def _parser(command: str, about: str, options: Sequence[Option]) -> _Parser:
    secrets = "".join(f"\n\n{o.variable} (no flag): {o.description}" for o in options if o.secret)
    parser = _Parser(
        prog=f"toolwire {command}",
        usage=" ".join(["%(prog)s", *filter(None, map(_usage, options)), "[OPTION...]"]),
        description=about.strip(),
        epilog=_SOURCES + secrets,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings")
    for option in options:
        if not option.secret:
            _add(parser, option)
    return parser


def _usage(option: Option) -> str:
    if option.positional:
        words = option.metavar + ("..." if option.repeatable else "")
        return words if option.required else f"[{words}]"
    return f"{option.flag} {option.metavar}" if option.required and not option.secret else ""


def _add(parser: _Parser, option: Option) -> None:
    notes = [
        expected(option) if option.choices else "",
        "repeatable" if option.repeatable and not option.positional else "",
        f"default: {option.default_text}" if option.default_text else "",
    ]
    note = "; ".join(filter(None, notes))
    text = (f"{option.description} ({note})" if note else option.description).replace("%", "%%")
    if option.positional:
        nargs = "*" if option.repeatable else "?"
        parser.add_argument(option.name, nargs=nargs, metavar=option.metavar, help=text)
    elif option.is_switch:
        switch = argparse.BooleanOptionalAction
        parser.add_argument(option.flag, dest=option.name, action=switch, help=text)
    else:
        action = "append" if option.repeatable else "store"
        parser.add_argument(
            option.flag, dest=option.name, action=action, metavar=option.metavar, help=text
        )
