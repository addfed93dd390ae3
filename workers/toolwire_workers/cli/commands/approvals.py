"""List the calls that executors hold for a person, and approve or deny one.

Each call is shown with its exact arguments. A decision is final, and is recorded with who made it.

examples:
  toolwire approvals list
  toolwire approvals approve 039cc1d88e37e182c655f8ee647ee40c --store postgresql://db/toolwire
  toolwire approvals list --decided
"""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from toolwire_codecs.json.raw import NULL
from toolwire_workers.errors import RunError, UsageError
from toolwire_workers.executor.options import DEFAULT_STORE, StoreUrl
from toolwire_workers.terminal import print_json, printable

if TYPE_CHECKING:
    from toolwire_workers.executor.store import HeldCall


class Options(Struct, kw_only=True):
    action: Annotated[
        Literal["list", "approve", "deny"],
        Meta(description="what to do", extra={"positional": True, "metavar": "ACTION"}),
    ]
    id: Annotated[
        str | None, Meta(description="the call's id", extra={"positional": True, "metavar": "ID"})
    ] = None
    store: StoreUrl = DEFAULT_STORE
    approver: Annotated[
        str | None,
        Meta(description="who decides; your login name if not set", extra={"metavar": "NAME"}),
    ] = None
    decided: Annotated[
        bool, Meta(description="list the decisions that were made", extra={"flag_only": True})
    ] = False


class _Call(Struct):
    name: str
    arguments: Raw = NULL


class _Envelope(Struct):
    stream: str
    validated: bool
    call: _Call
    meta: Raw = NULL


def run(options: Options) -> int:
    from toolwire_workers.executor.store import Store, row_id

    if (options.id is None) != (options.action == "list"):
        raise UsageError("use list, approve ID or deny ID (see toolwire approvals --help)")
    with closing(Store(options.store, create=False)) as store:
        if options.id is None:
            for each in store.held_calls(decided=options.decided):
                _show(each)
            return 0
        call_id, by = row_id(printable(options.id)), printable(options.approver or _login_name())
        decided = store.decide(call_id, approve=options.action == "approve", by=by)
        held = store.held_call(call_id)
    if held is None:
        raise RunError(f"no call {options.id} is held (see toolwire approvals list)")
    if not decided:
        fate = (
            f"was already {held.decision} by {held.decided_by}" if held.decision else "has expired"
        )
        raise RunError(f"call {options.id} {fate}")
    _show(held)
    return 0


def _login_name() -> str:
    from getpass import getuser

    try:
        return getuser()
    except (KeyError, OSError):
        raise UsageError("this user has no name; say who decides with --approver") from None


def _show(held: "HeldCall") -> None:
    from datetime import UTC, datetime

    def time(seconds: float) -> str:
        return datetime.fromtimestamp(min(seconds, 2**37), UTC).isoformat(timespec="seconds")

    envelope = msgspec.json.decode(held.envelope, type=_Envelope)
    fields: dict[str, Any] = {
        "id": held.id,
        "stream": envelope.stream,
        "tool": envelope.call.name,
        "arguments": envelope.call.arguments,
        "validated": envelope.validated,
        "meta": envelope.meta,
    }
    if held.decided_at is None:
        fields["expires"] = time(held.deadline)
    else:
        fields |= {"decision": held.decision, "by": held.decided_by, "at": time(held.decided_at)}
    print_json(msgspec.json.encode(fields))
