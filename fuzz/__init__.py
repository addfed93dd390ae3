"""Coverage-guided fuzzing: `make fuzz`.

Each module of `targets` has a `check(data)` that raises when the product is wrong, and a folder of
seeds under `corpus`. The ordinary tests run the seeds too, so add each find to them.
"""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

TARGETS = ("decoder", "logs", "engine", "projection", "parity", "costs")
CORPUS = Path(__file__).parent / "corpus"


def load_check(target: str) -> Callable[[bytes], None]:
    check: Callable[[bytes], None] = import_module(f"fuzz.targets.{target}").check
    return check
