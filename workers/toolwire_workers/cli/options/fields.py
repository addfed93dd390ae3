"""The flat list of options that a struct declares, and the struct that their values make."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec
from msgspec import NODEFAULT, Meta, Struct, inspect

VARIABLE_PREFIX = "TOOLWIRE_"

_S = TypeVar("_S", bound=Struct)


class Option(Struct, frozen=True, kw_only=True):
    """One setting. `item` is the type of one value: without `None`, and inside any tuple."""

    name: str
    group: type[Struct]
    annotation: Any
    item: inspect.Type
    repeatable: bool
    default: Any
    description: str
    flag: str
    metavar: str
    positional: bool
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


def options_of(struct: type[Struct], defaults: Any = NODEFAULT) -> Iterator[Option]:
    for field in msgspec.structs.fields(struct):
        default = field.default if field.default_factory is NODEFAULT else field.default_factory()
        if defaults is not NODEFAULT:
            default = getattr(defaults, field.name)
        if nested := _as_struct(field.type):
            yield from options_of(nested, default)
        else:
            yield _option(struct, field.name, field.type, default)


def build(struct: type[_S], values: Mapping[str, Any]) -> _S:
    """The struct, nested ones included, from a value for each of its options."""
    members = {}
    for field in msgspec.structs.fields(struct):
        nested = _as_struct(field.type)
        members[field.name] = build(nested, values) if nested else values[field.name]
    return struct(**members)


def _as_struct(annotation: Any) -> type[Struct] | None:
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    is_struct = isinstance(annotation, type) and issubclass(annotation, Struct)
    return annotation if is_struct else None


def _option(group: type[Struct], name: str, annotation: Any, default: Any) -> Option:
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
        group=group,
        annotation=annotation,
        item=item,
        repeatable=repeatable,
        default=default,
        description=next((meta.description for meta in reversed(metas) if meta.description), ""),
        flag=flag,
        metavar=extra.get("metavar", "N" if is_number else flag.rpartition("-")[2].upper()),
        positional=extra.get("positional", False),
        secret=extra.get("secret", False),
        flag_only=extra.get("flag_only", False) or extra.get("positional", False),
    )


def _without_none(kind: inspect.Type) -> inspect.Type:
    if isinstance(kind, inspect.Metadata):
        return _without_none(kind.type)
    if isinstance(kind, inspect.UnionType):
        return _without_none(next(t for t in kind.types if not isinstance(t, inspect.NoneType)))
    return kind
