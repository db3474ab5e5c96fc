"""Runs one launch of a case with its program, has the data verified, and turns the output into samples."""

import json
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .launcher import Job, JobFailed, Launcher, run
from .model import GIB, KIB, Case, Contender, Program, Samples, Site

FIT_SECONDS = {site: 0.35 if site.on_gluster else 0.12 for site in Site}  # long beside an open and a close
CLIENT_CACHE_SECONDS = 1.1  # until one node sees what stock MPI-IO has written on the others
PHASES = ("write", "read")


@dataclass(frozen=True)
class OutsidePrograms:
    ior: str | None
    hacc: str | None
    peer: list[str] | None
    earlier_build: Path | None

    def can_run(self, case: Case, contender: Contender) -> bool:
        missing_program = (case.program, None) in ((Program.IOR, self.ior), (Program.HACC, self.hacc))
        missing_contender = (contender, None) in ((Contender.PEER, self.peer), (Contender.EARLIER, self.earlier_build))
        return not missing_program and not missing_contender


def report_of(job: Job) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(job.output.splitlines()[-1])
    return report


def samples_of(job: Job) -> Samples:
    """Reads the JSON that pmembb-bench prints."""
    report = report_of(job)
    samples = {name: [value] for name, value in report.items() if name.endswith("seconds") or name == "size"}
    for phase in PHASES:
        if phase in report:
            samples[phase] = [report["bytes"] / GIB / seconds for seconds in report[phase]["seconds"]]
    if "write" in report:
        samples["blocked_seconds"] = report["write"]["seconds"]
        samples["until_whole_seconds"] = report.get("whole", report["write"])["seconds"]
    return {**samples, "job_seconds": [job.seconds]}


@dataclass(frozen=True)
class Trial:
    launcher: Launcher
    outside: OutsidePrograms
    case: Case
    contender: Contender
    file: str
    fitted_size: int | None  # what an earlier launch settled on

    def measure(self) -> Samples:
        return {
            Program.BENCH: self._bench,
            Program.IDLE: self._idle,
            Program.H5PY: self._h5py,
            Program.IOR: self._ior,
            Program.HACC: self._hacc,
        }[self.case.program]()

    def _launch(self, command: list[str]) -> Job:
        return self.launcher.launch(self.contender, self.case.ranks, command, Path(self.file).parent)

    def _repeats(self) -> list[str]:
        return ["--warm-ups", str(self.case.warm_ups), "--repetitions", str(self.case.repetitions)]

    def _bench(self) -> Samples:
        case = self.case
        workload = [self.file, "--pattern", case.pattern, "--transfer", str(case.transfer), *case.options.split()]
        if self.contender is Contender.COPY:
            workload += ["--interface", "copy"]
        elif self.contender is Contender.DIRECT:
            workload += ["--interface", "direct"]
        elif "--neighbour" not in workload:
            workload += ["--neighbour", "1"]
        if self.contender is Contender.GET:
            workload += ["--interface", "get"]
        sizing = ["--size", str(self.fitted_size or case.size)]
        at_full_size = [Contender.MANUAL, Contender.COPY, *[Contender.DEFAULT, Contender.BACKGROUND] * case.await_whole]
        if case.await_whole and self.contender is Contender.BACKGROUND:
            sizing += ["--await-whole"]
        if case.fit and self.fitted_size is None and self.contender not in at_full_size:
            sizing += ["--fit", str(FIT_SECONDS[case.site])]
        program = self.outside.peer if self.contender is Contender.PEER and self.outside.peer else ["pmembb-bench"]

        if case.restart:
            self._launch([*program, *workload, *sizing, "--no-read"])
            sizing += ["--no-write", "--cold"]
        job = self._launch([*program, *workload, *sizing, *self._repeats(), "--json"])
        report, samples = report_of(job), samples_of(job)
        if self.contender is Contender.DRAIN:
            drain = self.launcher.on_each_node(["pmembb", "drain", "--path", str(self.launcher.pool)])
            samples["write"] = [report["bytes"] / GIB / drain.seconds]
        if self.contender not in (Contender.COPY, Contender.DIRECT, Contender.GET, Contender.PEER):
            time.sleep(CLIENT_CACHE_SECONDS if case.site.on_gluster and case.site.nodes > 1 else 0)
            run(["pmembb-bench", *workload, "--size", str(report["size"]), "--check", str(case.ranks)])
        return samples

    def _idle(self) -> Samples:
        samples = samples_of(self._launch(["pmembb-bench", "--idle", *self._repeats(), "--json"]))
        samples["job_seconds"] = [self._launch(["pmembb-bench", "--idle"]).seconds]  # with next to no messages
        return samples

    def _h5py(self) -> Samples:
        script = Path(__file__).with_name("h5py_subarray.py")
        return samples_of(self._launch([sys.executable, str(script), self.file, "--size", str(self.case.size),
                                        "--transfer", str(self.case.transfer), *self._repeats()]))

    def _ior(self) -> Samples:
        case = self.case
        job = self._launch([str(self.outside.ior), "-a", "MPIIO", "-w", "-W", "-r", "-C", "-o", self.file,
                            "-t", str(case.transfer), "-b", str(case.transfer), "-s", str(case.size // case.transfer),
                            "-i", str(case.warm_ups + case.repetitions)])
        return self._scrape(job, job.output.partition("Summary of all tests")[0], r"^{} +([\d.]+) ", case.warm_ups)

    def _hacc(self) -> Samples:
        bytes_in_particle = 38
        job = self._launch([str(self.outside.hacc), str(self.case.size // bytes_in_particle), self.file])
        return self._scrape(job, job.output.lower(), r"{} \w+ perf: ([\d.]+) ", 0)

    def _scrape(self, job: Job, text: str, mib_per_second: str, warm_ups: int) -> Samples:
        samples = {"size": [float(self.case.size)], "job_seconds": [job.seconds]}
        for phase in PHASES:
            found = re.findall(mib_per_second.format(phase), text, re.MULTILINE)[warm_ups:]
            if not found:
                raise JobFailed(f"no {phase} figure in:\n{job.output}")
            samples[phase] = [float(value) / KIB for value in found]
        return samples
