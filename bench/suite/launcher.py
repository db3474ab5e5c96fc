"""Starts one contender's jobs on one site."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .model import Contender, Site

POOL_SIZE = "512M"  # twice the largest checkpoint that goes into the ready pool
JOB_TIMEOUT_SECONDS = 60

DRAIN_MODES = {
    Contender.MANUAL: "manual",
    Contender.BACKGROUND: "background",
    Contender.READY_BACKGROUND: "background",
    Contender.DRAIN: "keep",
    Contender.ON_DISK: "manual",
}
IN_READY_POOL = (Contender.MANUAL, Contender.READY_BACKGROUND, Contender.DRAIN, Contender.CACHED)


class JobFailed(Exception):
    pass


@dataclass(frozen=True)
class Job:
    output: str
    seconds: float


def run(command: list[str]) -> Job:
    start = time.monotonic()
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise JobFailed(f"{shlex.join(command)}\n{done.stderr[:2000]}")
    return Job(done.stdout, time.monotonic() - start)


class Launcher:
    def __init__(self, site: Site, pool: Path, earlier_build: Path | None):
        self.site = site
        self.pool = pool
        self.earlier_build = earlier_build
        romio = re.search(r"^mca:io:(romio\d*):", run(["ompi_info", "--parsable"]).output, re.MULTILINE)
        self.romio = romio[1] if romio else "romio"

    def launch(self, contender: Contender, ranks: int, command: list[str], folder: Path | None = None) -> Job:
        """`folder` is on the disk, and gets the pool of a contender that has one there."""
        mpiexec = [*self._mpiexec(ranks), *self._settings(contender)]
        if contender is Contender.ON_DISK:
            run(["pmembb", "format", "--path", str(folder), "--size", POOL_SIZE])
            mpiexec += ["--mca", "io_pmembb_path", str(folder)]
        if contender is not Contender.EARLIER:
            return run([*mpiexec, *command])
        # Only pmembb may differ, so the program is looked up before the earlier build's own copy comes first in PATH.
        program = shutil.which(command[0]) or command[0]
        return run([f"{self.earlier_build}/bin/with-build", *mpiexec, program, *command[1:]])

    def on_each_node(self, command: list[str]) -> Job:
        return run([*self._mpiexec(self.site.nodes), *command] if self.site.nodes > 1 else command)

    def _mpiexec(self, ranks: int) -> list[str]:
        hosts = ",".join(f"node{node}" for node in range(self.site.nodes))
        placement = ["--bind-to", "none", "-H", hosts, "--map-by", "node"] if self.site.nodes > 1 else []
        # Each node takes the cores for its own.
        if self.site.nodes > 1 and (self.site.on_gluster or ranks > len(os.sched_getaffinity(0))):
            placement += ["--mca", "mpi_yield_when_idle", "1"]
        return ["mpiexec", "--timeout", str(JOB_TIMEOUT_SECONDS), "-n", str(ranks), *placement]

    def _settings(self, contender: Contender) -> list[str]:
        others: dict[Contender, dict[str, str]] = {
            Contender.OMPIO: {"io": "ompio"},
            Contender.ROMIO: {"io": self.romio},
            Contender.GET: {"osc": "^ucx"},  # Debian's default also excludes pt2pt, which leaves nothing for TCP
            Contender.COPY: {},
            Contender.DIRECT: {},
            Contender.PEER: {},
            Contender.CACHED: {"io": "pmembb", "io_pmembb_cache": "true"},
        }
        settings = others.get(contender, {"io": "pmembb"})
        if contender in DRAIN_MODES:
            settings["io_pmembb_drain"] = DRAIN_MODES[contender]
        if contender in IN_READY_POOL:
            settings["io_pmembb_path"] = str(self.pool)
        return [word for name, value in settings.items() for word in ("--mca", name, value)]


@contextlib.contextmanager
def launcher_with_ready_pool(site: Site, earlier_build: Path | None) -> Iterator[Launcher]:
    with tempfile.TemporaryDirectory(prefix="pmembb-matrix.", dir="/dev/shm") as pool:
        launcher = Launcher(site, Path(pool), earlier_build)
        launcher.on_each_node(["mkdir", "-p", pool])
        launcher.on_each_node(["pmembb", "format", "--path", pool, "--size", POOL_SIZE])
        yield launcher
