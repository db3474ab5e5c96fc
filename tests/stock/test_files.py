"""Files with odd names or none, a full file system, and the program's own children."""

import cluster
from defaults import DefaultsTest, OneJobTest
from writes import RUN, VIEW


class Names(OneJobTest):
    def test_a_file_that_gets_its_name_after_close(self):
        self.on_ranks("""
            for kind in KINDS:
                with case(kind):
                    descriptor = os.open(".", os.O_TMPFILE | os.O_RDWR)
                    path = f"/proc/self/fd/{descriptor}"
                    file = MPI.File.Open(MPI.COMM_SELF, path, MPI.MODE_RDWR)
                    kind.set_view(file)
                    kind.prepare(file)()
                    file.Close()
                    os.link(path, f"named {rank}", src_dir_fd=descriptor, follow_symlinks=True)
                    assert holds(f"named {rank}", kind.image())
        """)

    def test_a_file_that_is_unlinked_while_open(self):
        self.on_ranks("""
            for kind in KINDS:
                for moment in "before the write", "after the write":
                    with case(kind, moment):
                        file, write = open_for(kind, 1)
                        descriptor = os.open("file", os.O_RDONLY)
                        world.Barrier()
                        if rank == 1:
                            steps = [lambda: os.unlink("file"), write]
                            for step in steps if moment == "before the write" else reversed(steps):
                                step()
                            Path("file").write_bytes(b"another file")
                        world.Barrier()
                        assert rank == 1 or read_at(file, 0, kind.end) == kind.image()
                        file.Close()
                        assert os.pread(descriptor, 2 * kind.end, 0) == kind.image()
                        assert holds("file", b"another file")
        """)

    def test_a_file_that_is_renamed_while_open(self):
        self.on_ranks("""
            for kind in KINDS:
                with case(kind):
                    file, write = open_for(kind, 1)
                    world.Barrier()
                    if rank == 1:
                        write()
                        os.rename("file", "renamed")
                        os.utime("renamed")
                        os.chmod("renamed", 0o400)
                    file.Close()
                    world.Barrier()
                    assert holds("renamed", kind.image())
        """)

    def test_delete_on_close_deletes_a_symbolic_link_and_not_its_target(self):
        self.on_ranks("""
            for kind in KINDS:
                with case(kind):
                    if rank == 0:
                        Path("target").touch()
                        os.symlink("target", "link")
                    world.Barrier()
                    file = MPI.File.Open(world, "link", MPI.MODE_RDWR | MPI.MODE_DELETE_ON_CLOSE)
                    kind.set_view(file)
                    if rank == 1:
                        kind.prepare(file)()
                    file.Close()
                    world.Barrier()
                    assert not os.path.lexists("link")
                    assert holds("target", kind.image())
        """)

    def test_delete_on_close_leaves_a_hard_link_whole(self):
        self.on_ranks("""
            file = MPI.File.Open(world, "file", MPI.MODE_CREATE | MPI.MODE_RDWR | MPI.MODE_DELETE_ON_CLOSE)
            VIEW.set_view(file)
            if rank == 1:
                os.link("file", "link")
                VIEW.prepare(file)()
            file.Close()
            world.Barrier()
            assert not os.path.exists("file") and holds("link", VIEW.image())
        """)


class FullFileSystem(DefaultsTest):
    def test_the_program_gets_the_error_and_saves_elsewhere(self):
        self.enterContext(cluster.shared_tmpfs(self.folder / "small", "128k"))
        self.job("""
            def falls_short(file, offset, data):
                status = MPI.Status()
                return error_of(file.Write_at, offset, data, status) != MPI.SUCCESS or status.Get_count() != len(data)

            for kind in LARGE, RUN, VIEW:
                file = create("small/file")
                kind.set_view(file)
                calls = [(0, kind.data(0))] if kind is VIEW else kind.pieces(0)
                failed = rank == 1 and any(falls_short(file, offset, data) for offset, data in calls)
                failed |= error_of(file.Sync) != MPI.SUCCESS
                assert world.allreduce(failed), kind
                file.Close()
                if rank == 0:
                    MPI.File.Delete("small/file")
                save(kind, str(kind))
        """)
        for kind in RUN, VIEW:
            self.assert_holds(kind.image(), str(kind))
        self.assert_nothing_is_left()


class Children(DefaultsTest):
    def test_the_program_has_only_the_children_that_it_made(self):
        self.job("""
            def has_children():
                try:
                    os.waitpid(-1, os.WNOHANG)
                except ChildProcessError:
                    return False
                return True

            file, write = open_for(VIEW, 1)
            assert not has_children()
            if rank == 1:
                write()
            child = os.fork()
            if child == 0:
                ctypes.CDLL(None).exit(0)  # With the handlers that the parent has registered.
            assert os.wait() == (child, 0)
            assert not has_children()
            if rank == 1:
                VIEW.prepare(file, version=1)()
            file.Close()
            assert not has_children()
        """)
        self.assert_holds(VIEW.image(1))
        self.assert_nothing_is_left()
