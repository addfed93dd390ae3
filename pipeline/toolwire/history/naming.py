"""Legal ids and names that never collide, each chosen without a look at later turns."""

import re
from collections.abc import Iterable
from itertools import count

import msgspec
from msgspec import Raw

from toolwire.history.context import Context
from toolwire_codecs.json.values import encode
from toolwire_codecs.requests.fields import NOTHING, members
from toolwire_codecs.requests.transcript import Call
from toolwire_codecs.targets import legal_id, legal_name

# Some gateways keep Gemini's thought signature in the id, after this mark, and need it back whole.
_SIGNATURE_MARK = "__thought__"
_JSON_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')
# A provider takes back more of its own ids than it can be trusted to take from others.
_OWN_IDS = {
    "openai-responses": re.compile(r".{1,64}"),
    "bedrock-converse": re.compile(r"[A-Za-z0-9_.:-]{1,64}"),
}


class CallIds:
    """Gives each call of a conversation, in order, its id in the request."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._taken: set[str] = set()
        self._calls = 0
        self.originals: dict[str, str] = {}

    def assign(self, call: Call, path: str) -> str:
        self._calls += 1
        context, target = self._context, self._context.target
        made_up = call.envelope is not None and call.id == f"call_{call.envelope[:24]}"
        if (made_up or not call.id) and call.origin == target == "gemini":
            return ""  # Gemini pairs these by name and order
        claude = "anthropic" in context.model  # stricter than Bedrock's other models
        own_rule = _OWN_IDS.get(target) if context.owns(call) and not claude else None
        bare, _, signature = call.id.partition(_SIGNATURE_MARK)
        cause = f"{target} does not take it"
        if signature and context.owns(call) and _takes_signed_ids(context):
            wire = call.id
        elif signature:
            wire = legal_id(bare or f"call_{self._calls}", target)
            cause = "the signature in it goes back only to Gemini, through its gateway"
        elif own_rule and own_rule.fullmatch(call.id):
            wire = call.id
        else:
            wire = legal_id(call.id or f"call_{self._calls}", target)
        suffix = count(self._calls)
        while wire in self._taken:
            wire = legal_id(f"{bare or 'call'}_{next(suffix)}", target)
            cause = "an earlier call has it"
        self._taken.add(wire)
        if call.id and wire != call.id:
            self.originals[wire] = call.id
            context.report("id_changed", path, f"the id {call.id!r} is sent as {wire!r}: {cause}")
        elif not call.id and call.origin != "gemini":
            context.report("id_changed", path, f"a call without an id is sent as {wire!r}")
        return wire


def _takes_signed_ids(context: Context) -> bool:
    return context.target != "mistral" and "gemini" in context.model.lower()


class ToolNames:
    """Gives each tool its name in the request. Defined tools choose first."""

    def __init__(self, context: Context, defined: Iterable[str]) -> None:
        self._context = context
        self._wire = {name: name for name in defined if legal_name(name, context.target) == name}
        self._taken = set(self._wire)
        self.originals: dict[str, str] = {}

    def assign(self, name: str, path: str) -> str:
        if name in self._wire:
            return self._wire[name]
        target = self._context.target
        wire = legal_name(name, target)
        if wire != name:
            attempt = count(2)
            while wire in self._taken:
                wire = legal_name(f"{name} {next(attempt)}", target)
            self.originals[wire] = name
            message = f"the name {name!r} is sent as {wire!r}: {target} does not take it"
            self._context.report("name_changed", path, message)
        self._wire[name] = wire
        self._taken.add(wire)
        return wire

    def renamed(self, fields: Raw, *keys: str) -> Raw:
        """A provider's own fields, with stand-ins for the names that those under `keys` hold."""
        if not self.originals or fields is NOTHING:
            return fields
        given = members(fields)
        for key in given.keys() & keys:
            given[key] = Raw(_JSON_STRING.sub(self._stand_in, bytes(given[key])))
        return Raw(encode(given))

    def _stand_in(self, string: re.Match[bytes]) -> bytes:
        name = msgspec.json.decode(string[0], type=str)
        return encode(self._wire[name]) if name in self._wire else string[0]
