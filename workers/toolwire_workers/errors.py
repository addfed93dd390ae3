"""Failures that are explained in one line, with no traceback, and the wording that they share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UsageError(Exception):
    """The command was called wrongly, or a setting is bad. The exit status is 2."""


class RunError(Exception):
    """The run failed. The exit status is 1."""


class BrokerError(RunError):
    """A broker call failed or timed out, and its outcome is unknown. Starting over may work."""


class RecordRefusedError(BrokerError):
    """A topic will not take a batch of `size` bytes as it is. It may take other records."""

    def __init__(self, topic: str, size: int, cause: str, *, too_large: bool) -> None:
        super().__init__(f"topic {topic} refused {size:,} bytes of records: {cause}")
        self.topic, self.size, self.too_large = topic, size, too_large


class RefusedError(RunError):
    """The cluster will go on saying no: to our credentials, rights, topics or settings."""


@contextmanager
def needs_extra(what: str) -> Iterator[None]:
    """Around the import of a package that only `toolwire[execute]` brings."""
    try:
        yield
    except ImportError as error:
        raise RunError(
            f"{what} needs the package {error.name or 'that it imports'}: "
            "pip install 'toolwire[execute]'"
        ) from None


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is none of the `known` ones."""
    from difflib import get_close_matches

    by_stem = {_stem(candidate): candidate for candidate in known}
    nearest = get_close_matches(_stem(name), by_stem, n=1)
    advice = f"; did you mean {by_stem[nearest[0]]}?" if nearest else ""
    return f"unknown {kind} {name}{advice}"


def _stem(name: str) -> str:
    # A shared prefix would make every name look close to every other.
    return name.lower().removeprefix("toolwire_").lstrip("-").replace("-", "_")
