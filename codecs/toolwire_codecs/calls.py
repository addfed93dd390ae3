"""A tool call while its stream is still running."""

from hashlib import blake2b
from sys import getsizeof

from msgspec import Raw

from toolwire_codecs.findings import Diagnostic, Fault
from toolwire_codecs.json.arguments import ArgumentDecoder
from toolwire_codecs.json.values import compact_member

_MAX_COPIES = 3
_OVERHEAD = 900


class Draft:
    """What has been read of one call, with any doubts. Its verdict waits for the stream's end."""

    __slots__ = (
        "arguments",
        "copy",
        "dropped",
        "earlier_copies",
        "fault",
        "hashed_id",
        "held_bytes",
        "id",
        "id_shift",
        "markup",
        "misnamed",
        "misses_fragment",
        "name",
        "namespace",
        "notes",
        "opaque",
        "parsed_whole",
        "phantoms",
        "void",
        "vouched",
    )

    def __init__(self, call_id: str, name: str, arguments: ArgumentDecoder) -> None:
        self.id = call_id
        self.name = name
        self.arguments = arguments
        self.namespace: str | None = None
        self.opaque: dict[str, Raw] = {}
        self.notes: dict[str, Diagnostic] = {}
        self.earlier_copies: tuple[str, ...] = ()  # of the arguments, since replaced
        self.copy = ""  # the arguments as they were given whole, beside any fragments
        self.held_bytes = 0  # arguments that the reader holds and has not fed yet
        self.markup = ""  # the call as the model wrote it, if that was in its text
        self.misnamed = ""  # a field that holds arguments, though not in this dialect
        self.misses_fragment = False  # such a field had text in place of a fragment
        self.parsed_whole = False  # an object in a whole response: someone else may have closed it
        self.vouched = False  # the provider says that this call is whole
        self.dropped = False  # it turned out to be no call for the client
        # Envelope ids never move, so they are hashed as the first release read the stream. It
        # reported this many more calls at this place, and may have given this one another call id.
        self.phantoms = 0
        self.id_shift = 0  # the phantoms of its choice up to here, summed when the choice closes
        self.hashed_id: str | None = None
        self.fault: Fault | None = None
        self.void: str | None = None  # why the provider withdrew it

    @property
    def buffered_bytes(self) -> int:
        texts = (self.id, self.name, self.namespace, self.void, self.copy, *self.earlier_copies)
        labels = sum(map(getsizeof, texts)) + sum(map(len, self.opaque.values()))
        return _OVERHEAD + self.held_bytes + self.arguments.buffered_bytes + labels

    def hash_text(self, salt: bytes) -> str:
        """A hash of the model's own text. Arguments read from markup depend on the schema."""
        if not self.markup:
            return self.arguments.hash_text(salt)
        return blake2b(
            salt + self.markup.encode(errors="surrogatepass"), digest_size=16
        ).hexdigest()

    def note(self, code: str, message: str) -> None:
        """Record a departure from the dialect, once."""
        if code not in self.notes:
            self.notes[code] = Diagnostic(code, "", message)

    def note_repeat(self) -> None:
        self.note("repeat_dropped", "The call came twice, and counts once.")

    def keep(self, key: str, value: Raw) -> None:
        """Hold opaque data that the provider wants back with the call."""
        if value and (text := compact_member(value, key)) != b"null":
            self.opaque[key] = Raw(text)

    def restate(self, text: str) -> None:
        """Take the provider's own copy of the whole arguments in place of the fragments."""
        old = self.arguments
        if not text or (known := old.text()) == text:
            return
        if isinstance(known, str) and known:
            self.note("arguments_restated", "The provider's whole copy replaced the fragments.")
            self.earlier_copies += (known,)
            if len(self.earlier_copies) > _MAX_COPIES:
                self.earlier_copies = ()
                self.doubt("the provider restated the arguments again and again")
        self.arguments = ArgumentDecoder(old.max_depth, old.max_bytes)
        self.arguments.free_text = old.free_text
        self.arguments.feed(text)

    def use_copy(self) -> None:
        """The copy stands in if no fragment came, and must agree with them if any did."""
        if self.arguments.blank:
            self.arguments.feed(self.copy)
        else:
            self.earlier_copies += (self.copy,)

    def doubt(self, cause: str) -> None:
        self.fault = self.fault or ambiguous(cause)

    def refuse_kind(self, kind: str) -> None:
        """The client would have to run this, but it is no function call."""
        self.fault = Fault(
            "unsupported_call",
            f"This is a call of the kind {kind[:100]!r}, which is not run here. "
            "Use one of the function tools.",
        )


def ambiguous(cause: str) -> Fault:
    return Fault(
        "ambiguous_fragments",
        f"The call can be read in two ways: {cause}. It was not run. Send it again.",
    )


def truncated(cause: str) -> Fault:
    return Fault(
        "truncated_arguments",
        f"The call was cut off: {cause}. It was not run. Send it again, whole.",
    )
