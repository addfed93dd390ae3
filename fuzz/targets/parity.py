"""The same bytes get the same verdicts and turns by every way in, as a log and as a body."""

import re

from fuzz.envelopes import TOOLS
from fuzz.ways_in import Ways, identities, turns, verdicts

_WAYS = Ways(TOOLS)
# A file's own times and partitions count in `replay`, and the topic's do once it is published.
_OWN_TIME = re.compile(rb'"ts"|"payload"|"toolwire_log"')


def check(data: bytes) -> None:
    check_log(_WAYS, data)
    check_body(_WAYS, data)


def check_log(ways: Ways, log: bytes) -> list[bytes]:
    given = ways.of_log(log)
    expected, published = given.pop("replay"), given.pop("publish")
    for way, envelopes in given.items():
        assert envelopes == expected, f"{way} differs from replay"
    if not _OWN_TIME.search(log):
        assert identities(published) == identities(expected), "publish differs from replay"
    return expected


def check_body(ways: Ways, body: bytes) -> list[tuple[object, ...]]:
    given = ways.of_body(body)
    expected = verdicts(given["parse"]), turns(given["parse"])
    for way, envelopes in given.items():
        assert (verdicts(envelopes), turns(envelopes)) == expected, f"{way} differs from parse"
    return list(expected[0])
