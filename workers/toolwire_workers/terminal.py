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


def escape_unencodable_output() -> None:
    """Have standard output spell out what its encoding lacks, and not fail on it."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
