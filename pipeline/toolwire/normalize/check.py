"""The verdict on one call whose arguments have been decoded."""

from msgspec import Struct

from toolwire.normalize.coercion import Coercer, StringDecoder, TooDeepError, rewrite
from toolwire.normalize.names import arguments_in_name
from toolwire.normalize.suspects import SuspectFinder, may_be_suspect
from toolwire.schemas import rejections
from toolwire.schemas.errors import OverBudgetError, show
from toolwire.schemas.graph import OBJECT, Node
from toolwire.schemas.limits import Budget, run
from toolwire.schemas.spellings import WRAPPERS
from toolwire.schemas.stream_budget import StreamBudget
from toolwire.schemas.toolbox import SCHEMALESS, CompiledTool, Toolbox
from toolwire.schemas.validator import Report, Validator, member_schemas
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


def check_call(
    name: str,
    decoded: Decoded,
    toolbox: Toolbox | None,
    settings: Settings,
    *,
    free_text: bool = False,
    object_only: bool = False,
    namespace: str | None = None,
    budget: StreamBudget | None = None,
) -> Checked:
    """Find the tool, normalize the arguments and validate them. It does not raise."""
    if settings.names and (fault := arguments_in_name(name, toolbox)):
        return Checked(decoded.compact, False, False, None, [], fault, False)
    budget = budget or StreamBudget(settings.max_normalize_steps)
    tool = SCHEMALESS
    if toolbox is not None:
        try:
            found = budget.find(toolbox, name, namespace)
        except OverBudgetError:
            fault = rejections.stream_budget_exceeded("compiling schemas")
            return Checked(decoded.compact, False, False, None, [], fault, False)
        if found is None:
            names = toolbox.names_in(namespace)
            budget.charge(len(toolbox.names) // 8 if namespace else 0)
            fault = rejections.unknown_tool(name, names, settings.discovery_tool, budget)
            return Checked(decoded.compact, False, False, None, [], fault, False)
        tool = found
    # Nearly every call is an object that is right as it stands.
    if type(decoded.value) is dict and not (settings.suspect and may_be_suspect(decoded, tool)):
        if tool is SCHEMALESS:
            return Checked(decoded.compact, False, False, None, [], None, False)
        root, fast = tool.root, tool.fast
        if root and fast and fast.verdict(decoded, settings.max_normalize_steps, budget.spare):
            schema, warnings = tool.fingerprint, [*tool.warnings]
            return Checked(
                decoded.compact, False, True, schema, warnings, None, root.has_properties
            )
    check = _FullCheck(name, tool, settings, object_only, budget)
    return check.finish(decoded, free_text or tool.free_text)


class _Fitted(Struct):
    """Arguments after coercion. `report` says why they are not accepted, if that is known yet."""

    decoded: Decoded
    accepted: bool
    changes: list[Diagnostic] = []
    report: Report | None = None


def _declares(root: Node, key: str, budget: Budget) -> bool:
    """Whether any part of the schema names the key, or has it as one of a map's."""
    parts, seen = [root], {root}
    for part in parts:  # grows as it is read
        inner = part.in_place()
        budget.spend(1 + len(inner))
        if key in part.properties or key in part.required:
            return True
        if any(node.kinds and node.is_demanding for node in member_schemas(part, key, budget)):
            return True
        parts += (node for node in dict.fromkeys(inner) if node not in seen)
        seen.update(inner)
    return False


class _FullCheck:
    """For a call that needs changes, an explanation or counted steps."""

    def __init__(
        self,
        name: str,
        tool: CompiledTool,
        settings: Settings,
        object_only: bool,
        stream_budget: StreamBudget,
    ) -> None:
        self._name = name
        self._tool = tool
        self._settings = settings
        self._object_only = object_only
        self._stream_budget = stream_budget
        self._budget = Budget(stream_budget.for_call)
        self._validator = Validator(self._budget)
        self._strings = StringDecoder(settings.max_depth, self._budget)
        self._phase = "validation"
        self._changes: list[Diagnostic] = []

    def finish(self, given: Decoded, free_text: bool) -> Checked:
        tool, root = self._tool, self._tool.root
        validated, suspect = root is not None, None
        try:
            outcome = self._judge(given, free_text)
            if not (free_text or isinstance(outcome, Fault)) and (
                suspect := self._suspect(outcome)
            ):
                outcome = rejections.suspect_arguments(self._name, suspect)
        except TooDeepError:
            outcome, validated = too_deep(self._settings.max_depth), False
        except OverBudgetError as error:
            outcome, validated = rejections.budget_exceeded(self._phase, str(error)), False
            if self._budget.steps < self._settings.max_normalize_steps:
                outcome = rejections.stream_budget_exceeded(self._phase)
        self._stream_budget.count_checks(min(self._budget.spent, self._budget.steps))
        fault = outcome if isinstance(outcome, Fault) else None
        changes = [] if fault else self._changes
        return Checked(
            arguments=given.compact if isinstance(outcome, Fault) else outcome.compact,
            changed=bool(changes),
            validated=validated,
            schema=tool.fingerprint if validated else None,
            diagnostics=[*tool.warnings, *changes, *filter(None, [suspect])],
            fault=fault,
            has_properties=root is not None and root.has_properties,
        )

    def _judge(self, decoded: Decoded, free_text: bool) -> Decoded | Fault:
        root = self._tool.root
        if self._tool.problem:
            return rejections.invalid_schema(self._name, self._tool.problem)
        if not free_text:
            decoded = self._read_whole(decoded)
        if self._object_only and not isinstance(decoded.value, dict):
            return rejections.not_an_object(decoded.value)
        if root is None:
            return decoded
        fitted = self._fit(root, decoded)
        if (
            not fitted.accepted
            and self._settings.wrappers
            and (inside := self._inside(root, decoded))
        ):
            unwrapped = self._fit(root, inside)
            if unwrapped.accepted:
                (key,) = decoded.value
                message = f"Took the arguments out of the undeclared key {show(key)}."
                self._changes.append(Diagnostic("removed_wrapper", "", message))
                fitted = unwrapped
        if fitted.accepted:
            self._changes += fitted.changes
            return fitted.decoded
        report = fitted.report or self._explain(root, fitted.decoded)
        discovery_tool = self._settings.discovery_tool
        return rejections.mismatch(self._name, report, discovery_tool, self._stream_budget)

    def _inside(self, root: Node, decoded: Decoded) -> Decoded | None:
        """The object under the arguments' only key, if that is a wrapper."""
        if not isinstance(decoded.value, dict) or len(decoded.value) != 1:
            return None
        ((key, member),) = decoded.value.items()
        if key not in WRAPPERS or _declares(root, key, self._budget):
            return None
        self._phase = "unwrapping"
        if isinstance(member, str):
            return self._strings.read(member, OBJECT)
        # No spelling of a wrapper's name has a colon.
        inner = decoded.compact.partition(b":")[2][:-1]
        return Decoded(member, inner) if isinstance(member, dict) else None

    def _suspect(self, decoded: Decoded) -> Diagnostic | None:
        if not (self._settings.suspect and may_be_suspect(decoded, self._tool)):
            return None
        self._phase = "search for suspect arguments"
        finder = SuspectFinder(self._strings, self._validator, self._budget)
        return finder.first(self._tool.root, decoded.value)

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
        verdict = (
            fast.verdict(decoded, self._budget.steps, self._stream_budget.spare) if fast else None
        )
        if verdict is None:
            return run(self._validator.check(root, decoded.value)) is None
        return verdict

    def _fit(self, root: Node, decoded: Decoded) -> _Fitted:
        settings = self._settings
        accepted = self._accepts(root, decoded)
        may_change = (settings.coerce or settings.null) and isinstance(decoded.value, dict | list)
        if accepted or not may_change:
            return _Fitted(decoded, accepted)
        self._phase = "coercion"
        coercer = Coercer(settings, self._strings, self._validator, self._budget)
        value = coercer.coerce(root, decoded.value)
        if value is decoded.value:
            return _Fitted(decoded, False)
        text, changes = rewrite(decoded, value, self._strings, settings.max_diagnostics)
        # The verdict is given on the very bytes that go out, and their depth is counted again.
        rewritten = decode(text, settings.max_depth)
        if isinstance(rewritten, Fault):
            raise TooDeepError
        # Those bytes no longer show which numbers were strings with a dot.
        if self._validator.dotted and (report := run(self._validator.check(root, value))):
            return _Fitted(rewritten, False, report=report)
        return _Fitted(rewritten, self._accepts(root, rewritten), changes)

    def _explain(self, root: Node, decoded: Decoded) -> Report | None:
        try:
            return run(self._validator.check(root, decoded.value))
        except OverBudgetError:
            return None  # the verdict stands: only its details cost too much
