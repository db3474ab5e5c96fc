"""The manual's page for sites, and then a user's jobs on the cluster that it has set up. Runs under `slurm 2`."""

import os
import shlex
import shutil
import subprocess
import tempfile
import textwrap
import time
import unittest
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

import program
from manual import DOCS, run_page
from program import MIB, content

USER = 61001
EXAMPLES = Path("/usr/share/doc/pmembb/examples/slurm")
LOG = Path("/var/log/pmembb.log")
# Nothing of the build's, so that only the installation is used.
ENVIRONMENT = {"PATH": "/usr/bin:/usr/sbin", "OMPI_MCA_mpi_yield_when_idle": "1", "OMPI_MCA_mtl": "^ofi,psm,psm2",
               "OMPI_MCA_hwloc_base_binding_policy": "none", "OMPI_MCA_odls_base_sigkill_timeout": "0",
               "HWLOC_PLUGINS_PATH": "/none", "HWLOC_COMPONENTS": "-x86,-linuxio"}

# Each node's last write hides an earlier one of the other's.
CHECKPOINT = """
    file = create()
    file.Write_at((1 - rank) * MIB, b"x" * MIB)
    world.Barrier()
    file.Write_at(rank * MIB, content(rank * MIB, MIB))
    file.Sync()
    assert not whole(size=2 * MIB)
"""
AWAIT_THE_END = """
    Path(f"ready{rank}").touch()
    time.sleep(600)
"""


def slurm(*words):
    return subprocess.run(list(map(str, words)), env=ENVIRONMENT, check=True, text=True,
                          stdout=subprocess.PIPE).stdout.strip()


def setUpModule():
    assert os.path.ismount("/etc") and os.path.ismount("/usr"), "only the rig makes these tests harmless"
    with open("/etc/passwd", "a") as accounts:
        accounts.write(f"alice:x:{USER}:{USER}::/:/bin/bash\n")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "build").symlink_to(Path(shutil.which("pmembb")).parents[1])
        run_page(DOCS / "for-sites.md", cwd=folder, env=ENVIRONMENT)


class Jobs(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        os.chown(self.folder, USER, USER)
        shutil.copy(program.__file__, self.folder)
        LOG.write_text("")
        self.addCleanup(slurm, "scancel", "--user", USER)

    def story(self):
        return "".join(f"\n{path.name}:\n{path.read_text()[-1500:]}"
                       for path in [*self.folder.glob("slurm-*.out"), LOG, *LOG.parent.glob("slurm-*.log")])

    def submit(self, *words):
        login = ["bash", "-c", '. /etc/profile.d/pmembb.sh; exec sbatch --parsable "$@"', "bash"]
        own = {"HOME": self.folder, "OMPI_MCA_orte_tmpdir_base": self.folder, "OMPI_MCA_io_pmembb_size": "32M"}
        return slurm("env", "-C", self.folder, *(f"{name}={value}" for name, value in own.items()),
                     "setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups", *login, *words)

    def program(self, code):
        return ["/usr/bin/python3", "program.py", textwrap.dedent(code)]

    def wait_until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                self.fail(f"waited in vain{self.story()}")
            time.sleep(0.1)

    def await_ranks(self):
        self.wait_until(lambda: len(list(self.folder.glob("ready*"))) == 2)

    def start(self, *options, code=CHECKPOINT + AWAIT_THE_END):
        """Returns once the data is synced, and only in the logs."""
        job = self.submit(*options, EXAMPLES / "job.sbatch", *self.program(code))
        self.await_ranks()
        return job

    def state_of(self, job):
        return slurm("squeue", "--noheader", "--states=all", "--jobs", job, "--format=%T")

    def assert_ends(self, job, state, seconds=60):
        """With both nodes in service, and their pools gone."""
        self.wait_until(lambda: self.state_of(job) not in ("PENDING", "RUNNING", "COMPLETING"), seconds)
        self.assertEqual((self.state_of(job), slurm("sinfo", "--noheader", "--format=%t %D")), (state, "idle 2"),
                         self.story())
        for holder in os.environ["NODE_HOLDERS"].split():
            for place in "mnt/pmem", "dev/shm":
                self.assertEqual(list(Path(f"/proc/{holder}/root/{place}").glob("pmembb*")), [], self.story())

    def assert_whole(self, name="file", size=2 * MIB):
        self.assertTrue((self.folder / name).read_bytes() == content(0, size), self.story())
        self.assertEqual(os.listxattr(self.folder / name), [])

    def assert_drained_by_epilog(self, expected=True):
        self.assertEqual(": drained" in LOG.read_text(), expected, self.story())

    def test_the_page_has_left_metrics(self):
        text = Path("/var/lib/prometheus/node-exporter/pmembb.prom").read_text()
        for family in (families := list(text_string_to_metric_families(text))):
            self.assertIn(f"| `{family.name}` |", (DOCS / "for-sites.md").read_text())
        self.assertNotEqual(families, [])

    def test_a_job_drains_by_itself(self):
        self.assert_ends(self.submit(EXAMPLES / "job.sbatch", *self.program(CHECKPOINT + "    file.Close()")),
                         "COMPLETED")
        self.assert_whole()
        self.assert_drained_by_epilog(False)

    def test_a_job_that_is_warned_of_its_time_limit_drains_and_counts_as_failed(self):
        slurm("scancel", "--batch", "--signal=USR1", job := self.start())
        self.assert_ends(job, "FAILED")
        self.assert_whole()
        self.assert_drained_by_epilog(False)

    def test_a_cancelled_jobs_file_is_whole_for_a_dependent_job(self):
        job = self.start()
        copying = self.submit(f"--dependency=afterany:{job}", EXAMPLES / "next.sbatch", "file", "cp", "file", "copy")
        slurm("scancel", job)
        self.assert_ends(copying, "COMPLETED")
        self.assertEqual(self.state_of(job), "CANCELLED")
        self.assert_drained_by_epilog()
        self.assert_whole()
        self.assert_whole("copy")

    def test_a_requeued_job_finds_its_checkpoint(self):
        restart = """
    if "SLURM_RESTART_COUNT" in os.environ:
        assert whole(size=2 * MIB) and read() == content(0, 2 * MIB)
        MPI.Finalize()
        os._exit(0)
"""
        slurm("scontrol", "requeue", job := self.start(code=restart + CHECKPOINT + AWAIT_THE_END))
        self.wait_until(lambda: self.state_of(job) == "PENDING")
        slurm("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm would wait two minutes.
        self.assert_ends(job, "COMPLETED")
        self.assert_drained_by_epilog()

    def test_the_epilog_finishes_for_agents_that_go_with_the_steps_cgroup(self):
        if "proctrack/cgroup" not in slurm("scontrol", "show", "config"):
            self.skipTest("Slurm has no cgroups here")
        # With default settings. Each agent is stopped, so that it cannot win the race with Slurm's kill.
        ranks = self.program("""
            def has_rank(group):
                return str(os.getpid()) in group.read_text().split()
            (step,) = filter(has_rank, Path("/mnt/cgroup/freezer").rglob("cgroup.procs"))
            file = create(f"file{rank}", MPI.COMM_SELF)
            (agent,) = (int(pid) for pid in step.read_text().split()
                        if os.path.realpath(f"/proc/{pid}/exe") == "/usr/libexec/pmembb-agent")
            Path(f"agent{rank}").write_text(str(agent))
            file.Set_view(0, MPI.BYTE, MPI.BYTE.Create_contiguous(256).Create_resized(0, 512).Commit())
            world.Barrier()
            os.kill(agent, signal.SIGSTOP)
            file.Write_at(0, content(0, MIB))
            Path(f"written{rank}").touch()
            wait_until(Path(f"written{1 - rank}").exists)  # A barrier would end the bursts.
            os.kill(os.getpid(), signal.SIGKILL)
        """)
        step = shlex.join(["srun", "--mpi=pmix", "--error=slurm-rank%t.out", *ranks])
        job = self.submit("--nodes=2", "--wrap", f"unset OMPI_MCA_io_pmembb_path OMPI_MCA_io_pmembb_size; {step}")
        self.assert_ends(job, "FAILED")
        self.assert_drained_by_epilog()
        for rank in 0, 1:
            self.assertFalse(Path("/proc", (self.folder / f"agent{rank}").read_text()).exists())
            data = (self.folder / f"file{rank}").read_bytes()
            pieces = [data[start:start + 256] for start in range(0, len(data), 512)]
            self.assertTrue(b"".join(pieces) == content(0, MIB), self.story())

    @unittest.skipUnless(os.environ.get("SLOW"), "Slurm looks at time limits only every 30 s; SLOW=1 runs this")
    def test_a_job_that_runs_out_of_time(self):
        job = self.start("--signal=B:CONT@0")
        slurm("scontrol", "update", f"JobId={job}", "EndTime=now+2")
        self.assert_ends(job, "TIMEOUT", 120)
        self.assert_whole()
        self.assert_drained_by_epilog()
