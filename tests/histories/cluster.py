"""The nodes of the `nodes` rig, and the processes that this one has started on them, however indirectly."""

import contextlib
import ctypes
import os
import signal
import time
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


class Cluster:
    def __init__(self):
        self._holders = os.environ["NODE_HOLDERS"].split()
        # Agents and Open MPI's daemons leave their parents. This makes them children of this process.
        if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
            raise OSError("cannot become a subreaper")

    def on(self, node, folder):
        """The words that run a command on a node."""
        return ["nsenter", "-t", self._holders[node], "-n", "-u", "-i", "-m", "-T", "env", "-C", str(folder)]

    def seen_from(self, node, path):
        return Path(f"/proc/{self._holders[node]}/root{path}")

    def shared_memory(self, node):
        return self.seen_from(node, "/dev/shm")

    def processes(self):
        """The name and the node of each living descendant, by process id."""
        nodes = {os.readlink(f"/proc/{holder}/ns/uts"): node for node, holder in enumerate(self._holders)}
        found, parents = {}, [os.getpid()]
        for parent in parents:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                for task in os.listdir(f"/proc/{parent}/task"):
                    parents += map(int, Path(f"/proc/{parent}/task/{task}/children").read_text().split())
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                name = Path(f"/proc/{parent}/comm").read_text().strip()
                found[parent] = name, nodes.get(os.readlink(f"/proc/{parent}/ns/uts"))
        del found[os.getpid()]
        return found

    def kill(self, pids):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def wait_for_all(self, seconds):
        """Reaps all descendants. Returns the names of those that had to be killed because they did not end in time."""
        deadline, late = time.monotonic() + seconds, {}
        with contextlib.suppress(ChildProcessError):
            while True:
                if os.waitpid(-1, os.WNOHANG)[0]:
                    continue
                if time.monotonic() > deadline:
                    late |= (processes := self.processes())
                    self.kill(processes)
                time.sleep(0.002)
        return sorted(name for name, _ in late.values())
