"""Turns results into Markdown tables, charts, and the generated part of the performance page."""

import os
import platform
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import scale
from .chart import bar_chart, table
from .launcher import POOL_SIZE, run
from .model import GIB, MIB, STOCK, Cell, Contender, Results, Rule, Samples, Site, typical
from .programs import FIT_SECONDS, PHASES
from .targets import CHARTS, SECTIONS, Selection, contenders_by_case

BEGIN, END = "<!-- bench/matrix: begin -->", "<!-- bench/matrix: end -->"

METHOD = f"""\
A phase is timed from open to close on its slowest rank, without `MPI_File_sync` unless the case says so. Speeds are
GiB/s for all ranks together; there are 2 unless the case says otherwise. Contenders take turns, in at least two
launches each, and most launches repeat the phases three times after a warm-up. Ratios compare medians within one case,
except for the times of messages: those double when the two cores share no cache, so they compare lower quartiles.
A slow contender moves less data, enough for about {FIT_SECONDS[Site.DISK]} s a phase
({FIT_SECONDS[Site.GLUSTER]} s on GlusterFS). Sources are cold, and each rank reads its
neighbour's data (in the copy limit, h5py and HACC-IO, its own). The data is verified outside the timed region, and
each file that `pmembb-bench` wrote through MPI-IO is verified again with POSIX. The ready pool has {POOL_SIZE}.
Before each write phase, the benchmark touches and frees the memory that the page cache will get next, because a virtual
machine hands free pages back to its host. The last phase's file is deleted and let go of outside the timed region.
In a restart, a new job reads its own data, and drops the file from the page cache before each phase.
*Blocked time* is from open to close, and *until-whole time* goes on until the real file is whole, while all ranks stay
outside MPI. Those cases write 256 MiB, with one rank on each node.

The figures come from DRAM and software transports, not from persistent memory or an RDMA NIC: the pools are in
`/dev/shm`, nodes are network namespaces that talk TCP, and GlusterFS shares the machine's cores."""

EARLIER_METHOD = """\
An earlier build of pmembb ({}) takes its turns with default settings. In each case it runs the same program as this
build, and moves the same amount of data."""


def describe_machine(folder: Path) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / GIB
    file_system = run(["df", "--output=fstype", str(folder)]).output.split()[-1]
    open_mpi = run(["ompi_info", "--version"]).output.splitlines()[0]
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, "
            f"Linux {platform.release().partition('-')[0]}, {file_system} on the local disk, {open_mpi}")


@dataclass(frozen=True)
class Report:
    results: Results
    simulated: list[scale.Point]
    machine: str
    peer_name: str
    peer_note: str
    earlier_name: str

    def targets(self, selection: Selection = Selection()) -> str:
        """The selected cells, less those against a peer or an earlier build that took no part."""
        absent = [each for each in (Contender.PEER, Contender.EARLIER) if not self._took_part(each)]
        parts = []
        for title, cells in SECTIONS.items():
            if rows := [self._target_row(cell) for cell in cells
                        if selection.includes(cell) and cell.baselines[0] not in absent]:
                header = ["case", "contender", "figure", "against", "figure", "ratio", "target", "result"]
                parts.append(f"### {title}\n\n{table(header, rows)}")
        return "\n\n".join(parts)

    def rewrite_page(self, page: Path) -> None:
        """Replaces what is between the markers, or appends it, and writes the charts beside the page."""
        def add_chart(name: str, title: str, svg: str) -> str:
            chart = page.with_name(f"{page.stem}-{name}.svg")
            chart.write_text(svg)
            return f"![{title}]({chart.name})"

        method = [METHOD]
        if self._took_part(Contender.EARLIER):
            method.append(EARLIER_METHOD.format(self.earlier_name))
        if self._took_part(Contender.PEER) and self.peer_note:
            method.append(f"{self.peer_name}: {self.peer_note}")
        parts = [BEGIN, "## Hardware and method", f"{self.machine}.", *method, "## Results",
                 *(add_chart(*chart) for chart in self._charts()), self.targets(),
                 *(scale.section(self.simulated, add_chart) if self.simulated else []),
                 "## All figures", self._figures(), END]
        before, _, rest = (page.read_text() if page.exists() else "").partition(BEGIN)
        page.write_text(before + "\n\n".join(parts) + (rest.partition(END)[2] or "\n"))

    def _took_part(self, contender: Contender) -> bool:
        return any(contender.value in contenders for contenders in self.results.values())

    def _name(self, contender: Contender) -> str:
        names = {Contender.PEER: self.peer_name, Contender.EARLIER: f"{self.earlier_name}, defaults"}
        return names.get(contender, str(contender.value))

    def _target_row(self, cell: Cell) -> list[str]:
        def ratio(value: float) -> str:
            if cell.rule is Rule.ADDS_AT_MOST:
                return f"{value * 1000:+.0f} ms"
            return f"{value:.0%}" if cell.baselines[0] in (Contender.COPY, Contender.DIRECT) else f"{value:.3g}x"

        quantity, _, unit = cell.metric.rpartition("_")
        case = cell.case.name
        if quantity:
            case += f": {quantity.replace('_', '-')} time"
        elif cell.baselines == (Contender.EARLIER,):  # writes and reads share this table
            case += f": {cell.metric}"
        unit = {"seconds": "s", "microseconds": "µs"}.get(unit, "GiB/s")
        subject = self._name(cell.subject)
        against = "better stock" if cell.baselines == STOCK else self._name(cell.baselines[0])
        target = "" if cell.target is None else f"{'≥' if cell.rule is Rule.AT_LEAST else '≤'} {ratio(cell.target)}"
        verdict = cell.judge(self.results)
        if verdict is None:
            return [case, subject, "", against, "", "", target, "not measured"]
        return [case, subject, f"{verdict.subject:.3g} {unit}", against, f"{verdict.baseline:.3g} {unit}",
                ratio(verdict.value), target, {True: "met", False: "**missed**", None: ""}[verdict.met]]

    def _figures(self) -> str:
        def columns(samples: Samples) -> list[str]:
            if not samples:
                return ["failed", "", "", "", ""]
            size = f"{samples['size'][0] / MIB:.3g}" if "size" in samples else ""
            speeds = [f"{statistics.median(samples[phase]):.3g} ({max(samples[phase]):.3g})" if phase in samples else ""
                      for phase in PHASES]
            ends = [f"{statistics.median(samples[name]):.3f}" for name in ("init_seconds", "finalize_seconds")
                    if name in samples]
            return [size, *speeds, " + ".join(ends), f"{min(samples['job_seconds']):.2f}"]

        rows = [[case.name if index == 0 else "", self._name(Contender(name)), *columns(samples)]
                for case in contenders_by_case()
                for index, (name, samples) in enumerate(self.results.get(case.name, {}).items())]
        return ("Speeds are the median, with the best in brackets. A whole job includes all its repetitions, and "
                "making and verifying their data.\n\n"
                + table(["case", "contender", "MiB a rank", "write", "read", "init + finalize, s", "job, s"], rows))

    def _charts(self) -> Iterator[tuple[str, str, str]]:
        charted = [each for each in Contender if each is not Contender.EARLIER]
        for name, cases in CHARTS.items():
            groups = {case.title: {self._name(each): speed for each in charted
                                   if (speed := typical(self.results, case, each, "write"))} for case in cases}
            if any(groups.values()):
                title = f"Writing from open to close, {cases[0].site.value}, GiB/s"
                yield name, title, bar_chart(title, groups)
