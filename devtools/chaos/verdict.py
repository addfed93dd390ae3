"""Comparing a topic's envelopes with those that it should hold."""

import hashlib
import subprocess
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from devtools.traffic import TOOLS
from devtools.workers import TOOLWIRE, clean_environment


class _Head(msgspec.Struct):
    kind: str
    stream: str
    choice: int = 0
    index: int = 0


_decode_head = msgspec.json.Decoder(_Head).decode


class Ledger:
    """Each stream's envelopes in order: their place in it, and a digest of the `compared` bytes."""

    def __init__(self, compared: Callable[[bytes], bytes] = bytes) -> None:
        self._compared = compared
        self.streams: defaultdict[str, list[tuple[str, bytes]]] = defaultdict(list)
        self.calls = 0

    def add(self, envelope: bytes) -> None:
        head = _decode_head(envelope)
        place = f"{head.kind} {head.choice} {head.index}"
        self.streams[head.stream].append((place, hashlib.sha1(self._compared(envelope)).digest()))
        self.calls += head.kind == "call"

    def add_if_new(self, envelope: bytes) -> bool:
        """False if its stream has these very bytes already."""
        digest = hashlib.sha1(self._compared(envelope)).digest()
        if any(digest == known for _, known in self.streams[_decode_head(envelope).stream]):
            return False
        self.add(envelope)
        return True


@dataclass
class Verdict:
    """Counts of envelopes. `different` includes those that are invented or out of order."""

    expected: int = 0
    lost: int = 0
    duplicated: int = 0
    different: int = 0

    @property
    def exact(self) -> bool:
        return self.expected > 0 and not (self.lost or self.duplicated or self.different)

    @property
    def shows_every_harm(self) -> bool:
        return min(self.lost, self.duplicated, self.different) > 0


def replayed(log: Path, compared: Callable[[bytes], bytes] = bytes) -> Ledger:
    ledger = Ledger(compared)
    command = [*TOOLWIRE, "replay", str(log), "--tools", TOOLS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=clean_environment()) as replay:
        for line in replay.stdout or ():
            ledger.add(line.rstrip(b"\n"))
    if replay.returncode:
        raise RuntimeError(f"replay exited with status {replay.returncode}")
    return ledger


def compare(expected: Ledger, seen: Ledger) -> Verdict:
    verdict = Verdict()
    for stream in expected.streams.keys() | seen.streams.keys():
        wanted, got = expected.streams.get(stream, []), seen.streams.get(stream, [])
        verdict.expected += len(wanted)
        if wanted == got:
            continue
        counts = Counter(place for place, _ in got)
        verdict.lost += sum(place not in counts for place, _ in wanted)
        verdict.duplicated += counts.total() - len(counts)
        verdict.different += len(set(got) - set(wanted))
        verdict.different += sorted(wanted) == sorted(got)
    return verdict
