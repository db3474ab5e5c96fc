"""Rank 0 never waits for rank 1, which is outside MPI until rank 0 is through, in any drain mode.

A burst that nothing in MPI has ended reaches the other node a moment later, without its rank.
"""

import cluster
from defaults import PMEMBB, OneJobTest
from jobs import only_if

# How rank 1 leaves, and how rank 0 knows. After a barrier no burst is pending, and after a flag one is.
ABSENCES = {
    "sleeps after a barrier": ("world.Barrier(); await_flag()", "world.Barrier()"),
    "spins after a barrier": ("world.Barrier()\nwhile not os.path.exists('flag'): pass", "world.Barrier()"),
    "sleeps after sync-barrier-sync": ("file.Sync(); world.Barrier(); file.Sync(); await_flag()",
                                       "file.Sync(); world.Barrier(); file.Sync()"),
    "sleeps after a flag": ("raise_flag('written'); await_flag()", "await_flag('written')"),
    "is stopped": ("kill_self(signal.SIGSTOP)", "wait_until(lambda: is_stopped(absent), 'rank 1 to stop')"),
}


class RankOutsideMpi(OneJobTest):
    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(cluster.dev_shm("size=64m"))

    def check(self, action, absences=ABSENCES, atomic=False):
        """Rank 1 has written VIEW, and rank 0 a run of small writes into its gaps. Rank 1 is the file's first rank."""
        self.on_ranks(f"""
            absent = world.bcast(os.getpid(), root=1)
            backwards = world.Split(0, -rank)
            gaps = [(offset + PIECE, data) for offset, data in VIEW.pieces(1)[:-1]]
            for name, (leave, notice) in {absences}.items():
                with case(name):
                    own = create(comm=MPI.COMM_SELF)
                    file, write = open_for(VIEW, 1, comm=backwards)
                    file.Set_atomicity({atomic})
                    if rank == 1:
                        world.recv(source=0)  # The stock component may write the gaps of a view back.
                        write()
                        exec(leave)
                    else:
                        for offset, data in gaps:
                            file.Write_at(offset, data)
                        world.send(None, 1)
                        exec(notice)
                        {action}
                        resume(absent) if name == "is stopped" else raise_flag()
                    file.Close()
                    if own:
                        own.Close()
        """)

    def test_reading_its_own_bytes(self):
        self.check("assert read_at(file, gaps[-1][0], PIECE) == gaps[-1][1]")

    def test_reading_the_others_bytes(self):
        self.check("wait_until(lambda: read_at(file, VIEW.end - PIECE, PIECE) == VIEW.data(0)[-PIECE:], 'the bytes')")

    def test_asking_the_size(self):
        self.check("wait_until(lambda: file.Get_size() == VIEW.end, 'the size')")

    def test_opening_the_file_again(self):
        self.check("create(comm=MPI.COMM_SELF).Close()")

    def test_syncing_and_closing_its_own_handle(self):
        self.check("RUN.prepare(own)(); own.Sync(); RUN.prepare(own)(); own.Close()")

    def test_writing_more_than_the_pool_holds(self):
        self.check("data = content(0, 4000); [file.Write_at(offset, data) for offset in range(0, 72 * MIB, 4000)]",
                   {name: absence for name, absence in ABSENCES.items() if "a barrier" in name or "stopped" in name})

    def test_atomic_mode(self):
        self.check("file.Write_at(PIECE, b'new'); assert read_at(file, PIECE, 3) == b'new'", atomic=True)

    def test_the_shared_pointer(self):
        self.on_ranks(f"""
            absent, backwards = world.bcast(os.getpid(), root=1), world.Split(0, -rank)
            for name, (leave, notice) in {ABSENCES}.items():
                with case(name):
                    file = create(comm=backwards)
                    if rank == 1:
                        file.Write_shared(b"first")
                        exec(leave)
                    else:
                        exec(notice)
                        file.Write_shared(b"second")
                        assert file.Get_position_shared() == 11
                        resume(absent) if name == "is stopped" else raise_flag()
                    file.Sync()
                    assert read_at(file, 0, 20) == b"firstsecond"
                    file.Close()
        """)


@only_if(PMEMBB)
class WithManualDrains(RankOutsideMpi):
    options = {"io_pmembb_drain": "manual"}


@only_if(PMEMBB)
class WithBackgroundDrains(RankOutsideMpi):
    options = {"io_pmembb_drain": "background"}
