"""Draws the programs of the sweep. bench/mixed.cpp says what the fields mean."""

import random
from dataclasses import asdict, dataclass, replace

from .model import KIB, MIB

SHAPES = [(1, 1), (2, 1), (2, 1), (2, 1), (2, 2), (2, 2), (4, 1), (4, 2)]  # ranks and nodes
MOST_BYTES = 4 * MIB  # of a rank, at the smaller size


@dataclass(frozen=True)
class Mixed:
    seed: int
    ranks: int
    nodes: int
    interface: str
    pattern: str
    piece: int
    calls: int
    files: int
    revisit: str
    overwrites: float
    reads: float
    sync_every: int
    barrier_every: int
    resize_every: int
    size_every: int

    def times(self, factor: int) -> "Mixed":
        return replace(self, calls=self.calls * factor)

    def describe(self) -> str:
        return " ".join(f"{name}={value}" for name, value in asdict(self).items() if value)


def draw(seed: int) -> Mixed:
    dice = random.Random(seed)
    ranks, nodes = dice.choice(SHAPES)
    interface = dice.choice([*["independent"] * 5, "nonblocking", "collective", "view", "collective view", "shared"])
    piece = 8 * round(2 ** dice.uniform(0, 12) if dice.random() < 0.8 else 2 ** dice.uniform(12, 17))
    piece = max(piece, 64) if "view" in interface else piece
    waits = interface in ("collective", "collective view", "shared")
    calls = max(4, min(dice.choice([100, 300] if waits or "view" in interface else [100, 1000, 4000]),
                       MOST_BYTES // piece))
    overwrites, reads = dice.choice([(0, 0), (0, 0), (0.1, 0), (0.5, 0), (0.99, 0), (0, 0.1), (0, 0.5), (0.45, 0.45)])

    def period(chance: float, most_times: int) -> int:
        """Keeps the slow calls few enough for a run of milliseconds."""
        return max(calls // dice.choice([2, most_times]), 1) if dice.random() < chance else 0

    program = Mixed(seed, ranks, nodes, interface, dice.choice(["segmented", "strided", "backwards", "random"]), piece,
                    calls, dice.choice([1, 1, 1, 2, 12 if piece < 64 * KIB else 3]),
                    dice.choice(["first", "next", "random"]), overwrites, reads, sync_every=period(0.15, 3),
                    barrier_every=period(0.3, 200), resize_every=period(0.2, 100), size_every=period(0.2, 1000))
    return replace(program, overwrites=0, reads=0, resize_every=0) if interface == "shared" else program
