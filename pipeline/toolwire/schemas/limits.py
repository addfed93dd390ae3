"""Bounded work: a budget counted in steps, and recursion that does not use the stack."""

from collections.abc import Generator
from typing import Any, TypeAlias, TypeVar

from toolwire.schemas.errors import OverBudgetError

T = TypeVar("T")

# A recursive function written as a generator: `result = yield f(x)` stands for `result = f(x)`.
Task: TypeAlias = Generator[Any, Any, T]

# C or Rust gets through about this many bytes in the time that Python takes for a step.
BYTES_PER_STEP = 64
MAX_SCHEMA_DEPTH = 280


class Budget:
    __slots__ = ("left", "steps")

    def __init__(self, steps: int) -> None:
        self.steps = self.left = steps

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise OverBudgetError(f"it needs more than {self.steps:,} steps")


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
