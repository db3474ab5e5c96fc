"""The node's agent comes and goes by itself, and the file is right without it."""

import os
import shutil
import signal

import cluster
from defaults import BUILD, DefaultsTest
from writes import KINDS, VIEW


class Life(DefaultsTest):
    def test_a_job_that_opens_no_file_starts_none_and_prints_nothing(self):
        result = self.job("world.Barrier(); world.allreduce(1); assert not agents()")
        self.assertEqual((result.stdout, result.stderr, cluster.agents(), cluster.pools()), ("", "", [], []))

    def test_each_node_has_one_which_goes_after_a_clean_job(self):
        result = self.job("""
            for kind in KINDS:
                save(kind, str(kind))
            assert len(set(world.allgather(agent()))) == 2
        """, on=(0, 1, 0, 1))
        self.assertEqual((result.stdout, result.stderr), ("", ""))
        self.assert_nothing_is_left()

    def test_it_goes_after_a_kill_with_nothing_written(self):
        self.job("file = create(); agent(); die()", ok=False)
        self.assert_nothing_is_left()

    def test_it_finishes_the_burst_of_a_killed_job_and_goes(self):
        for attempt in range(5):
            self.job("""
                file, write = open_for(VIEW, 0)
                os.kill(agent(), signal.SIGSTOP)
                write()
                kill_self()
            """, on=(0,), ok=False)
            pending = self.file.read_bytes() != VIEW.image()
            for pid in cluster.agents():
                os.kill(pid, signal.SIGCONT)
            self.assert_nothing_is_left()
            self.assert_holds(VIEW.image())
            if pending:
                return
            self.file.unlink()
        self.fail("no job was killed with its burst pending")


class Bursts(DefaultsTest):
    def test_bursts_are_logged_and_lone_writes_are_not(self):
        """Otherwise the other tests of this folder would prove nothing."""
        self.job("""
            logged = counter("bytes_logged")
            for kind in LONE, LARGE:
                save(kind)
            assert logged() == 0
            for kind in BURSTS:
                before = logged()
                for attempt in range(5):
                    save(kind)
                assert rank == 0 or logged() > before, kind
        """)

    def test_a_burst_sets_no_mark(self):
        self.job("""
            def assert_no_marks():
                assert not [name for path in (".", "file") for name in os.listxattr(path) if "pmembb" in name]
                assert not [name for name in os.listdir() if name.startswith(".pmembb")]

            for kind in BURSTS:
                with case(kind):
                    file, write = open_for(kind, 1)
                    if rank == 1:
                        for turn in range(20):
                            write()
                            assert_no_marks()
                        raise_flag()
                    while not os.path.exists("flag"):
                        assert_no_marks()
                    file.Sync()
                    assert_no_marks()
                    file.Close()
        """)


class WithoutIt(DefaultsTest):
    def test_killed_during_the_job(self):
        self.job("""
            def kill_agents():
                for pid in agents_of_this_node():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)

            file, write = open_for(VIEW, 1)
            first_agent = agent()
            if rank == 1:
                write()
            os.kill(first_agent, signal.SIGKILL)
            world.send(None, 0) if rank == 1 else world.recv(source=1)
            assert rank == 1 or read_at(file, 0, VIEW.end) == VIEW.image()
            world.Barrier()
            assert holds("file", VIEW.image())
            for version in range(1, 4):
                world.Barrier()
                kill_agents()
                if rank == 1:
                    VIEW.prepare(file, version)()
                    kill_agents()
            file.Close()
        """)
        self.assert_holds(VIEW.image(3))
        self.assert_nothing_is_left()

    def test_killed_and_replaced_before_the_job_is_killed(self):
        self.job("""
            file, write = open_for(VIEW, 0)
            first_agent = agent()
            os.kill(first_agent, signal.SIGKILL)
            wait_until(lambda: first_agent not in agents(), "the agent to die")
            write()
            kill_self()
        """, on=(0,), ok=False)
        cluster.wait_for_agents()
        self.assert_holds(VIEW.image())
        self.assert_nothing_is_left()

    def test_stopped_while_the_rank_aborts_or_exits(self):
        for name, ending in {"abort": "world.Abort(3)", "exit": "ctypes.CDLL(None).exit(3)"}.items():
            with self.subTest(name):
                self.job(f"""
                    file, write = open_for(VIEW, 0, "{name}")
                    os.kill(agent(), signal.SIGSTOP)
                    write()
                    {ending}
                """, on=(0,), ok=False)
                self.assert_holds(VIEW.image(), name)
            cluster.reset()

    def test_not_installed(self):
        shutil.copytree(BUILD / "lib", self.folder / "prefix" / "lib")
        name = "OMPI_MCA_mca_base_component_path"
        _, others = os.environ[name].split(":", 1)
        self.job("""
            for kind in KINDS:
                save(kind, str(kind))
            file, write = open_for(VIEW, 1)
            assert not agents()
            if rank == 1:
                write()
                world.send(None, 0)
            else:
                world.recv(source=1)
                assert read_at(file, 0, VIEW.end) == VIEW.image()
            file.Close()
        """, environment={name: f"{self.folder}/prefix/lib/openmpi:{others}"})
        for kind in KINDS:
            self.assert_holds(kind.image(), str(kind))
        self.assert_holds(VIEW.image())
        self.assert_nothing_is_left()
