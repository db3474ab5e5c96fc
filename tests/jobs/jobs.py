"""Runs real jobs and the pmembb command, on one node or, under the `nodes` rig, on all of its nodes."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

from program import content

NODES = len(os.environ.get("NODE_HOLDERS", "-").split())
FAULTS = str(Path(shutil.which("pmembb")).with_name("libfaults.so"))
MIB = 1 << 20


def only_if(condition):
    """For tests that belong to one of the two runs of a module. The other run does not have them."""
    return lambda test: test if condition else None


one_node = only_if(NODES == 1)
several_nodes = only_if(NODES > 1)


def as_root(test):
    """Without root, such a test fails in CI. Elsewhere it is left out, with a line that says so."""
    if os.geteuid() == 0 or os.environ.get("CI") == "true":
        return test
    print(f"left out, because it needs root: {test.__name__}", file=sys.stderr)
    return None


class JobTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir=os.environ.get("PFS"))))
        self.file = self.folder / "file"
        # Nodes share no tmpfs, so theirs are pools on a disk.
        self.pool = self.enterContext(tempfile.TemporaryDirectory(dir="/dev/shm" if NODES == 1 else None))

    def run_command(self, *words, ok=True, prefix=()):
        result = subprocess.run([*prefix, *map(str, words)], cwd=self.folder, capture_output=True, text=True,
                                errors="replace", timeout=120, stdin=subprocess.DEVNULL)
        if ok is not None:
            self.assertEqual(result.returncode == 0, ok, f"{words}\n{result.stdout}{result.stderr}")
        return result

    def mpiexec(self, ranks, fault=None, nodes=NODES, **settings):
        """`nodes` is their number, or a list."""
        nodes = range(nodes) if isinstance(nodes, int) else nodes
        words = ["mpiexec", "-n", ranks, "--bind-to", "none", "--mca", "mpi_yield_when_idle", 1,
                 "--mca", "odls_base_sigkill_timeout", 0, "--mca", "io", "pmembb"]
        if NODES > 1:
            words += ["-H", ",".join(f"node{n}:{ranks}" for n in nodes), "--map-by", "node"]
        for name, value in {"path": self.pool, "size": "32M", **settings}.items():
            if value is not None:
                words += ["--mca", f"io_pmembb_{name}", value]
        if fault is not None:
            words += ["-x", f"LD_PRELOAD={FAULTS}", "-x", f"PMEMBB_TEST_FAULT={fault}"]
        return words

    def program(self, code):
        return ["/usr/bin/python3", Path(__file__).with_name("program.py"), textwrap.dedent(code)]

    def job(self, code, ranks=2, ok=True, **options):
        """Runs `code` on each rank, with the names of program.py."""
        return self.run_command(*self.mpiexec(ranks, **options), *self.program(code), ok=ok)

    def pmembb(self, command, *words, ok=True, prefix=()):
        return self.run_command("pmembb", command, "--path", self.pool, *words, ok=ok, prefix=prefix)

    def drain(self, *words, ok=True, fault=None):
        """On every node."""
        if NODES > 1:
            return self.pmembb("drain", *words, ok=ok, prefix=map(str, self.mpiexec(NODES, fault)))
        return self.pmembb("drain", *words, ok=ok, prefix=["env", f"LD_PRELOAD={FAULTS}", f"PMEMBB_TEST_FAULT={fault}"])

    def pending_files(self):
        return [file for pool in json.loads(self.pmembb("status", "--json").stdout)["pools"] for file in pool["files"]]

    def assert_whole(self, size=4 * MIB, path=None):
        path = path or self.file
        self.assertTrue(path.read_bytes() == content(0, size), "the real file differs from what was written")
        self.assertEqual(os.listxattr(path), [])

    def messages(self, result):
        return [line for line in result.stderr.splitlines() if line.startswith("pmembb: ")]

    def assert_one_message(self, result, *parts):
        self.assertEqual(len(self.messages(result)), 1, result.stderr)
        for part in parts:
            self.assertIn(str(part), self.messages(result)[0])

    def report(self, result):
        return json.loads(next(line for line in result.stderr.splitlines() if "pmembb_report" in line))["pmembb_report"]
