"""Text for people. Users' text must never steer their terminal."""

import io
import sys


def printable(text: str) -> str:
    """Spell out control characters, direction overrides and all else that is not seen."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def warn(text: str) -> None:
    """Write one line to standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def print_json(document: bytes) -> None:
    """One line when piped. A terminal gets it indented, with all that is not seen as an escape."""
    if sys.stdout.isatty():
        import json

        import msgspec

        text = msgspec.json.format(document, indent=2).decode()
        seen = (c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
        document = "".join(seen).replace("\x7f", "\\u007f").encode()
    sys.stdout.buffer.write(document + b"\n")


def escape_unencodable_output() -> None:
    """Have standard output spell out what its encoding lacks, and not fail on it."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
