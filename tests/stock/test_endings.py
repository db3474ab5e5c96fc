"""However a job ends, every write that returned is in the file, and nothing is left in memory."""

import os
import signal

import cluster
import writes
from defaults import DefaultsTest
from program import content
from writes import KINDS, LARGE, VIEW

LONG = 2000 * 65536


class WithoutClosing(DefaultsTest):
    def start_writer(self, ending, long=False, writer=1):
        """One rank writes a file of each kind, the burst that is surely logged last, and runs `ending`."""
        return self.start(f"""
            file = create("long")
            files, writers = zip(*(open_for(kind, {writer}, str(kind)) for kind in KINDS))
            libc = ctypes.CDLL(None)
            world.Barrier()
            if rank == {writer}:
                data = memoryview(content(0, {LONG if long else 0}))
                for offset in range(0, len(data), 65536):
                    file.Write_at(offset, data[offset:offset + 65536])
                for write in writers:
                    write()
                {ending}
            time.sleep(PATIENCE)
        """)

    def check(self, ending, at_once, long=False, writer=1):
        """With `at_once`, the files must be whole when mpiexec returns. Otherwise, when the agents have gone."""
        self.start_writer(ending, long, writer).wait(ok=False)
        if not at_once:
            cluster.wait_for_agents()
        self.assert_all_written(long)

    def assert_all_written(self, long=False):
        for kind in reversed(KINDS):
            self.assert_holds(kind.image(), str(kind))
        self.assert_holds(content(0, LONG if long else 0), "long")
        self.assert_nothing_is_left()

    def test_abort(self):
        self.check("world.Abort(3)", at_once=True, long=True)

    def test_exit(self):
        self.check("libc.exit(3)", at_once=True, long=True)

    def test_sigkill(self):
        self.check("kill_self()", at_once=False, long=True)

    def test_exit_without_handlers(self):
        self.check("os._exit(3)", at_once=False, writer=0)

    def test_sigterm(self):
        self.check("kill_self(signal.SIGTERM)", at_once=False, writer=0)

    def test_a_cancelled_job(self):
        job = self.start_writer("raise_flag()")
        job.await_flag(self.folder / "flag")
        job.process.terminate()
        job.wait(ok=False)
        cluster.wait_for_agents()
        self.assert_all_written()

    def test_finalize(self):
        self.job("""
            file, write = open_for(VIEW, 1)
            if rank == 1:
                write()
            MPI.Finalize()
            assert rank == 0 or holds("file", VIEW.image())
        """)
        self.assert_nothing_is_left()


class Killed(DefaultsTest):
    def check_header_and_body(self, header):
        self.job(f"""
            file, write = open_for({header}, 0)
            body = LARGE.data(1)
            world.Barrier()
            if rank == 0:
                write()
                raise_flag()
                time.sleep(PATIENCE)
            await_flag()
            file.Write_at(MIB, body)
            kill_self()
        """, ok=False)
        cluster.wait_for_agents()
        self.assert_holds(getattr(writes, header).image().ljust(1 << 20, b"\0") + LARGE.data(1))
        self.assert_nothing_is_left()

    def test_a_header_from_one_node_and_a_large_write_from_the_other(self):
        self.check_header_and_body("LONE")

    def test_a_burst_from_one_node_and_a_large_write_from_the_other(self):
        self.check_header_and_body("VIEW")

    def test_overlapping_bursts_from_both_nodes(self):
        self.job("""
            file = create()
            VIEW.set_view(file)
            write = VIEW.prepare(file, version=rank)
            if rank == 0:
                write()
                world.send(None, 1)
                time.sleep(PATIENCE)
            world.recv(source=0)
            write()
            kill_self()
        """, ok=False)
        cluster.wait_for_agents()
        self.assert_holds(VIEW.image(1))
        self.assert_nothing_is_left()

    def test_a_forked_child_outlives_the_job(self):
        self.job("""
            file, write = open_for(VIEW, 0)
            if os.fork() == 0:
                os.setsid()
                os.closerange(0, 3)
                Path("pid").write_text(str(os.getpid()))
                raise_flag()
                time.sleep(10 * PATIENCE)
                os._exit(0)
            await_flag()
            write()
            kill_self()
        """, on=(0,), ok=False)
        self.addCleanup(os.kill, int((self.folder / "pid").read_text()), signal.SIGKILL)
        cluster.wait_for_agents()
        self.assert_holds(VIEW.image())
        self.assert_nothing_is_left()


class AfterMain(DefaultsTest):
    def check(self, on):
        image = (bytes(range(251)) * 3200)[:800000]
        for moment in "destructor", "atexit":
            for threads in "single", "multiple":
                with self.subTest(moment=moment, threads=threads):
                    name = f"{moment}-{threads}"
                    self.start_command(*self.mpiexec(on), "after_main", name, moment, threads).wait()
                    self.assert_holds(image, name)
                    self.assert_holds(image, f"{name}.late")
                    self.assert_nothing_is_left()

    def test_one_node(self):
        self.check((0, 0))

    def test_two_nodes(self):
        self.check((0, 1))
