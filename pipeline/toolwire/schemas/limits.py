"""Bounded work: a budget counted in steps, and recursion that does not use the stack."""

from collections.abc import Generator
from typing import Any, TypeAlias, TypeVar

from toolwire.schemas.errors import OverBudgetError
from toolwire_codecs.json.lexer import Lexer

T = TypeVar("T")

# A recursive function written as a generator: `result = yield f(x)` stands for `result = f(x)`.
Task: TypeAlias = Generator[Any, Any, T]

# C or Rust gets through about this many bytes in the time that Python takes for a step.
BYTES_PER_STEP = 64
MAX_SCHEMA_DEPTH = 280
# For reading one record. Its stream gets one step back for each byte that it is sent.
READING_STEPS = 2_000_000

_MANY_COMMAS = 500


class Budget:
    __slots__ = ("left", "steps")

    def __init__(self, steps: int) -> None:
        self.steps = self.left = steps

    @property
    def spent(self) -> int:
        return self.steps - self.left

    def charge(self, steps: int) -> None:
        """For work that must be finished. The next `spend` raises."""
        self.left -= steps

    def refill(self, steps: int) -> None:
        if (left := self.left + steps) > self.steps:
            left = self.steps
        self.left = left

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise OverBudgetError(f"it needs more than {self.steps:,} steps")


def decoding_steps(text: str, *, as_json: bool = False) -> int:
    """Nothing for a short text, since that is part of what any call costs.

    Only `as_json` can it be told which commas stand in strings, and so begin no value.
    """
    if len(text) < 1000:
        return 0
    steps, commas = len(text) // BYTES_PER_STEP, text.count(",")
    if as_json and commas > _MANY_COMMAS and commas > text.count('"'):
        text = "".join(Lexer().split(text)[::2])
        commas = text.count(",")
    return steps + 2 * commas + text.count("[")


def run(task: Task[T]) -> T:
    """Run a task to its end, however deep it recurses and however deep the caller is."""
    waiting: list[Task[Any]] = []
    result: Any = None
    while True:
        try:
            subtask = task.send(result)
        except StopIteration as done:
            if not waiting:
                return done.value  # type: ignore[no-any-return]
            task, result = waiting.pop(), done.value
        else:
            waiting.append(task)
            task, result = subtask, None
