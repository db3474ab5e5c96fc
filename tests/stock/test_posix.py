"""When POSIX calls find a burst in the real file."""

from defaults import OneJobTest


class AfterACall(OneJobTest):
    def check(self, call, reader):
        """Rank 1 writes, and all make `call`. Then `reader` reads and overwrites with POSIX."""
        self.on_ranks(f"""
            alone = world.Split(rank)
            for kind in KINDS:
                with case(kind):
                    file, write = open_for(kind, 1)
                    descriptor, image = os.open("file", os.O_RDWR), kind.image()
                    if rank == 1:
                        write()
                    {call}
                    raise_flag() if rank == 1 else await_flag()
                    if rank == {reader}:
                        assert os.pread(descriptor, kind.end, 0) == image
                        os.pwrite(descriptor, b"POSIX", kind.end - 5)
                        raise_flag("overwritten")
                    await_flag("overwritten")
                    if file:
                        file.Set_view(0)
                        assert read_at(file, kind.end - 5, 5) == b"POSIX"
                        file.Close()
                    world.Barrier()
                    assert holds("file", image[:-5] + b"POSIX")
        """)

    def test_barrier_then_the_other_node(self):
        self.check("world.Barrier()", reader=0)

    def test_barrier_then_the_writer(self):
        self.check("world.Barrier()", reader=1)

    def test_barrier_on_a_part_of_the_world(self):
        self.check("alone.Barrier()", reader=0)

    def test_barrier_on_self(self):
        self.check("MPI.COMM_SELF.Barrier()", reader=1)

    def test_sync(self):
        self.check("file.Sync()", reader=0)

    def test_resize(self):
        self.check("file.Set_size(kind.end)", reader=0)

    def test_close(self):
        self.check("file.Close()", reader=0)


class OnSeveralRanksOfANode(OneJobTest):
    options = {"on": (0, 1, 0, 1)}

    def test_barrier_on_the_nodes_ranks(self):
        self.on_ranks("""
            node = world.Split_type(MPI.COMM_TYPE_SHARED)
            for kind in KINDS:
                with case(kind):
                    file, write = open_for(kind, 1)
                    image = kind.image()
                    if rank == 1:
                        write()
                    node.Barrier()
                    assert rank != 3 or holds("file", image)
                    file.Close()
        """)


class WithoutACall(OneJobTest):
    def check(self, meanwhile, release="pass"):
        """The drain must start within a second. The rest of the time allowed is for a busy machine."""
        self.on_ranks(f"""
            writer = world.bcast(os.getpid(), root=1)
            for kind in BURSTS:
                with case(kind):
                    file, write = open_for(kind, 1)
                    image, piece = kind.image(), content(0, PIECE)
                    later = range(PIECES * PIECE, 2 * PIECES * PIECE, PIECE)
                    if rank == 1:
                        raise_flag("writing")
                        write()
                        {meanwhile}
                    else:
                        await_flag("writing")
                        wait_until(lambda: Path("file").read_bytes()[:kind.end] == image, "the burst", seconds=4)
                        raise_flag()
                        {release}
                    file.Close()
        """)

    def test_while_the_rank_sleeps(self):
        self.check("await_flag()")

    def test_while_the_rank_keeps_writing(self):
        self.check("while not os.path.exists('flag'): [file.Write_at(offset, piece) for offset in later]")

    def test_while_the_rank_is_stopped(self):
        self.check("kill_self(signal.SIGSTOP)", release="resume(writer)")
