"""Tells, with vector clocks, which earlier accesses of a job a new one would race with."""

import math
from dataclasses import dataclass


@dataclass
class Access:
    rank: int
    target: object  # A file, or a name in the folder.
    write: bool
    start: float = 0
    end: float = math.inf
    posix: bool = False
    old_size: float = math.inf  # A write that extends the file also changes what is read between here and its start.
    step: int = None
    time: int = None  # On its rank's clock.
    synced: int = None  # When it is surely in the real file, on the same clock. None while it may be in a log.

    def conflicts_with(self, other):
        if self.target != other.target or not (self.write or other.write):
            return False
        if self.write and other.write:
            return self.start < other.end and other.start < self.end
        return min(self.start, self.old_size) < other.end and min(other.start, other.old_size) < self.end


class Races:
    def __init__(self, ranks):
        # _known[a][b] is the latest time on b's clock that is ordered before a's next step.
        self._known = [[0] * ranks for _ in range(ranks)]
        self._accesses = []

    def record(self, access, step, unsynced):
        access.step, access.time = step, self._tick(access.rank)
        access.synced = None if unsynced else access.time
        self._accesses.append(access)

    def record_syncs(self, unsynced_steps):
        for access in self._accesses:
            if access.synced is None and access.step not in unsynced_steps:
                access.synced = self._tick(access.rank)

    def record_order(self, sources, targets):
        """Everything that the sources have done is now ordered before the targets' next steps."""
        merged = [max(times) for times in zip(*(self._known[source] for source in sources))]
        for target in targets:
            self._known[target] = list(map(max, merged, self._known[target]))

    def first_race(self, access):
        """An earlier access that must still be ordered before this one. For POSIX, it must be synced first."""
        for earlier in self._accesses:
            if earlier.conflicts_with(access):
                time = earlier.synced if access.posix else earlier.time
                if time is None or self._known[access.rank][earlier.rank] < time:
                    return earlier
        return None

    def _tick(self, rank):
        self._known[rank][rank] += 1
        return self._known[rank][rank]
