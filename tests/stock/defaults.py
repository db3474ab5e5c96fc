"""Runs jobs with default settings under the component that IO names: `stock` or `pmembb`."""

import json
import os
import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path

import cluster
from jobs import JobTest

PMEMBB = {"stock": False, "pmembb": True}[os.environ["IO"]]
BUILD = Path(shutil.which("pmembb")).parent.parent

# Probing for networks and graphics cards is two thirds of a short job.
ENVIRONMENT = {**os.environ, "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader,tcp", "HWLOC_PLUGINS_PATH": "/none"}
ENVIRONMENT["PYTHONPATH"] = ":".join(str(Path(__file__).resolve().parents[1] / name) for name in ("stock", "jobs"))
if not PMEMBB:
    del ENVIRONMENT["OMPI_MCA_mca_base_component_path"]


class Job:
    """A command that runs beside the test. Its output goes to files, which a child that outlives it cannot hold up."""

    def __init__(self, words, folder, environment):
        self.words = list(map(str, words))
        self.streams = [tempfile.TemporaryFile("a+", errors="replace") for _ in range(2)]
        self.process = subprocess.Popen(self.words, cwd=folder, env={**ENVIRONMENT, **environment}, bufsize=0,
                                        stdin=subprocess.PIPE, stdout=self.streams[0], stderr=self.streams[1])

    def has_ended(self):
        return self.process.poll() is not None

    def result(self):
        for stream in self.streams:
            stream.seek(0)
        return subprocess.CompletedProcess(self.words, self.process.poll(), *(s.read() for s in self.streams))

    def check(self, condition, complaint):
        if not condition:
            result = self.result()
            raise AssertionError(f"{complaint} (status {result.returncode})\n{result.stdout}{result.stderr}")

    def await_flag(self, path):
        cluster.wait_until(lambda: path.exists() or self.has_ended(), path.name)
        self.check(path.exists(), f"the job ended before '{path.name}'")

    def wait(self, ok=True):
        self.process.stdin.close()
        cluster.wait_until(self.has_ended, "the job to end")
        self.check(ok in (None, self.process.returncode == 0), "the job failed" if ok else "the job did not fail")
        result = self.result()
        self.check("Traceback" not in result.stderr, "a rank failed")  # Even a job that is meant to die must get there.
        return result

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        for stream in self.process.stdin, *self.streams:
            stream.close()


class DefaultsTest(JobTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(cluster.reset)

    def mpiexec(self, on=(0, 1), io="pmembb" if PMEMBB else None, **parameters):
        """`on` has the node of each rank. Open MPI deals the ranks to the nodes in turn."""
        hosts = ",".join(f"node{node}:{on.count(node)}" for node in sorted(set(on)))
        words = ["mpiexec", "-n", len(on), "-H", hosts, "--map-by", "node", "--bind-to", "none"]
        for name, value in {"io": io, "mpi_yield_when_idle": 1, "odls_base_sigkill_timeout": 0, **parameters}.items():
            if value is not None:
                words += ["--mca", name, value]
        return words

    def program(self, code):
        return ["/usr/bin/python3", "-c", "import ranks; ranks.main()", textwrap.dedent(code)]

    def start_command(self, *words, environment=None):
        job = Job(words, self.folder, environment or {})
        self.addCleanup(job.close)
        return job

    def start(self, code, prefix=(), environment=None, **options):
        """Starts `code` on each rank, with the names of ranks.py."""
        return self.start_command(*self.mpiexec(**options), *prefix, *self.program(code), environment=environment)

    def job(self, code, ok=True, **options):
        return self.start(code, **options).wait(ok)

    def assert_holds(self, image, name="file"):
        found = (self.folder / name).read_bytes()
        self.assertEqual(len(found), len(image), f"the size of '{name}'")
        self.assertTrue(found == image, f"'{name}' holds other bytes")

    def assert_nothing_is_left(self):
        cluster.wait_for_agents()
        self.assertEqual(cluster.pools(), [])


class OneJobTest(DefaultsTest):
    """The tests of a class share a job, since starting one takes longer than most of them. A failure ends it."""

    options = {}
    running = None

    def setUp(self):
        JobTest.setUp(self)

    def on_ranks(self, code):
        cls = type(self)
        cls.running = cls.running or Job([*self.mpiexec(**self.options), *self.program("serve()")], "/", {})
        try:
            cls.running.process.stdin.write(json.dumps([str(self.folder), textwrap.dedent(code)]).encode() + b"\n")
            cls.running.await_flag(self.folder / "passed")
        except BaseException:
            cls.end_job()
            raise

    @classmethod
    def end_job(cls):
        cls.running.close()
        cls.running = None
        cluster.reset()

    @classmethod
    def tearDownClass(cls):
        if cls.running:
            try:
                cls.running.check("pmembb: " not in cls.running.wait().stderr, "pmembb printed something")
            finally:
                cls.end_job()
