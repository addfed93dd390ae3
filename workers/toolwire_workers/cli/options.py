"""A command's options: from flags, then `TOOLWIRE_*` variables, then the config file.

Its `Options` struct declares each of them once, and the flags, variables, keys and help follow.
"""

import argparse
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NoReturn, TypeVar, get_args, get_origin

import msgspec
from msgspec import NODEFAULT, Meta, Struct, inspect

from toolwire_workers.cli.commands import COMMANDS, load_command
from toolwire_workers.errors import UsageError, unknown

VARIABLE_PREFIX = "TOOLWIRE_"
CONFIG_VERSION = 1
_CONFIG_VARIABLE = "TOOLWIRE_CONFIG"
_RESERVED_PREFIX = "TOOLWIRE_TEST_"
# Kubernetes gives these to every pod near a Service whose name starts with "toolwire".
_SERVICE_LINK = re.compile(
    r"\w*_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)=|\w*_PORT=\w+://"
)
_SWITCH = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(
    ("false", "0", "no", "off"), False
)
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
_SOURCES = """\
A flag such as --max-depth is also the variable TOOLWIRE_MAX_DEPTH and the key max_depth in
--config. Flags win over variables, and variables over the file."""

_S = TypeVar("_S", bound=Struct)


class Option(Struct, frozen=True, kw_only=True):
    """One setting. `item` is the type of one value: without `None`, and inside any tuple."""

    name: str
    annotation: Any
    item: inspect.Type
    repeatable: bool
    default: Any
    description: str
    flag: str
    metavar: str
    positional: bool
    alternative: str  # flags that may stand in the place of a positional
    secret: bool
    flag_only: bool

    @property
    def required(self) -> bool:
        return self.default is NODEFAULT

    @property
    def variable(self) -> str:
        return VARIABLE_PREFIX + self.name.upper()

    @property
    def keys(self) -> tuple[str, str]:
        """Its name, and its flag's spelling of it: `--target` fills `targets`."""
        return self.name, self.flag[2:].replace("-", "_")

    @property
    def is_switch(self) -> bool:
        return isinstance(self.item, inspect.BoolType)

    @property
    def choices(self) -> tuple[str, ...]:
        is_literal = isinstance(self.item, inspect.LiteralType)
        return tuple(map(str, getattr(self.item, "values", ()))) if is_literal else ()

    @property
    def default_text(self) -> str:
        """The default as one would type it; empty if there is none."""
        if self.required or self.default is None:
            return ""
        if isinstance(self.default, bool):
            return str(self.default).lower()
        if isinstance(self.default, tuple):
            return ", ".join(map(str, self.default))
        if isinstance(self.default, float):
            return str(self.default).removesuffix(".0")
        return str(self.default)


def resolve_options(command: str, arguments: list[str], environ: Mapping[str, str]) -> Struct:
    module = load_command(command)
    options = list(options_of(module.Options))
    flags = _parse_flags(command, module.__doc__ or "", options, arguments)
    config = flags.pop("config") or environ.get(_CONFIG_VARIABLE)
    values = {option.name: option.default for option in options if not option.required}
    values |= _from_config(config, options) if config else {}
    values |= _from_variables(environ, options) | flags
    if missing := [_ways_to_set(option) for option in options if option.name not in values]:
        raise UsageError(f"{command} needs {', '.join(missing)} (see toolwire {command} --help)")
    try:
        resolved: Struct = _build(module.Options, values)
    except ValueError as error:  # a struct's own check of how its fields go together
        raise UsageError(str(error)) from None
    return resolved


def options_of(struct: type[Struct], defaults: Any = NODEFAULT) -> Iterator[Option]:
    for field in msgspec.structs.fields(struct):
        default = field.default if field.default_factory is NODEFAULT else field.default_factory()
        if defaults is not NODEFAULT:
            default = getattr(defaults, field.name)
        if nested := _as_struct(field.type):
            yield from options_of(nested, default)
        else:
            yield _option(field.name, field.type, default)


def _build(struct: type[_S], values: Mapping[str, Any]) -> _S:
    """The struct, nested ones included, from a value for each of its options."""
    members = {}
    for field in msgspec.structs.fields(struct):
        nested = _as_struct(field.type)
        members[field.name] = _build(nested, values) if nested else values[field.name]
    return struct(**members)


def _as_struct(annotation: Any) -> type[Struct] | None:
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    is_struct = isinstance(annotation, type) and issubclass(annotation, Struct)
    return annotation if is_struct else None


def _option(name: str, annotation: Any, default: Any) -> Option:
    metas = [meta for meta in getattr(annotation, "__metadata__", ()) if isinstance(meta, Meta)]
    extra = {key: value for meta in metas for key, value in (meta.extra or {}).items()}
    item = _without_none(inspect.type_info(annotation))
    repeatable = False
    if isinstance(item, inspect.VarTupleType):
        item, repeatable = _without_none(item.item_type), True
    # The engine's settings know nothing of the command line, so their one odd flag is named here.
    flag = extra.get("flag", "--target" if name == "targets" else f"--{name.replace('_', '-')}")
    is_number = isinstance(item, inspect.IntType | inspect.FloatType)
    return Option(
        name=name,
        annotation=annotation,
        item=item,
        repeatable=repeatable,
        default=default,
        description=next((meta.description for meta in reversed(metas) if meta.description), ""),
        flag=flag,
        metavar=extra.get("metavar", "N" if is_number else flag.rpartition("-")[2].upper()),
        positional=extra.get("positional", False),
        alternative=extra.get("alternative", ""),
        secret=extra.get("secret", False),
        flag_only=extra.get("flag_only", False) or extra.get("positional", False),
    )


def _without_none(kind: inspect.Type) -> inspect.Type:
    if isinstance(kind, inspect.Metadata):
        return _without_none(kind.type)
    if isinstance(kind, inspect.UnionType):
        return _without_none(next(t for t in kind.types if not isinstance(t, inspect.NoneType)))
    return kind


def _from_text(option: Option, text: str | list[str], origin: str) -> Any:
    """The value of a flag or a variable. One text for a list is JSON, or has commas."""
    try:
        if not option.repeatable:
            value = _parse(option, str(text))
        elif isinstance(text, list):
            value = [_parse(option, item) for item in text]
        elif text.lstrip().startswith(('["', "[]", '[ "')):
            value = msgspec.json.decode(text)
        else:
            value = [_parse(option, item.strip()) for item in text.split(",") if item.strip()]
        return _convert(option, value)
    except (ValueError, KeyError, RecursionError):
        raise _bad(option, text, origin) from None


def _from_toml(option: Option, value: Any, origin: str) -> Any:
    try:
        return _convert(option, [value] if option.repeatable and isinstance(value, str) else value)
    except ValueError:
        raise _bad(option, value, origin) from None


def expected(option: Option) -> str:
    """What the option takes, in words."""
    item = option.item
    if option.choices:
        return ("any of " if option.repeatable else "one of ") + ", ".join(option.choices)
    if option.is_switch:
        return "true or false"
    if isinstance(item, inspect.IntType | inspect.FloatType):
        limits = ((words, getattr(item, key)) for key, words in _BOUNDS.items())
        bounds = " and ".join(f"{words} {limit}" for words, limit in limits if limit is not None)
        kind = "a whole number" if isinstance(item, inspect.IntType) else "a finite number"
        return f"{kind}, {bounds}" if bounds else kind
    if isinstance(item, inspect.StrType) and item.pattern:
        return f"text that matches {item.pattern}"
    if isinstance(item, inspect.StrType) and item.min_length:
        return "text that is not empty"
    return "a list of texts" if option.repeatable else "text"


def _parse(option: Option, text: str) -> Any:
    if option.is_switch:
        return _SWITCH[text.strip().lower()]
    if isinstance(option.item, inspect.IntType):
        return int(text)
    if isinstance(option.item, inspect.FloatType):
        return float(text)
    return text


def _convert(option: Option, value: Any) -> Any:
    result = msgspec.convert(value, option.annotation)
    items = result if isinstance(result, tuple) else (result,)
    if any(isinstance(item, float) and not math.isfinite(item) for item in items):
        raise ValueError("not finite")
    return result


def _bad(option: Option, value: Any, origin: str) -> UsageError:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    shown = "" if option.secret else f" {value!r:.200}"
    return UsageError(f"{origin}: bad value{shown}; expected {expected(option)}")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _parse_flags(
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
            values[option.name] = _from_text(option, given.lstrip("\0"), _label(option))
        elif given:
            values[option.name] = _from_text(
                option, [g.lstrip("\0") for g in given], _label(option)
            )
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
    forms = [" ".join(["%(prog)s", *filter(None, map(_usage, options)), "[OPTION...]"])]
    forms += [f"%(prog)s {o.alternative} [OPTION...]" for o in options if o.alternative]
    parser = _Parser(
        prog=f"toolwire {command}",
        usage="\n       ".join(forms),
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
        return words if option.required or option.alternative else f"[{words}]"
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
            values[own[name].name] = _from_text(own[name], text, name)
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
            values[own[key].name] = _from_toml(own[key], value, f"{path}: {key}")
        elif isinstance(value, dict):
            raise UsageError(f"{path}: unknown table [{key}]; settings stand at the top level")
        elif key not in (known := _by_key(_options_of_all_commands())):
            raise UsageError(f"{path}: {unknown('setting', key, known)}")
    return values


def _read_toml(path: str) -> dict[str, Any]:
    import tomllib

    from toolwire_workers.files.opening import read_document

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
