"""Messages about names that nobody knows."""

from collections.abc import Iterable


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    by_stem = {_stem(candidate): candidate for candidate in known}
    nearest = get_close_matches(_stem(name), by_stem, n=1)
    advice = f"; did you mean {by_stem[nearest[0]]}?" if nearest else ""
    return f"unknown {kind} {name}{advice}"


def _stem(name: str) -> str:
    # A shared prefix would make every name look close to every other.
    return name.lower().removeprefix("toolwire_").lstrip("-").replace("-", "_")
