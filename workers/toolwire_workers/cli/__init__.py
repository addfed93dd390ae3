"""The `toolwire` command: choose a subcommand, gather its options, and set the exit status."""

import os
import select
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from toolwire_workers.cli.commands import COMMANDS, load_command, summary_of
from toolwire_workers.errors import RunError, UsageError, unknown
from toolwire_workers.terminal import warn

_HELP = """\
usage: toolwire COMMAND [OPTION...]

LLM provider streams in; complete, validated, provider-ready tool calls out.

commands:
{commands}

examples:
  toolwire replay response.sse --tools tools.json
  toolwire worker --config toolwire.toml
  toolwire replay --help
  toolwire --version

Settings come from flags, then TOOLWIRE_* variables, then --config FILE (TOML).
Exit status: 0 done, 1 unreadable input or a failed run, 2 wrong usage."""


def main(argv: Sequence[str] | None = None) -> int:
    if sys.stdout is None:
        warn("toolwire: standard output is closed")
        return 1
    try:
        with _terminable():
            status = _dispatch(list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
    except UsageError as error:
        warn(f"toolwire: {error}")
        return 2
    except RunError as error:
        warn(f"toolwire: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        # A reader such as `head` has all that it wants. Any other broken pipe is a failure.
        harmless = isinstance(error, BrokenPipeError) and _reader_has_gone()
        if not harmless:
            warn(f"toolwire: {error}")
        _abandon_output()
        return 0 if harmless else 1
    return status


@contextmanager
def _terminable() -> Iterator[None]:
    """A container's first process gets SIGTERM only if it has a handler for it."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _terminate(number: int, _: object) -> None:
    """End as any other process does, where the kernel allows that."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)


def _dispatch(arguments: list[str]) -> int:
    match arguments:
        case []:
            print(_help(), file=sys.stderr)
            return 2
        case ["help", name, *_]:
            return _dispatch([name, "--help"])
        case ["-h" | "--help" | "help", *_]:
            print(_help())
        case ["--version", *_]:
            from importlib.metadata import version

            print(f"toolwire {version('toolwire')}")
        case [name, *rest]:
            return _run(name, rest)
    return 0


def _run(name: str, arguments: list[str]) -> int:
    from toolwire_workers.cli.options import resolve_options

    if name.startswith("-"):
        raise UsageError(f"the command comes before {name.partition('=')[0]}; see toolwire --help")
    if name not in COMMANDS:
        raise UsageError(f"{unknown('command', name, COMMANDS)} (see toolwire --help)")
    try:
        options = resolve_options(name, arguments, os.environ)
    except SystemExit:  # argparse has shown the help
        return 0
    status: int = load_command(name).run(options)
    return status


def _help() -> str:
    lines = (f"  {name:11}{summary_of(name)}" for name in COMMANDS)
    return _HELP.format(commands="\n".join(lines))


def _reader_has_gone() -> bool:
    if not hasattr(select, "poll"):
        return True
    watcher = select.poll()
    watcher.register(1, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in watcher.poll(0))


def _abandon_output() -> None:
    """Write what can be written, so that the interpreter's last flush has nothing to fail on."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
