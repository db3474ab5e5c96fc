"""A burst that outlived both its ranks and its agent lands later, but never on anything newer."""

import os
import signal

import cluster
from defaults import DefaultsTest
from writes import LARGE, RUN, VIEW

OLD = LARGE.image(1)[:VIEW.end // 2]  # The burst both overwrites and extends this.


class DeadLogTest(DefaultsTest):
    agent_gets = signal.SIGKILL

    def setUp(self):
        super().setUp()
        for attempt in range(5):
            self.file.write_bytes(OLD)
            self.run_command("cp", "-p", "file", "backup")
            self.job(f"""
                file, write = open_for(VIEW, 0)
                pid = agent()
                write()
                os.kill(pid, {self.agent_gets:d})
                kill_self()
            """, on=(0,), ok=False)
            if self.agent_gets == signal.SIGKILL:
                cluster.wait_for_agents()
            if self.file.stat().st_size == len(OLD):  # Only the burst's first pieces have gone straight to the file.
                self.assertEqual((os.listxattr(self.file), list(self.folder.glob(".pmembb*"))), ([], []))
                return
            cluster.reset()
        self.fail("no job was killed with its burst pending")

    def next_job(self, name="file"):
        """On the dead job's node. It must read what the file holds in the end."""
        result = self.job(f"Path('seen').write_bytes(read('{name}'))", on=(0,))
        cluster.wait_for_agents()
        self.assert_holds((self.folder / name).read_bytes(), "seen")
        return result

    def drain_command(self):
        return self.start_command("pmembb", "drain").wait()


class Untouched(DeadLogTest):
    def assert_landed(self, result, name="file"):
        self.assert_holds(VIEW.image(over=OLD), name)
        self.assertNotIn("dropped", result.stderr)
        self.assert_nothing_is_left()

    def test_the_next_job_finishes(self):
        self.assert_landed(self.next_job())

    def test_the_command_finishes(self):
        self.assert_landed(self.drain_command())

    def test_the_next_job_finishes_after_a_rename(self):
        self.run_command("mv", "file", "renamed")
        self.assert_landed(self.next_job("renamed"), "renamed")

    def test_the_command_finishes_after_a_rename(self):
        self.run_command("mv", "file", "renamed")
        self.assert_landed(self.drain_command(), "renamed")

    def test_the_command_finishes_a_later_jobs_deferred_writes_too(self):
        self.job("""
            file = MPI.File.Open(world, "file", MPI.MODE_WRONLY)
            file.Write_at(0, b"later")
            kill_self()
        """, on=(1,), ok=False, io_pmembb_drain="keep")
        cluster.wait_for_agents()
        self.start_command(*self.mpiexec(), "pmembb", "drain").wait()
        self.assert_holds(b"later" + VIEW.image(over=OLD)[5:])


class Changes:
    """What can happen to the file before the log is found."""

    def test_restored_from_a_backup(self):
        self.run_command("cp", "-p", "backup", "file")
        self.assert_dropped(OLD)

    def test_rewritten(self):
        with self.file.open("r+b") as file:
            file.write(OLD[::-1])
        self.assert_dropped(OLD[::-1])

    def test_truncated(self):
        os.truncate(self.file, 0)
        self.assert_dropped(b"")

    def test_restarted_on_the_other_node(self):
        self.job("save(RUN, version=2)", on=(1,))
        self.assert_dropped(RUN.image(2, over=OLD))

    def assert_dropped(self, image):
        result = self.find_the_log()
        self.assert_holds(image)
        self.assert_one_message(result, "dropped")
        self.assert_nothing_is_left()


class FoundByTheNextJob(Changes, DeadLogTest):
    def find_the_log(self):
        return self.next_job()


class FoundByTheCommand(Changes, DeadLogTest):
    def find_the_log(self):
        return self.drain_command()


class FoundByAnAgentThatWasStopped(Changes, DeadLogTest):
    agent_gets = signal.SIGSTOP

    def find_the_log(self):
        """The dead job's stderr is gone, so only the next job can tell the user."""
        for pid in cluster.agents_of_this_node():
            os.kill(pid, signal.SIGCONT)
        cluster.wait_for_agents()
        return self.next_job()
