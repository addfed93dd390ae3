"""Where a `$ref` leads. Only the schema itself is searched: nothing is ever fetched."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urljoin

from toolwire.schemas.errors import OverBudgetError, SchemaError, show
from toolwire.schemas.keywords import subschemas
from toolwire.schemas.limits import BYTES_PER_STEP, Budget
from toolwire_codecs.json.pointer import split_pointer, value_at

REF_KEYWORDS = ("$ref", "$dynamicRef", "$recursiveRef")

_ROOT = "file:///tool/schema"  # only a name, under a scheme that `urljoin` knows
_LOOKUP_STEPS = 500_000


def ref_resolver(root: Any) -> Callable[[dict[str, Any]], Any]:
    """A function from a part of `root` to its `$ref`'s target, or to None. It does not raise."""
    try:
        references = References(root, Budget(_LOOKUP_STEPS))
    except (SchemaError, OverBudgetError):
        return lambda owner: None

    def target(owner: dict[str, Any]) -> Any:
        try:
            return references.resolve(owner, "$ref") if "$ref" in owner else None
        except (SchemaError, OverBudgetError):
            return None

    return target


class References:
    def __init__(self, root: Any, budget: Budget) -> None:
        self._budget = budget
        self._resources: dict[str, Any] = {_ROOT: root}
        self._anchors: dict[tuple[str, str], Any] = {}
        self._dynamic: dict[str, dict[str, Any]] = {}  # by anchor, then by resource
        self._bases: dict[int, str] = {}
        pending = [(root, _ROOT)] if isinstance(root, dict) else []
        while pending:
            schema, base = pending.pop()
            base = self._bases[id(schema)] = self._register(schema, base)
            pending += ((inner, base) for inner in subschemas(schema))
        self._root_base = self._bases.get(id(root), _ROOT)

    def resolve(self, owner: dict[str, Any], keyword: str) -> Any:
        ref = owner[keyword]
        if not isinstance(ref, str):
            raise SchemaError(f"{show(keyword)} must be a string, not {show(ref)}")
        base, fragment = self._locate(self._bases.get(id(owner), self._root_base), ref)
        if base not in self._resources:
            raise SchemaError(f"{show(ref)} is outside the schema, and references are not fetched")
        if fragment[:1] in ("", "/"):
            target = value_at(self._resources[base], split_pointer(fragment))
        else:
            target = self._anchors.get((base, fragment))
        if target is None:
            raise SchemaError(f"the reference {show(ref)} leads nowhere")
        candidates = self._dynamic.get(fragment, {})
        if keyword == "$ref" or base not in candidates or len(candidates) == 1:
            return target
        if self._root_base not in candidates:
            raise SchemaError(f"the dynamic reference {show(ref)} has more than one target")
        return candidates[self._root_base]

    def share_base(self, owner: dict[str, Any], made: Any) -> None:
        """Let schemas that were made from `owner` resolve references as it does."""
        for schema in made if isinstance(made, list) else ():
            self._bases.setdefault(id(schema), self._bases.get(id(owner), self._root_base))

    def _register(self, schema: dict[str, Any], base: str) -> str:
        if isinstance(schema.get("$id"), str):
            base, anchor = self._locate(base, schema["$id"])
            if anchor:
                self._anchors[base, anchor] = schema
            self._resources.setdefault(base, schema)
        for keyword in ("$anchor", "$dynamicAnchor"):
            if isinstance(schema.get(keyword), str):
                self._anchors[base, schema[keyword]] = schema
        dynamic = "" if schema.get("$recursiveAnchor") is True else schema.get("$dynamicAnchor")
        if isinstance(dynamic, str):
            self._dynamic.setdefault(dynamic, {})[base] = schema
        return base

    def _locate(self, base: str, ref: str) -> tuple[str, str]:
        self._budget.spend(1 + (len(base) + len(ref)) // BYTES_PER_STEP)
        address, _, fragment = ref.partition("#")
        try:
            return urljoin(base, address) if address else base, unquote(fragment)
        except ValueError:
            raise SchemaError(f"{show(ref)} is not a URI") from None
