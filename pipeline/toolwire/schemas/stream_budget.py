"""The work that all the calls of one stream may take together."""

from toolwire.schemas.limits import Budget
from toolwire.schemas.toolbox import CompiledTool, Toolbox

_LEAST_STEPS = 3_000_000
# A compiled tool is held until the stream's last verdict, so this bounds memory as well as time.
_COMPILING_WEIGHT = 4


class StreamBudget(Budget):
    """Half as much again as one call may take, so that a costly call leaves some for the rest."""

    __slots__ = ("_call_steps", "_checked", "_tools")

    def __init__(self, call_steps: int) -> None:
        self.steps = self.left = max(call_steps * 3 // 2, _LEAST_STEPS)
        self._call_steps, self._checked = call_steps, 0
        self._tools: dict[object, CompiledTool | None] = {}

    @property
    def for_call(self) -> int:
        """What the next call's checks may take."""
        return min(self._call_steps, self.left, 3 * self._call_steps - self._checked)

    def count_checks(self, steps: int) -> None:
        self._checked += steps
        self.charge(steps)

    def find(self, tools: Toolbox, name: str, namespace: str | None = None) -> CompiledTool | None:
        """`tools.find`, which may raise `OverBudgetError`.

        A tool is charged once, cached or not, so that no verdict depends on another stream.
        """
        if (key := tools.key_of(name, namespace)) not in self._tools:
            self.spend(0)
            tool = tools.find(name, namespace)
            self.spend(_COMPILING_WEIGHT * tool.steps if tool else 0)
            self._tools[key] = tool
        return self._tools[key]

    @property
    def spare_steps(self) -> int:
        return self.left - self.steps // 3

    def spare(self, steps: int) -> bool:
        """Spend on advice or a shortcut, unless a verdict may need the steps."""
        if steps > self.spare_steps:
            return False
        self.charge(steps)
        return True
