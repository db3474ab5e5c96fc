"""What the matrix is made of: cases, the contenders that run them, and the cells that compare contenders."""

import enum
import statistics
from dataclasses import dataclass

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

# A contender's samples of each metric in one case. "write" and "read" are in GiB/s; other names end in their unit.
Samples = dict[str, list[float]]
# By case name, then by contender name. A contender that failed has no samples.
Results = dict[str, dict[str, Samples]]


class Site(enum.Enum):
    DISK = "local disk"
    GLUSTER = "GlusterFS"
    NODES = "two nodes"
    GLUSTER_2 = "GlusterFS, two nodes"
    GLUSTER_4 = "GlusterFS, four nodes"

    @property
    def on_gluster(self) -> bool:
        return self in (Site.GLUSTER, Site.GLUSTER_2, Site.GLUSTER_4)

    @property
    def nodes(self) -> int:
        return {Site.NODES: 2, Site.GLUSTER_2: 2, Site.GLUSTER_4: 4}.get(self, 1)


class Program(enum.Enum):
    BENCH = enum.auto()
    IDLE = enum.auto()
    H5PY = enum.auto()
    IOR = enum.auto()
    HACC = enum.auto()


class Contender(enum.Enum):
    DEFAULT = "pmembb, defaults"
    EARLIER = "earlier build, defaults"
    MANUAL = "pmembb, ready pool, manual"
    BACKGROUND = "pmembb, background"
    READY_BACKGROUND = "pmembb, ready pool, background"
    DRAIN = "pmembb drain"
    CACHED = "pmembb, ready pool, cache"
    ON_DISK = "pmembb, pool on the disk, manual"
    OMPIO = "OMPIO"
    ROMIO = "ROMIO"
    COPY = "copy limit"
    DIRECT = "direct writes"
    GET = "one MPI_Get a read"
    PEER = "peer"


STOCK = (Contender.OMPIO, Contender.ROMIO)


@dataclass(frozen=True)
class Case:
    title: str
    pattern: str = "strided"
    transfer: int = 47008
    options: str = ""  # more of pmembb-bench's
    site: Site = Site.DISK
    program: Program = Program.BENCH
    ranks: int = 2
    size: int = 128 * MIB  # for each rank
    fit: bool = True  # whether a slow contender may move less
    await_whole: bool = False  # whether a background drain is timed to its end, beside the default mode at full size
    restart: bool = False  # whether a job of its own reads, with the node's page cache dropped
    warm_ups: int = 1
    repetitions: int = 3
    launches: int = 2

    @property
    def name(self) -> str:
        return f"{self.site.value}, {self.title}"


class Rule(enum.Enum):
    AT_LEAST = enum.auto()  # subject / highest baseline
    AT_MOST = enum.auto()  # subject / lowest baseline
    ADDS_AT_MOST = enum.auto()  # subject - lowest baseline


@dataclass(frozen=True)
class Verdict:
    subject: float
    baseline: float
    value: float
    met: bool | None  # None without a target


@dataclass(frozen=True)
class Cell:
    case: Case
    metric: str
    subject: Contender
    baselines: tuple[Contender, ...]
    target: float | None
    rule: Rule = Rule.AT_LEAST

    def judge(self, results: Results) -> Verdict | None:
        """Returns None if either side was not measured."""
        subject = typical(results, self.case, self.subject, self.metric)
        baselines = [value for each in self.baselines if (value := typical(results, self.case, each, self.metric))]
        if subject is None or not baselines:
            return None
        higher_is_better = self.rule is Rule.AT_LEAST
        baseline = max(baselines) if higher_is_better else min(baselines)
        value = subject - baseline if self.rule is Rule.ADDS_AT_MOST else subject / baseline
        if self.target is None:
            return Verdict(subject, baseline, value, None)
        return Verdict(subject, baseline, value, value >= self.target if higher_is_better else value <= self.target)


def typical(results: Results, case: Case, contender: Contender, metric: str) -> float | None:
    samples = results.get(case.name, {}).get(contender.value, {}).get(metric)
    if not samples:
        return None
    # A message takes twice as long in launches whose two cores happen to share no cache.
    return statistics.quantiles(samples)[0] if metric.endswith("microseconds") else statistics.median(samples)
