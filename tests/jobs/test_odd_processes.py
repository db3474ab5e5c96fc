"""Ranks that are stopped or killed at the worst moment, and errors that the system reports only once."""

import os
import signal
import subprocess
import time
from pathlib import Path

from jobs import NODES, JobTest, one_node, several_nodes


class OddProcesses(JobTest):
    @one_node
    def test_other_jobs_run_while_a_rank_is_stopped_with_the_pools_lock(self):
        stopped = self.enterContext(subprocess.Popen(map(str, [*self.mpiexec(1, fault=""), *self.program("""
            file = create("stopped", drain="manual")
            Path("pid").write_text(str(os.getpid()))
            os.environ["PMEMBB_TEST_FAULT"] = "stop:2"
            write(file)
            file.Close()
        """)]), cwd=self.folder, stdin=subprocess.DEVNULL))
        pid = self.folder / "pid"
        while not (pid.exists() and pid.read_text() and ") T " in Path(f"/proc/{pid.read_text()}/stat").read_text()):
            self.assertIsNone(stopped.poll())
            time.sleep(0.05)
        try:
            self.assertEqual([file["state"] for file in self.pending_files()], ["in use"])
            self.job("""
                file = create()
                burst(file)
                file.Close()
                checkpoint("deferred", drain="manual")
            """)
            self.assert_whole()
            self.assert_whole(path=self.folder / "deferred")
        finally:
            os.kill(int(pid.read_text()), signal.SIGCONT)
        self.assertEqual(stopped.wait(60), 0)
        self.assert_whole(path=self.folder / "stopped")

    @one_node
    def test_a_failed_fsync_behind_the_program_fails_its_next_sync(self):
        self.pool = self.folder  # Only a persistent pool's drain syncs the file.
        self.job("""
            file = create(drain="background")
            write(file, end=MIB)
            time.sleep(1.5)
            file.Set_info(info(drain="sync"))
            assert error_of(file.Sync) == MPI.ERR_IO
            file.Sync()
            write(file)
            file.Close()
        """, ranks=1, fault="thread's fsync")
        self.assert_whole()

    @several_nodes
    def test_the_command_finishes_after_a_kill_that_follows_the_removal_of_a_mark(self):
        self.job("""
            file = create(drain="manual")
            write(file)
            os.environ["PMEMBB_TEST_FAULT"] = "unmarked"
            file.Set_info(info(flush="wait"))
        """, ranks=NODES, fault="", ok=False)
        self.drain()
        self.assert_whole()
        self.assertEqual(self.pending_files(), [])
