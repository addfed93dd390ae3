"""Child processes with a log, and waiting for them to get somewhere."""

import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def server(
    command: Sequence[str], log: Path, environment: Mapping[str, str] = {}
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs until the block ends. It inherits no variable, so no proxy and no credentials."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    except TimeoutError as error:
        error.add_note(f"{log.name} ends:\n{log.read_text(errors='replace')[-2000:]}")
        raise
    finally:
        process.kill()
        process.wait()


def wait_for(what: str, found: Callable[[], T | None], seconds: float = 90) -> T:
    deadline = time.monotonic() + seconds
    while not (result := found()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.25)
    return result


def http_get(url: str, seconds: float = 5) -> tuple[int, str]:
    """Status and body. The status is 0 when nothing answers."""
    try:
        with _HTTP.open(url, timeout=seconds) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""
