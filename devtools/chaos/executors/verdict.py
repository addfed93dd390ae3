"""What the ledger and the results topic say, with none of the executor's code."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Fault:
    kind: str
    executor: str
    running: Collection[str]


@dataclass(frozen=True)
class Verdict:
    calls: int
    outcomes: Mapping[str, int]
    published_again: int
    ran_twice: int
    without_outcome: int
    with_two_outcomes: int
    ok_but_never_ran: int
    unknown_without_fault: int

    @property
    def sound(self) -> bool:
        faults = (self.ran_twice, self.without_outcome, self.with_two_outcomes)
        wrong = (self.ok_but_never_ran, self.unknown_without_fault)
        return not any((*faults, *wrong)) and self.outcomes.keys() <= {"ok", "unknown"}


def judge(
    ids: Collection[str],
    ledgers: Mapping[str, Sequence[Mapping[str, Any]]],
    values: Sequence[bytes],
    faults: Sequence[Fault],
) -> Verdict:
    """Each executor has a ledger of its own.

    A call was in flight at a fault if the store showed it as running just then, and no other
    executor's ledger has it.
    """
    runs = Counter(line["id"] for ledger in ledgers.values() for line in ledger)
    results: dict[str, list[bytes]] = defaultdict(list)
    outcomes = {}
    for value in values:
        if (envelope := json.loads(value))["kind"] == "result":
            results[envelope["id"]].append(value)
            outcomes[envelope["id"]] = envelope["outcome"]
    ran_at = {line["id"]: name for name, ledger in ledgers.items() for line in ledger}
    in_flight = {
        each
        for fault in faults
        for each in fault.running
        if ran_at.get(each, fault.executor) == fault.executor
    }
    return Verdict(
        calls=len(ids),
        outcomes=dict(Counter(outcomes.values())),
        published_again=sum(len(each) - 1 for each in results.values()),
        ran_twice=sum(count > 1 for count in runs.values()),
        without_outcome=sum(each not in results for each in ids),
        with_two_outcomes=sum(len(set(each)) > 1 for each in results.values()),
        ok_but_never_ran=sum(o == "ok" and each not in runs for each, o in outcomes.items()),
        unknown_without_fault=sum(
            o == "unknown" and each not in in_flight for each, o in outcomes.items()
        ),
    )
