"""A job, alive or dead, is never in the way of another."""

import cluster
from defaults import DefaultsTest
from writes import KINDS, LARGE, RUN, VIEW


class AfterAKilledJob(DefaultsTest):
    def kill_a_job(self, code):
        self.job(code, on=(0,), ok=False)

    def kill_after_100_writes(self, then="pass"):
        self.kill_a_job(f"""
            file = create()
            def has_landed(): return Path("file").read_bytes().startswith(b"x")
            Writes("pages", 100, 4096, 4096).prepare(file)()
            {then}
            kill_self()
        """)

    def assert_the_other_node_creates_it_anew(self):
        self.job("file = create(); file.Set_size(0); RUN.prepare(file, version=1)(); file.Close()", on=(1,))
        cluster.wait_for_agents()
        self.job("assert read() == RUN.image(1)", on=(0,))
        self.assert_holds(RUN.image(1))
        self.assert_nothing_is_left()

    def test_the_other_node_creates_the_file_anew(self):
        self.kill_after_100_writes()
        self.assert_the_other_node_creates_it_anew()

    def test_the_same_with_nothing_pending_and_after_a_truncation(self):
        self.kill_after_100_writes(then="file.Sync(); file.Write_at(0, b'x'); wait_until(has_landed, 'the write')")
        self.file.write_bytes(b"")
        self.assert_the_other_node_creates_it_anew()

    def test_the_other_node_reads_the_burst(self):
        self.kill_a_job("file, write = open_for(VIEW, 0); write(); kill_self()")
        cluster.wait_for_agents()
        self.job("assert read() == VIEW.image()", on=(1,))

    def test_a_file_restored_after_a_kill_in_the_drain(self):
        self.file.write_bytes(LARGE.image(1))
        self.run_command("cp", "-p", "file", "backup")
        self.kill_a_job("""
            file, write = open_for(VIEW, 0)
            write()
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))  # The rank's next write to any file kills it.
            error_of(file.Sync)
            kill_self()
        """)
        cluster.wait_for_agents()
        self.run_command("cp", "-p", "backup", "file")
        self.job("assert read() == LARGE.image(1)")
        self.assert_holds(LARGE.image(1))


class BesideARunningJob(DefaultsTest):
    def test_another_node_reads_what_is_synced(self):
        job = self.start("""
            files, writers = zip(*(open_for(kind, 0, str(kind)) for kind in KINDS))
            for file, write in zip(files, writers):
                write()
                file.Sync()
            for kind, file in zip(KINDS[1:], files[1:]):  # The job goes on writing.
                file.Set_view(0)
                file.Write_at(kind.end, b"more")
            raise_flag("synced")
            await_flag()
        """, on=(0,))
        job.await_flag(self.folder / "synced")
        self.job("assert all(read(str(kind))[:kind.end] == kind.image() for kind in KINDS)", on=(1,))
        (self.folder / "flag").touch()
        job.wait()

    def test_a_job_that_opens_and_closes_the_file_does_not_change_the_order(self):
        job = self.start("""
            files = [create(str(kind)) for kind in KINDS]
            for kind, file in zip(KINDS, files):
                kind.set_view(file)
            for writer in 1, 0:
                world.Barrier()
                if rank == writer:
                    for kind, file in zip(KINDS, files):
                        kind.prepare(file, version=rank)()
            if rank == 0:
                raise_flag("written")
            while not world.bcast(os.path.exists("flag")):  # Inside MPI, in case the other job needs an answer.
                time.sleep(0.01)
            for file in files:
                file.Close()
        """)
        job.await_flag(self.folder / "written")
        self.job("for kind in KINDS: create(str(kind)).Close()", on=(0,))
        (self.folder / "flag").touch()
        job.wait()
        for kind in KINDS:
            self.assert_holds(kind.image(0), str(kind))
        self.assert_nothing_is_left()

    def test_a_job_that_is_killed_on_the_same_node(self):
        job = self.start("""
            file, write = open_for(VIEW, 0)
            raise_flag("open")
            await_flag()
            write()
            file.Close()
        """, on=(0,))
        job.await_flag(self.folder / "open")
        self.job("file, write = open_for(VIEW, 0, 'other', version=1); write(); kill_self()", on=(0,), ok=False)
        cluster.wait_until(lambda: (self.folder / "other").read_bytes() == VIEW.image(1), "the killed job's burst")
        (self.folder / "flag").touch()
        job.wait()
        self.assert_holds(VIEW.image())
        self.assert_nothing_is_left()
