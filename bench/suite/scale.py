"""Runs the simulation of large jobs, and turns its results into a section of the performance page."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .chart import curves, table
from .launcher import run
from .model import GIB, MIB

NAME = "simulation of scale"
NODE_GRIDS = [(4, 4, 6), (10, 10, 20)]  # of 50 ranks each
EDGES = [256, 512, 1024]  # each rank writes a cube of doubles

Point = dict[str, Any]

METHOD = """\
**These figures come from a simulation.** The real planner and index run over the tables of one real pool, which stands
for every node of 50 ranks, with its file offsets shifted. No payload moves, and nothing is timed. The aggregator is the
one with most to write, of eight on each node; *load* is its share against the mean. The reader is a rank that
looks up its own first 128 MiB. Memory is the peak of the heap, and traffic is what is read of tables and records.
Segmented writes are 1 MiB, strided ones 47,008 B, and a subarray is a cube of doubles for each rank."""


def simulate(build: Path) -> list[Point]:
    print(NAME, file=sys.stderr)
    program = ["env", "TMPDIR=/dev/shm", str(build / "bin/scale_simulation")]
    return [json.loads(run([*program, pattern, *map(str, (*grid, edge))]).output)
            for pattern in ("segmented", "strided", "subarray") for grid in NODE_GRIDS for edge in EDGES]


def row(point: Point) -> list[str]:
    aggregator, reader = point["aggregator"], point["reader"]
    sizes = [point["rank_bytes"] / GIB, point["extents"] / 1e6, aggregator["bytes"] / GIB, aggregator["imbalance"],
             aggregator["nodes_contacted"], aggregator["plan_traffic"] / MIB,
             *(rank[cost] / MIB for rank in (aggregator, reader) for cost in ("memory", "traffic"))]
    return [point["pattern"], f"{point['ranks']:,}",
            *(f"{size:,.0f}" if size >= 100 else f"{size:.3g}" for size in sizes)]


def section(points: list[Point], add_chart: Callable[[str, str, str], str]) -> list[str]:
    """`add_chart` takes a name, a title and the SVG, and returns a link."""
    links = []
    for cost in "memory", "traffic":
        series: dict[str, list[tuple[float, float]]] = {}
        for point in points:
            label = f"{point['pattern']}, {point['ranks']:,} ranks"
            series.setdefault(label, []).append((point["extents"], point["aggregator"][cost] / MIB))
        title = f"Simulation: an aggregator's index {cost} in MiB, by the file's extents"
        links.append(add_chart(f"scale-{cost}", title, curves(title, series)))
    header = ["pattern", "ranks", "GiB a rank", "million extents", "aggregator: GiB drained", "load", "nodes contacted",
              "plan, MiB", "memory, MiB", "traffic, MiB", "reader: memory, MiB", "traffic, MiB"]
    return ["## Scale", METHOD, *links, table(header, map(row, points))]
