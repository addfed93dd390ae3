"""The verdict on one call whose arguments have been decoded."""

from msgspec import Struct

from toolwire.normalize.coercion import Coercer, StringDecoder, TooDeepError, rewrite
from toolwire.normalize.names import arguments_in_name
from toolwire.schemas import rejections
from toolwire.schemas.errors import OverBudgetError
from toolwire.schemas.graph import OBJECT, Node
from toolwire.schemas.limits import BYTES_PER_STEP, Budget, run
from toolwire.schemas.toolbox import SCHEMALESS, CompiledTool, Toolbox
from toolwire.schemas.validator import Report, Validator
from toolwire.settings import Settings
from toolwire_codecs.findings import Diagnostic, Fault
from toolwire_codecs.json.values import Decoded, decode, too_deep

_UNWRAPPED = Diagnostic(
    "unwrapped_string", "", "Read the arguments from the string that held them."
)
_EMPTIED = Diagnostic("null_arguments", "", "Read null as an empty object.")


class Checked(Struct):
    """`arguments` is compact JSON. A call with a `fault` has its arguments as they came."""

    arguments: bytes
    changed: bool
    validated: bool
    schema: str | None
    diagnostics: list[Diagnostic]
    fault: Fault | None
    has_properties: bool
    steps: int = 0  # about how much work it took


def check_call(
    name: str,
    decoded: Decoded,
    toolbox: Toolbox | None,
    settings: Settings,
    *,
    free_text: bool = False,
    object_only: bool = False,
    namespace: str | None = None,
) -> Checked:
    """Find the tool, normalize the arguments and validate them. It does not raise."""
    if settings.names and (fault := arguments_in_name(name, toolbox)):
        return Checked(decoded.compact, False, False, None, [], fault, False)
    tool = SCHEMALESS
    if toolbox is not None:
        found = toolbox.find(name, namespace)
        if found is None:
            names = toolbox.names_in(namespace)
            fault = rejections.unknown_tool(name, names, settings.discovery_tool)
            return Checked(decoded.compact, False, False, None, [], fault, False)
        tool = found
    # Nearly every call is an object that is right as it stands.
    if type(decoded.value) is dict:
        if tool is SCHEMALESS:
            return Checked(decoded.compact, False, False, None, [], None, False)
        root, fast = tool.root, tool.fast
        if root and fast and fast.verdict(decoded, settings.max_normalize_steps):
            schema, warnings = tool.fingerprint, [*tool.warnings]
            steps = len(decoded.compact) * fast.weight // BYTES_PER_STEP
            return Checked(
                decoded.compact, False, True, schema, warnings, None, root.has_properties, steps
            )
    check = _FullCheck(name, tool, settings, object_only)
    return check.finish(decoded, free_text or tool.free_text)


class _FullCheck:
    """For a call that needs changes, an explanation or counted steps."""

    def __init__(
        self, name: str, tool: CompiledTool, settings: Settings, object_only: bool
    ) -> None:
        self._name = name
        self._tool = tool
        self._settings = settings
        self._object_only = object_only
        self._budget = Budget(settings.max_normalize_steps)
        self._validator = Validator(self._budget)
        self._strings = StringDecoder(settings.max_depth, self._budget)
        self._phase = "validation"
        self._changes: list[Diagnostic] = []

    def finish(self, given: Decoded, free_text: bool) -> Checked:
        tool, root = self._tool, self._tool.root
        validated = root is not None
        try:
            outcome = self._judge(given, free_text)
        except TooDeepError:
            outcome, validated = too_deep(self._settings.max_depth), False
        except OverBudgetError as error:
            outcome, validated = rejections.budget_exceeded(self._phase, str(error)), False
        fault = outcome if isinstance(outcome, Fault) else None
        changes = [] if fault else self._changes
        return Checked(
            arguments=given.compact if isinstance(outcome, Fault) else outcome.compact,
            changed=bool(changes),
            validated=validated,
            schema=tool.fingerprint if validated else None,
            diagnostics=[*tool.warnings, *changes],
            fault=fault,
            has_properties=root is not None and root.has_properties,
            steps=self._budget.steps - self._budget.left,
        )

    def _judge(self, decoded: Decoded, free_text: bool) -> Decoded | Fault:
        root = self._tool.root
        if self._tool.problem:
            return rejections.invalid_schema(self._name, self._tool.problem)
        if not free_text:
            decoded = self._read_whole(decoded)
        if self._object_only and not isinstance(decoded.value, dict):
            return rejections.not_an_object(decoded.value)
        if root is None or self._accepts(root, decoded):
            return decoded
        if isinstance(decoded.value, dict | list):
            coerced = self._coerce(root, decoded)
            if coerced is not decoded and self._accepts(root, coerced):
                return coerced
            decoded = coerced
        report = self._explain(root, decoded)
        return rejections.mismatch(self._name, report, self._settings.discovery_tool)

    def _read_whole(self, decoded: Decoded) -> Decoded:
        """The rules for arguments that are, as a whole, a string or null."""
        root, value = self._tool.root, decoded.value
        if not isinstance(value, str | None):
            return decoded
        if root and not self._object_only and self._accepts(root, decoded):
            return decoded
        if isinstance(value, str) and self._settings.unwrap:
            self._phase = "unwrapping"
            if inner := self._strings.read(value, OBJECT):
                self._changes.append(_UNWRAPPED)
                return inner
        elif value is None and root and self._settings.null:
            empty = Decoded({}, b"{}")
            if self._accepts(root, empty):
                self._changes.append(_EMPTIED)
                return empty
        return decoded

    def _accepts(self, root: Node, decoded: Decoded) -> bool:
        self._phase = "validation"
        fast = self._tool.fast
        verdict = fast.verdict(decoded, self._budget.steps) if fast else None
        if verdict is None:
            return run(self._validator.check(root, decoded.value)) is None
        return verdict

    def _coerce(self, root: Node, decoded: Decoded) -> Decoded:
        settings = self._settings
        if not (settings.coerce or settings.null):
            return decoded
        self._phase = "coercion"
        coercer = Coercer(settings, self._strings, self._validator, self._budget)
        value = run(coercer.container(root, decoded.value))
        if value is decoded.value:
            return decoded
        text, changes = rewrite(decoded, value, self._strings, settings.max_diagnostics)
        self._changes += changes
        # The verdict is given on the very bytes that go out, and their depth is counted again.
        rewritten = decode(text, settings.max_depth)
        if isinstance(rewritten, Fault):
            raise TooDeepError
        return rewritten

    def _explain(self, root: Node, decoded: Decoded) -> Report | None:
        try:
            return run(self._validator.check(root, decoded.value))
        except OverBudgetError:
            return None  # the verdict stands: only its details cost too much
