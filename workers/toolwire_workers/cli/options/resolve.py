"""A command's options: from flags, then `TOOLWIRE_*` variables, then the config file."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from toolwire_workers.cli.commands import COMMANDS, load_command
from toolwire_workers.cli.options.fields import VARIABLE_PREFIX, Option, build, options_of
from toolwire_workers.cli.options.flags import parse_flags
from toolwire_workers.cli.options.suggestions import unknown
from toolwire_workers.cli.options.values import from_text, from_toml
from toolwire_workers.errors import UsageError

CONFIG_VERSION = 1
_CONFIG_VARIABLE = "TOOLWIRE_CONFIG"
_RESERVED_PREFIX = "TOOLWIRE_TEST_"
# Kubernetes gives these to every pod near a Service whose name starts with "toolwire".
_SERVICE_LINK = re.compile(
    r"\w*_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)=|\w*_PORT=\w+://"
)


def resolve_options(command: str, arguments: list[str], environ: Mapping[str, str]) -> Struct:
    module = load_command(command)
    options = list(options_of(module.Options))
    flags = parse_flags(command, module.__doc__ or "", options, arguments)
    config = flags.pop("config") or environ.get(_CONFIG_VARIABLE)
    values = {option.name: option.default for option in options if not option.required}
    values |= _from_config(config, options) if config else {}
    values |= _from_variables(environ, options) | flags
    if missing := [_ways_to_set(option) for option in options if option.name not in values]:
        raise UsageError(f"{command} needs {', '.join(missing)} (see toolwire {command} --help)")
    try:
        resolved: Struct = build(module.Options, values)
    except ValueError as error:  # a struct's own check of how its fields go together
        raise UsageError(str(error)) from None
    return resolved


def _ways_to_set(option: Option) -> str:
    if option.positional:
        return option.metavar
    return option.variable if option.secret else option.flag


def _from_variables(environ: Mapping[str, str], options: Sequence[Option]) -> dict[str, Any]:
    own = _by_variable(options)
    values = {}
    for name, text in sorted(environ.items()):
        if not name.startswith(VARIABLE_PREFIX) or name.startswith(_RESERVED_PREFIX):
            continue
        if not text or name == _CONFIG_VARIABLE or _SERVICE_LINK.match(f"{name}={text}"):
            continue
        if name in own:
            values[own[name].name] = from_text(own[name], text, name)
        elif name not in (known := _by_variable(_options_of_all_commands())):
            raise UsageError(unknown("variable", name, [*known, _CONFIG_VARIABLE]))
    return values


def _from_config(path: str, options: Sequence[Option]) -> dict[str, Any]:
    table = _read_toml(path)
    version = table.pop("version", CONFIG_VERSION)
    if type(version) is not int or version != CONFIG_VERSION:
        raise UsageError(f"{path}: version is {version!r}; this toolwire reads {CONFIG_VERSION}")
    own = _by_key(options)
    values = {}
    for key, value in table.items():
        if key in own:
            values[own[key].name] = from_toml(own[key], value, f"{path}: {key}")
        elif isinstance(value, dict):
            raise UsageError(f"{path}: unknown table [{key}]; settings stand at the top level")
        elif key not in (known := _by_key(_options_of_all_commands())):
            raise UsageError(f"{path}: {unknown('setting', key, known)}")
    return values


def _read_toml(path: str) -> dict[str, Any]:
    import tomllib

    from toolwire_workers.files.documents import read_document

    try:
        return tomllib.loads(read_document(path).decode())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None


def _by_key(options: Sequence[Option]) -> dict[str, Option]:
    return {key: option for option in options if not option.flag_only for key in option.keys}


def _by_variable(options: Sequence[Option]) -> dict[str, Option]:
    return {VARIABLE_PREFIX + key.upper(): option for key, option in _by_key(options).items()}


def _options_of_all_commands() -> list[Option]:
    """One file or environment may serve several commands."""
    structs = (load_command(name).Options for name in COMMANDS)
    return [option for struct in structs for option in options_of(struct)]
