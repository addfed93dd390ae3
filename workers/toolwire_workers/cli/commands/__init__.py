"""One module per command, with a docstring for `--help`, an `Options` struct and `run`.

These modules are imported to show a command's help and to check settings, so each leaves its heavy
imports until `run`.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.abc import InspectLoader
from importlib.util import find_spec
from types import ModuleType

COMMANDS = (
    "replay",
    "worker",
    "execute",
    "tools",
    "approvals",
    "publish",
    "record",
    "project",
    "stats",
    "explain",
    "diff",
    "schema",
)


def load_command(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


def summary_of(name: str) -> str:
    """The first line of a command's docstring, read without the cost of importing it."""
    spec = find_spec(f"{__name__}.{name}")
    assert spec and isinstance(spec.loader, InspectLoader)
    return (spec.loader.get_source(spec.name) or "").removeprefix('"""').partition("\n")[0]


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Records come in batches and form no cycles; by default each batch is swept again and again.

    The settings are put back, since `main` may be called inside another program.
    """
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(20_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
