"""Fails each system call of pmembb, at each place, with each error, in real jobs and in the command.

failing_calls.cpp chooses the failures, and sweep_job.cpp checks most of their results. Each part of the sweep repeats
until it finds nothing left to fail, and the later parts try only the places that are new.
Run it under `gluster nodes 2`.
"""

import contextlib
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BIN = Path(shutil.which("pmembb")).parent
PIECE, RANKS = 100, 2
PLACES = tempfile.NamedTemporaryFile(dir="/tmp")
PLACES.truncate(8192 * 16)
WRONG = []
SHORT = "SWEEP_ONE_ERROR" in os.environ

# These fail only if they are malformed, or belong to commands that touch no data.
NEVER_FAILED = """chdir clock_gettime dup2 execv fork geteuid getgid getpid getrlimit getuid munmap nanosleep pipe2
                  prctl sched_yield setgid setgroups setuid""".split()


class Wrong(Exception):
    pass


class Run:
    """One job or command at a time, with a pool and a folder of its own."""

    def __init__(self, stack, pool_place, folder_place=None, nodes=1):
        self.pool = stack.enter_context(tempfile.TemporaryDirectory(dir=pool_place))
        self.folders = stack.enter_context(tempfile.TemporaryDirectory(dir=folder_place))
        self.control = Path(stack.enter_context(tempfile.NamedTemporaryFile()).name)
        self.nodes = nodes
        self.pieces = 600 if nodes == 1 else 80  # Enough for a burst, which takes fewer where writes are slow.
        self.whole = b"".join(bytes([1 + piece % 251]) * PIECE for piece in range(self.pieces * RANKS))

    def mpiexec(self):
        placement = ["-H", "node0,node1", "--map-by", "node"] if self.nodes > 1 else []
        return ["mpiexec", "-n", str(RANKS), *placement, "--timeout", "90", "--bind-to", "none",
                "--mca", "io", "pmembb",
                "--mca", "pml", "ob1", "--mca", "btl", "self,vader,tcp", "--mca", "osc", "^ucx",  # These start quickly.
                "--mca", "mpi_yield_when_idle", "1", "--mca", "odls_base_sigkill_timeout", "0",
                "--mca", "io_pmembb_path", self.pool, "--mca", "io_pmembb_size", "1M"]

    def sweep_job(self, course, mode):
        return [BIN / "sweep-job", course, mode, self.folder, str(self.pieces)]

    def start(self, launcher, words, allowed, **variables):
        """Returns the result, and how many calls have failed."""
        self.control.write_bytes(struct.pack("ii248x", allowed, 0))
        variables |= {"SWEEP_ONE_ERROR": 1} if SHORT else {}
        variables |= {"LD_PRELOAD": BIN / "libfailing_calls.so", "SWEEP_CONTROL": self.control,
                      "SWEEP_PLACES": PLACES.name}
        result = subprocess.run([*launcher, "env", *(f"{name}={value}" for name, value in variables.items()), *words],
                                capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL, timeout=200)
        return result, self.failures()[0]

    def failures(self):
        made, text = struct.unpack("4xi248s", self.control.read_bytes())
        return made, text.split(b"\0")[0].decode()

    def require(self, condition, what, result):
        if not condition:
            raise Wrong(f"{what}, after: {self.failures()[1]}\n{result.stdout[-1000:]}{result.stderr[-3000:]}")

    def pmembb(self, *words):
        launcher = self.mpiexec() if self.nodes > 1 and words[0] == "drain" else []
        return subprocess.run([*launcher, BIN / "pmembb", *words, "--path", self.pool], capture_output=True, text=True)

    def finish(self, result, reported):
        """Only a reported error excuses a file that is not whole yet."""
        if self.last.read_bytes() != self.whole:
            self.require(reported, "the file is wrong, and no error was reported", result)
            drained = self.pmembb("drain")
            self.require(drained.returncode == 0, "the command cannot finish the file", drained)
            self.require(self.last.read_bytes() == self.whole, "data is lost", drained)

    def await_agent(self):
        while any(pool.get("job_alive") for pool in json.loads(self.pmembb("status", "--json").stdout)["pools"]):
            time.sleep(0.01)

    def clear(self):
        for pool in Path(self.pool).iterdir():
            pool.unlink()
        self.folder = Path(tempfile.mkdtemp(dir=self.folders))  # A client may remember the names in an old one.
        self.last = self.folder / "last"

    def job(self, mode):
        """A failure in MPI_Init, many in checkpoints, and one in MPI_Finalize."""
        self.clear()
        result, made = self.start(self.mpiexec(), self.sweep_job("loop", mode), 1)
        reported = "pmembb: " in result.stderr and (result.returncode != 0 or "an error was given" in result.stdout)
        self.require("WRONG" not in result.stderr and (result.returncode == 0 or reported), "the job fails", result)
        self.finish(result, reported)
        return made

    def killed_job(self):
        """A failure in the agent."""
        self.clear()
        result, _ = self.start(self.mpiexec(), self.sweep_job("die", "sync"), 0)
        self.require("WRONG" not in result.stderr, "the job fails", result)
        self.await_agent()
        self.finish(result, self.failures()[0] != 0)  # Its stderr has gone with the job.
        return self.failures()[0]

    def commands(self, mode):
        """Failures in `pmembb drain`. What a killed job has left is put back before each."""
        self.clear()
        self.start(self.mpiexec(), self.sweep_job("die", mode), 0, SWEEP_SPARE_THE_END=1)
        self.await_agent()
        files = [(path, path.read_bytes(), path.stat()) for path in (self.last, *Path(self.pool).iterdir())]
        marks = {name: os.getxattr(self.last, name) for name in os.listxattr(self.last)}
        assert marks and files[0][1] != self.whole
        total = 0
        while True:
            result, made = self.start([], [BIN / "pmembb", "drain", "--path", self.pool], 1)
            self.require(result.returncode in (0, 1), "the command crashes", result)
            self.finish(result, result.returncode == 1 and "pmembb: " in result.stderr)
            if made == 0:
                return total
            total += made
            for path, contents, status in files:
                path.write_bytes(contents)
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            for name, value in marks.items():
                os.setxattr(self.last, name, value)


def sweep(title, work, workers, *places, **options):
    """Most of a job's start is spent asleep, so several run at once."""
    def repeat():
        with contextlib.ExitStack() as stack:
            run = Run(stack, *places, **options)
            return sum(iter(lambda: attempt(run), 0))

    def attempt(run):
        try:
            return work(run)
        except Wrong as error:
            print(f"WRONG: {error}", flush=True)
            WRONG.append(error)
            return 1 if len(WRONG) < 20 else 0

    began = time.monotonic()
    with ThreadPoolExecutor(workers) as threads:
        made = sum(future.result() for future in [threads.submit(repeat) for _ in range(workers)])
    print(f"{title}: {made} failures in {time.monotonic() - began:.0f} s", flush=True)
    if made == 0:
        sys.exit("no call has failed")


def check_that_no_call_is_missing():
    def symbols(kind, *programs):
        listing = subprocess.run(["nm", "-D", kind, *programs], capture_output=True, text=True, check=True).stdout
        return set(re.findall(r" [A-Za-z] (\w+)", listing))

    macros = subprocess.run(["cc", "-E", "-dM", "-include", "sys/syscall.h", "-"],
                            input="", capture_output=True, text=True)
    calls = set(re.findall(r"#define SYS_(\w+)", macros.stdout))
    programs = ("pmembb", "../libexec/pmembb-agent", "../lib/openmpi/mca_io_pmembb.so")
    made = symbols("-u", *(BIN / program for program in programs)) & calls
    missing = made - symbols("--defined-only", BIN / "libfailing_calls.so") - set(NEVER_FAILED)
    if missing or "statx" not in made:
        sys.exit(f"failing_calls.cpp lacks {sorted(missing)}")


def main():
    check_that_no_call_is_missing()
    sweep("sync", lambda run: run.job("sync"), 4, "/dev/shm")
    sweep("background, pool on a disk", lambda run: run.job("background"), 4, None)
    sweep("the agent of a killed job", Run.killed_job, 4, "/dev/shm")
    sweep("pmembb drain", lambda run: run.commands("keep"), 2, "/dev/shm")
    for mode in ["sync"] if SHORT else ["sync", "manual"]:
        sweep(f"{mode}, two nodes, GlusterFS", lambda run, mode=mode: run.job(mode), 2,
              None, os.environ["PFS"], nodes=2)
    print(sum(key != 0 for key, _ in struct.iter_unpack("QQ", Path(PLACES.name).read_bytes())), "places")
    sys.exit(1 if WRONG else 0)


if __name__ == "__main__":
    main()
