"""Which streams give way at a limit: those of the tenant that holds most.

Without the setting `tenant`, all streams are one tenant's. Ties go by the order of the records, so
a partition's next owner chooses alike.
"""

import heapq
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection, Iterator

from toolwire.stream import Stream


class Tenants:
    """The open streams of each tenant, in the order in which they became its own."""

    def __init__(self) -> None:
        self._streams: dict[bytes, OrderedDict[str, Stream]] = {}
        self._tenant_of: dict[str, bytes] = {}
        self._ranks: list[tuple[int, int, bytes]] = []  # a heap, with stale entries

    def note(self, stream: Stream) -> None:
        """Call when a stream opens, and when its tenant may have changed."""
        tenant = stream.options.tenant
        if self._tenant_of.get(stream.name) != tenant:
            self.remove(stream)
            self._tenant_of[stream.name] = tenant
            self._streams.setdefault(tenant, OrderedDict())[stream.name] = stream
            self._rank_anew(tenant)

    def remove(self, stream: Stream) -> None:
        if (tenant := self._tenant_of.pop(stream.name, None)) is None:
            return
        del self._streams[tenant][stream.name]
        if self._streams[tenant]:
            self._rank_anew(tenant)
        else:
            del self._streams[tenant]

    def oldest_of_largest(self) -> Stream:
        while (tenant := self._ranks[0][2]) not in self._streams or (
            self._ranks[0] != self._rank(tenant)
        ):
            heapq.heappop(self._ranks)
        return self._oldest(tenant)

    def _oldest(self, tenant: bytes) -> Stream:
        return next(iter(self._streams[tenant].values()))

    def _rank(self, tenant: bytes) -> tuple[int, int, bytes]:
        return -len(self._streams[tenant]), self._oldest(tenant).first_offset, tenant

    def _rank_anew(self, tenant: bytes) -> None:
        if len(self._ranks) > 2 * len(self._streams) + 64:
            self._ranks = sorted(map(self._rank, self._streams))
        else:
            heapq.heappush(self._ranks, self._rank(tenant))


def held_bytes(streams: Collection[Stream]) -> int:
    """Tools that several streams share are held once."""
    tools = {id(stream.options.tools): stream.options.tools_size for stream in streams}
    return sum(stream.buffered_bytes for stream in streams) + sum(tools.values())


def largest_to_end(streams: Collection[Stream], excess: int) -> Iterator[Stream]:
    """Until `excess` bytes are freed: the largest stream of the tenant that holds most."""
    sharers = Counter(id(stream.options.tools) for stream in streams)

    def share(stream: Stream) -> int:
        return (
            stream.buffered_bytes + stream.options.tools_size // sharers[id(stream.options.tools)]
        )

    by_tenant: defaultdict[bytes, list[tuple[int, Stream]]] = defaultdict(list)
    for stream in streams:
        by_tenant[stream.options.tenant].append((share(stream), stream))
    for own in by_tenant.values():
        own.sort(key=lambda entry: (entry[0], -entry[1].first_offset))
    holdings = sorted((-sum(size for size, _ in own), name) for name, own in by_tenant.items())
    while excess > 0 and holdings:
        held, tenant = heapq.heappop(holdings)
        size, stream = by_tenant[tenant].pop()
        if by_tenant[tenant]:
            heapq.heappush(holdings, (held + size, tenant))
        sharers[tools := id(stream.options.tools)] -= 1
        excess -= stream.buffered_bytes + (0 if sharers[tools] else stream.options.tools_size)
        yield stream
