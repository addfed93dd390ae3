"""The last release, installed once from git history into `.cache/`."""

import subprocess
import sys
from pathlib import Path

RELEASE = "fe06239"
ROOT = Path(__file__).resolve().parent.parent


class ReleaseError(Exception):
    """The release could not be installed. The message says why."""


def released_toolwire(commit: str = RELEASE) -> tuple[str, ...]:
    """The command that runs the `toolwire` of `commit`, with the versions that it pinned."""
    folder = ROOT / ".cache" / f"release-{commit}"
    venv = folder / "venv"
    if not (folder / "installed").exists():
        _install(commit, folder / "source", venv)
        (folder / "installed").touch()
    # Isolated, or PYTHONPATH could put this checkout's code in its place.
    python = (str(venv / "bin" / "python"), "-I")
    for package in ("toolwire", "toolwire_codecs", "toolwire_workers"):
        home = _run(*python, "-c", f"import {package}; print({package}.__file__)").decode().strip()
        if not Path(home).is_relative_to(venv):
            raise ReleaseError(f"the release takes {package} from {home}")
    return (*python, "-m", "toolwire_workers")


def _install(commit: str, source: Path, venv: Path) -> None:
    try:
        archive = _run("git", "-C", ROOT, "archive", commit)
    except ReleaseError as error:
        raise ReleaseError(
            f"this clone lacks the released commit {commit}; "
            f"fetch the whole history with `git fetch --unshallow` ({error})"
        ) from None
    source.mkdir(parents=True, exist_ok=True)
    _run("tar", "-x", "-C", source, stdin=archive)
    uv = (sys.executable, "-m", "uv")
    _run(*uv, "venv", "--clear", "--python", sys.executable, venv)
    _run(*uv, "pip", "install", "--python", venv, "-c", source / "constraints.txt", source)


def _run(*command: str | Path, stdin: bytes = b"") -> bytes:
    done = subprocess.run(command, input=stdin, capture_output=True)
    if done.returncode:
        raise ReleaseError(done.stderr.decode(errors="replace").strip()[-2000:])
    return done.stdout
