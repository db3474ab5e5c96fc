"""Runs a history under one io component, and gathers its outcome."""

import ctypes
import os
import select
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from history import NODES, Job
from outcome import Outcome

RANK = "history-rank"
AGENT = "pmembb-agent"
AT_STATX_FORCE_SYNC, STATX_MTIME = 0x2000, 0x40
SERVER = os.environ.get("PFS_ON_SERVER")  # Under the `nfs` rig.

# These only make jobs start and end sooner, and let them have a window. None is a setting of pmembb.
ENVIRONMENT = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader,tcp", "OMPI_MCA_osc": "^ucx",
               "OMPI_MCA_mpi_yield_when_idle": "1", "OMPI_MCA_odls_base_sigkill_timeout": "0", "PMIX_MCA_gds": "hash",
               "HWLOC_COMPONENTS": "-linuxio,-pci,-opencl,-gl,-x86", "HWLOC_PLUGINS_PATH": "/nonexistent",
               "OMPI_MCA_coll": "^han,adapt,sm,monitoring,sync", "OMPI_MCA_op": "^avx", "LC_ALL": "C"}

# With these ROMIO makes one system call for each piece, on the rank that asked, and touches no other byte.
ROMIO_HINTS = "".join(f"romio_{hint} disable\n" for hint in ("ds_read", "ds_write", "cb_read", "cb_write"))


class Execution:
    @classmethod
    def outcome_of(cls, history, component, cluster, timeout):
        with tempfile.TemporaryDirectory(dir=os.environ.get("PFS")) as folder, tempfile.TemporaryDirectory() as scratch:
            return cls(component, cluster, timeout, Path(folder), Path(scratch)).run(history)

    def __init__(self, component, cluster, timeout, folder, scratch):
        self.component, self.cluster, self.timeout = component, cluster, timeout
        self.folder, self.scratch = folder, scratch
        self.outcome = Outcome()
        self.dead_logs = {}  # For each node whose agent was killed, the most logs that it can have left.
        (scratch / "hints").write_text(ROMIO_HINTS)
        self.environment = os.environ | ENVIRONMENT | {"OMPI_MCA_io": component, "ROMIO_HINTS": str(scratch / "hints")}

    def run(self, history):
        for node in range(NODES):
            for path in self.cluster.shared_memory(node).iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        for entry in history:
            self.look_at_folder()
            try:
                self.run_job(entry) if isinstance(entry, Job) else self.run_command(entry)
                self.observe_files(entry)
            except subprocess.TimeoutExpired:
                self.problem(entry, f"it did not end in {self.timeout} s")
                self.cluster.wait_for_all(0)
                break
        return self.outcome

    def look_at_folder(self):
        """An NFS client trusts what it knows of a folder's names until it is made to ask about the folder."""
        for node in range(NODES) if SERVER else ():
            path = bytes(self.cluster.seen_from(node, self.folder))
            ctypes.CDLL(None).statx(0, path, AT_STATX_FORCE_SYNC, STATX_MTIME, ctypes.create_string_buffer(256))

    def problem(self, entry, text):
        self.outcome.problems.append((entry.number, text))

    def shell(self, node, *words):
        result = subprocess.run([*self.cluster.on(node, self.folder), *words], env=self.environment, text=True,
                                errors="replace", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT, timeout=self.timeout)
        self.outcome.output += result.stdout
        return result

    def script(self, job):
        return job.script()

    def launcher(self):
        return ["mpiexec"]

    def run_command(self, command):
        status = 0
        if command.words[0] != "pmembb" or self.component == "pmembb":
            status = self.shell(command.node, *command.words).returncode
        if command.words[0] == "pmembb":
            self.dead_logs.pop(command.node, None)
        self.outcome.observe((command.number, "status"), status, 0)

    def run_job(self, job):
        notes = self.scratch / str(job.number)
        notes.mkdir()
        (notes / "script").write_text(self.script(job))
        words = [*self.cluster.on(job.nodes[0], self.folder), *self.launcher(), "--bind-to", "none"]
        for node in job.nodes:
            words += ["-n", "1", "-H", f"node{node}:{len(job.nodes)}", shutil.which(RANK), notes / "script", notes, ":"]
        with open(notes / "stderr", "w") as stderr, subprocess.Popen(
                words[:-1], env=self.environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                stderr=stderr) as mpiexec:
            try:
                self.supervise(job, mpiexec)
            finally:
                mpiexec.kill()
                self.read_notes(job, notes)
                errors = (notes / "stderr").read_text(errors="replace")
                self.outcome.output += errors
        if (mpiexec.returncode == 0) != (job.steps[-1].operation == "finalize"):
            self.problem(job, f"mpiexec returned {mpiexec.returncode}")
        self.check_messages(job, errors)
        self.check_pools(job)

    def supervise(self, job, mpiexec):
        """Kills the job when it asks for that, and returns when all its processes have ended, the agents too."""
        deadline = time.monotonic() + self.timeout
        while True:
            if not select.select([mpiexec.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
                raise subprocess.TimeoutExpired("mpiexec", self.timeout)
            if not (output := os.read(mpiexec.stdout.fileno(), 4096)):
                break
            if b"kill me" in output:
                self.kill(job, mpiexec)
                break
        mpiexec.wait(self.timeout)
        if late := self.cluster.wait_for_all(self.timeout):
            self.problem(job, f"these outlived the job by {self.timeout} s: {', '.join(late)}")

    def kill(self, job, mpiexec):
        processes = self.cluster.processes()
        agents = [pid for pid, (name, node) in processes.items() if name == AGENT and node in job.killed_agents]
        self.cluster.kill(agents)
        self.outcome.counts["agents killed"] += len(agents)
        if job.kill == "mpiexec":
            mpiexec.terminate()
            return
        self.cluster.kill(pid for pid, (name, _) in processes.items() if name == RANK)
        if job.kill == "all":
            self.cluster.kill(pid for pid, (name, _) in processes.items() if name not in (RANK, AGENT))

    def read_notes(self, job, notes):
        for rank in range(len(job.nodes)):
            if (notes / str(rank)).exists():
                with open(notes / str(rank), "rb") as file:
                    while line := file.readline():
                        number, error, value, length = map(int, line.split())
                        self.outcome.observe((number, rank), error, value, file.read(length))

    def check_messages(self, job, errors):
        """A job may say one line about each log that a killed agent left on its nodes, and nothing else."""
        allowed = sum(self.dead_logs.pop(node, 0) for node in set(job.nodes))
        messages = [line for line in errors.splitlines() if line.startswith("pmembb:")]
        if len(messages) > allowed:
            self.problem(job, f"unexpected messages: {messages}")
        for node in job.killed_agents:
            self.dead_logs[node] = sum(step.operation == "open" for step in job.steps)

    def check_pools(self, job):
        self.require_no_pools(job, set(job.nodes) - set(job.killed_agents))

    def require_no_pools(self, entry, nodes):
        for node in sorted(nodes):
            if pools := [path.name for path in self.cluster.shared_memory(node).glob("pmembb-*")]:
                self.problem(entry, f"node{node} keeps {', '.join(pools)} in /dev/shm")

    def observe_files(self, entry):
        folder = Path(SERVER, self.folder.name) if SERVER else self.folder
        # An NFS client removes a file that was deleted while open only after its last process has gone.
        deadline = time.monotonic() + self.timeout
        while any(folder.glob(".nfs*")) and time.monotonic() < deadline:
            time.sleep(0.02)
        for path in sorted(folder.iterdir()):
            self.observe_file(entry, path)

    def observe_file(self, entry, path):
        data = path.read_bytes() if path.is_file() else b""
        self.outcome.observe((entry.number, f"file {path.name}"), 0, len(data), data)
        if marks := [name for name in os.listxattr(path) if name.startswith("user.pmembb")]:
            self.problem(entry, f"file {path.name} has the attributes {', '.join(marks)}")
