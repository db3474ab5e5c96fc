"""The cases and their targets. A case runs the contenders that its cells name."""

import re
from dataclasses import dataclass, replace

from .model import KIB, MIB, STOCK, Case, Cell, Contender, Program, Rule, Site

SEGMENTED_64M = Case("64 MiB segmented", "segmented", 64 * MIB)
SEGMENTED_1M = Case("1 MiB segmented", "segmented", MIB)
STRIDED_ODD = Case("1,000,003 B strided", "strided", 1000003)
STRIDED_47008 = Case("47,008 B strided")
STRIDED_32K = Case("32 KiB strided", "strided", 32 * KIB)
STRIDED_4K = Case("4 KiB strided", "strided", 4 * KIB)
RANDOM_4K = Case("4 KiB random", "random", 4 * KIB)
RANDOM_ODD = Case("4,099 B random", "random", 4099)
SEGMENTED_256 = Case("256 B segmented", "segmented", 256, size=64 * MIB)
STRIDED_256 = Case("256 B strided", "strided", 256, size=64 * MIB)
STRIDED_250 = Case("250 B strided", "strided", 250, size=64 * MIB)
STRIDED_64 = Case("64 B strided", "strided", 64, size=32 * MIB)
SUBARRAY = Case("collective subarray, 512 B rows", "subarray", 512)

SMALL_FILES = Case("many 16 KiB files", "small-files", 16 * KIB, size=4 * MIB)
FIRST_CHECKPOINT = Case("a job's only checkpoint, 47,008 B strided", options="--no-read", size=64 * MIB, fit=False,
                        warm_ups=0, repetitions=1, launches=3)
DRAINED_LATER = replace(FIRST_CHECKPOINT, title="written and synced, 47,008 B strided", options="--no-read --sync")
LOOP = Case("3 steps of 0.5 s compute and a checkpoint", options="--no-read --steps 3 --compute 0.5", site=Site.GLUSTER,
            size=16 * MIB, fit=False, warm_ups=0, repetitions=1)
REMOTE_READS = replace(SEGMENTED_256, site=Site.NODES, size=16 * MIB)
IDLE = Case("no I/O", program=Program.IDLE, repetitions=21, launches=15)
IDLE_NODES = replace(IDLE, site=Site.NODES, repetitions=5, launches=9)

OTHERS = [
    SEGMENTED_64M,
    RANDOM_ODD,
    STRIDED_64,
    Case("1 MiB file per process", "file-per-process", MIB),
    Case("one 16 KiB file per rank", "small-files", 16 * KIB, size=16 * KIB, repetitions=15),
    SMALL_FILES,
    replace(SMALL_FILES, site=Site.GLUSTER),
    Case("HACC-IO pattern", "hacc", size=64 * MIB),
    Case("collective, 47,008 B strided", options="--interface collective", size=64 * MIB),
    Case("nonblocking, 47,008 B strided", options="--interface nonblocking", size=64 * MIB),
    Case("shared pointer, 47,008 B", options="--interface shared --neighbour 0", size=64 * MIB),
    replace(SUBARRAY, title="HDF5 subarray", options="--interface hdf5", size=64 * MIB),
    replace(SUBARRAY, title="PnetCDF subarray", options="--interface pnetcdf", size=64 * MIB),
    replace(SUBARRAY, title="h5py subarray", program=Program.H5PY, size=32 * MIB),
    Case("IOR, 47,008 B strided", program=Program.IOR, size=64 * MIB),
    Case("HACC-IO", program=Program.HACC, size=64 * MIB, launches=3),
    Case("8 ranks, 47,008 B strided", ranks=8, size=16 * MIB),
    replace(STRIDED_47008, site=Site.NODES, size=32 * MIB),
    replace(SUBARRAY, site=Site.NODES, size=32 * MIB),
    Case("collective, 47,008 B strided", options="--interface collective", site=Site.NODES, size=32 * MIB),
]
SIZES = [Case(f"{size:,} MiB a rank, 47,008 B strided", options="--no-read", size=size * MIB, fit=False,
              repetitions=repetitions) for size, repetitions in ((64, 5), (512, 2), (2048, 1))]
HACC_ON_GLUSTER = Case("HACC-IO pattern", "hacc", site=Site.GLUSTER, size=64 * MIB, fit=False)
ON_DISK = [replace(case, title=f"{case.title}, synced", options="--no-read --sync", fit=False, launches=3)
           for case in (SEGMENTED_1M, STRIDED_4K)]
RESTARTS = [replace(case, title=f"{case.title}, restart", site=site, options="--neighbour 0", size=64 * MIB, fit=False,
                    restart=True)
            for site in (Site.GLUSTER, Site.GLUSTER_2) for case in (SEGMENTED_1M, STRIDED_47008)]


def with_barriers(case: Case, writes: int, site: Site, size: int) -> Case:
    period = "write" if writes == 1 else f"{writes:,} writes"
    return replace(case, title=f"{case.title}, a barrier after every {period}", site=site, size=size,
                   options=f"--no-read --barrier-every {writes}")


BARRIERS = [
    *(with_barriers(STRIDED_256, writes, Site.DISK, 8 * MIB) for writes in (1, 30, 1000)),
    *(with_barriers(STRIDED_4K, writes, Site.NODES, 16 * MIB) for writes in (1, 100)),
    with_barriers(STRIDED_4K, 1, Site.GLUSTER, 16 * MIB),
]


def ready(metric: str, baseline: Contender, targets: dict[Case, float | None]) -> list[Cell]:
    return [Cell(case, metric, Contender.MANUAL, (baseline,), target) for case, target in targets.items()]


def against_stock(metric: str, targets: dict[Case, float]) -> list[Cell]:
    return [Cell(case, metric, Contender.DEFAULT, STOCK, target) for case, target in targets.items()]


LARGE = [SEGMENTED_64M, SEGMENTED_1M, STRIDED_ODD, STRIDED_47008, STRIDED_32K]
MAIN = [SEGMENTED_1M, STRIDED_47008, STRIDED_4K, STRIDED_256, SUBARRAY]
MAIN_ON_GLUSTER = [replace(case, site=Site.GLUSTER, size=64 * MIB) for case in MAIN]
ACROSS_NODES = {
    replace(case, site=site, ranks=site.nodes, size=256 * MIB // site.nodes, options="--no-read",
            await_whole=True): lead
    for site in (Site.GLUSTER_2, Site.GLUSTER_4)
    for case, lead in ((STRIDED_47008, 2), (STRIDED_4K, 10), (STRIDED_256, None))
}

SECTIONS: dict[str, list[Cell]] = {
    "Writing into a ready pool": [
        *ready("write", Contender.COPY, dict.fromkeys(LARGE, 0.9)),
        *ready("write", Contender.COPY, {STRIDED_4K: 0.6, RANDOM_4K: 0.5, RANDOM_ODD: 0.5, SEGMENTED_256: 0.45,
                                         STRIDED_256: 0.45, STRIDED_250: 0.45, STRIDED_64: None, SUBARRAY: 0.5}),
        *ready("write", Contender.PEER, dict.fromkeys(MAIN, 5)),
    ],
    "A pool on a disk": [Cell(case, "write", Contender.ON_DISK, (Contender.DIRECT,), 0.8) for case in ON_DISK],
    "Reading undrained data": [
        *ready("read", Contender.COPY, {**dict.fromkeys([*LARGE, STRIDED_4K], 0.8), RANDOM_4K: 0.7}),
        *ready("read", Contender.GET, {REMOTE_READS: 10}),
    ],
    "Default settings on the local disk":
        against_stock("write", dict(zip([*MAIN, *SIZES], [1, 2, 2, 8, 2, 2, 2, 2]))),
    "Default settings on GlusterFS":
        against_stock("write", dict(zip([*MAIN_ON_GLUSTER, HACC_ON_GLUSTER], [1, 2, 10, 30, 1.5, 1]))),
    "Writes between barriers": against_stock("write", dict.fromkeys(BARRIERS, 1)),
    "Other writes": [
        *against_stock("write", dict.fromkeys([*OTHERS, FIRST_CHECKPOINT], 0.9)),
        Cell(DRAINED_LATER, "write", Contender.DRAIN, STOCK, 0.9),
    ],
    "Reading drained files": against_stock("read", {
        **dict.fromkeys([*MAIN, *MAIN_ON_GLUSTER, *OTHERS], 0.95), SEGMENTED_256: 5, STRIDED_256: 3, RANDOM_4K: 1.5,
        RANDOM_ODD: 1.5}),
    "Restarting from the cache": [Cell(case, "read", Contender.CACHED, STOCK, 10) for case in RESTARTS],
    "Draining in the background": [
        Cell(LOOP, "write", subject, STOCK, 10) for subject in (Contender.BACKGROUND, Contender.READY_BACKGROUND)
    ],
    "Pieces that interleave between nodes": [
        *(Cell(case, metric, Contender.BACKGROUND, (Contender.DEFAULT,), target, Rule.AT_MOST)
          for metric, target in (("blocked_seconds", 0.2), ("until_whole_seconds", 1.5)) for case in ACROSS_NODES),
        *(Cell(case, "write", Contender.DEFAULT, STOCK, lead) for case, lead in ACROSS_NODES.items()),
    ],
    "Whole jobs": [
        *(Cell(case, "job_seconds", Contender.DEFAULT, (Contender.OMPIO,), 0.05, Rule.ADDS_AT_MOST)
          for case in (IDLE, IDLE_NODES)),
        *(Cell(case, f"{call}_microseconds", Contender.DEFAULT, (Contender.OMPIO,), 1.05, Rule.AT_MOST)
          for case in (IDLE, IDLE_NODES) for call in ("ping_pong", "barrier", "allreduce")),
        Cell(FIRST_CHECKPOINT, "job_seconds", Contender.DEFAULT, STOCK, None, Rule.AT_MOST),
        Cell(FIRST_CHECKPOINT, "job_seconds", Contender.MANUAL, STOCK, None, Rule.AT_MOST),
        *(Cell(LOOP, metric, Contender.BACKGROUND, STOCK, None, Rule.AT_MOST)
          for metric in ("loop_seconds", "job_seconds")),
    ],
}


def against_earlier_build(cell: Cell) -> Cell:
    """At most a tenth worse, be it a speed or a time."""
    if cell.rule is Rule.AT_LEAST:
        return replace(cell, baselines=(Contender.EARLIER,), target=0.9)
    return replace(cell, baselines=(Contender.EARLIER,), target=1.1, rule=Rule.AT_MOST)


# Release 0.1.0 left the file behind at a barrier, so there it did less work. Across nodes, only this build competes.
SECTIONS["Default settings against an earlier build"] = [
    against_earlier_build(cell) for cells in SECTIONS.values() for cell in cells
    if cell.subject is Contender.DEFAULT and cell.case not in [*BARRIERS, *ACROSS_NODES]
]

CHARTS = {"local-disk": MAIN, "glusterfs": MAIN_ON_GLUSTER}


@dataclass(frozen=True)
class Selection:
    """The cells that a run measures. By default, all of them."""

    cases: str = ""  # a regular expression for their names
    defaults_only: bool = False
    stock: bool = True

    def includes(self, cell: Cell) -> bool:
        return (re.search(self.cases, cell.case.name) is not None
                and (cell.subject is Contender.DEFAULT or not self.defaults_only)
                and (self.stock or cell.baselines[0] not in STOCK))


def contenders_by_case(selection: Selection = Selection()) -> dict[Case, list[Contender]]:
    named: dict[Case, set[Contender]] = {}
    for cells in SECTIONS.values():
        for cell in filter(selection.includes, cells):
            named.setdefault(cell.case, set()).update((cell.subject, *cell.baselines))
    return {case: [each for each in Contender if each in contenders] for case, contenders in named.items()}
