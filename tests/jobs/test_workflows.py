"""What users and epilogs do to deferred checkpoints, without the guard. Runs under `nodes 3`."""

import os
from concurrent.futures import ThreadPoolExecutor

from jobs import MIB
from nodes import NodesTest
from program import content

READ = "assert read({!r}) == content(0, MIB)"
# Each node in turn writes over most of what the one before has written. Only the last writes are right.
OVERLAPPING = """
    file = create()
    for turn in 1, 2, 0:
        if rank == turn:
            first = {1: 0, 2: 100000, 0: 300000}[turn]
            right = {1: 100000, 2: 200000, 0: MIB - 300000}[turn]
            file.Write_at(first, content(first, right) + b"?" * (MIB - first - right))
        world.Barrier()
    die()
"""


class Workflow(NodesTest):
    def keep(self, code="checkpoint(end=MIB)", ok=True, **settings):
        return self.job(code, **{"ranks": 3, "ok": ok, "drain": "keep", **settings})

    def epilogs(self, *nodes):
        for node in nodes or range(3):
            self.on_node(node, "drain")

    def assert_only(self, *names):
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), sorted(names))
        self.assert_no_logs()


class Epilogs(Workflow):
    def test_a_cancelled_jobs_overlapping_writes_drain_in_any_order_or_at_once(self):
        for order in (0, 1, 2), (1, 2, 0), None:
            self.keep(OVERLAPPING, ok=False)
            self.await_agents()
            if order:
                self.epilogs(*order)
            else:
                with ThreadPoolExecutor(3) as threads:
                    list(threads.map(self.epilogs, range(3)))
            self.assert_whole(MIB)
            self.assert_only("file")
            self.file.unlink()

    def test_members_of_a_set_drain_node_by_node(self):
        self.keep(redundancy=1)
        self.epilogs(2, 0, 1)
        self.assert_whole(MIB)
        self.epilogs()
        self.assert_only("file")

    def test_a_rewritten_files_logs_are_set_aside_and_collected(self):
        self.keep()
        self.file.write_bytes(b"b" * MIB)
        self.epilogs(1, 0, 2)
        self.run_command("pmembb", "check", "file")
        for node in range(3):
            self.on_node(node, "gc")
        self.assertTrue(self.file.read_bytes() == b"b" * MIB)
        self.assert_only("file")

    def test_a_removed_files_logs_are_freed(self):
        self.keep()
        self.file.unlink()
        self.epilogs()
        self.assert_only()

    def test_a_folder_that_a_stranger_has_put_beside_the_file_counts_for_nothing(self):
        self.folder.chmod(0o1777)
        self.keep()
        planted = self.folder / f".pmembb-{self.file.stat().st_ino:x}"
        planted.mkdir()
        for mark in os.listxattr(self.file):
            words = mark.split(".")
            if len(words) == 6:  # A note with this name says that the mark's log has left.
                (planted / ".".join([*words[:3], words[4]])).touch()
        self.assertEqual(len(list(planted.iterdir())), 1)
        os.chown(planted, 61002, 61002)
        self.epilogs()
        self.assertTrue(self.file.read_bytes() == content(0, MIB))


class OutOfReach(Workflow):
    """A job on nodes 0 and 1 has left a checkpoint, and the next runs on nodes 1 and 2."""

    def setUp(self):
        super().setUp()
        self.keep("checkpoint(end=MIB)", ranks=2, nodes=[0, 1])

    def elsewhere(self, code, **settings):
        return self.keep(code, ranks=2, nodes=[1, 2], **settings)

    def assert_ends_as(self, expected):
        self.epilogs()
        self.assertTrue(self.file.read_bytes() == expected, "the real file differs from what was written")
        self.assertEqual(os.listxattr(self.file), [])

    def test_emptying_the_file_replaces_it_as_hdf5_does(self):
        self.elsewhere("""
            file = create()
            assert file.Get_size() == MIB
            assert {error_of(call, 0, bytearray(1)) for call in (file.Read_at, file.Write_at)} == {MPI.ERR_FILE_IN_USE}
            file.Set_size(0)
            file.Write_at(rank * 10000, b"n" * 10000)
            file.Close()
            assert read() == b"n" * 20000
        """)
        self.assert_ends_as(b"n" * 20000)

    def test_writing_every_byte_anew_replaces_it_even_with_pmembb_disabled(self):
        result = self.elsewhere("""
            file = MPI.File.Open(world, "file", MPI.MODE_CREATE | MPI.MODE_WRONLY)
            for offset in range(rank * 4096, MIB, 8192):
                file.Write_at(offset, bytes(4096))
            file.Close()
            assert read() == bytes(MIB)
        """, enable="false")
        self.assertEqual(self.messages(result), [])
        self.assert_ends_as(bytes(MIB))

    def test_adding_to_it_loses_nothing(self):
        result = self.elsewhere("""
            file = MPI.File.Open(world, "file", MPI.MODE_CREATE | MPI.MODE_WRONLY)
            file.Write_at(MIB + rank * 100, content(MIB + rank * 100, 100))
            file.Close()
        """)
        self.assert_one_message(result, "written anew", "node0")
        self.run_command("pmembb", "check", "file", ok=False)
        self.drain()
        self.assert_ends_as(content(0, MIB + 200))

    def test_a_job_that_is_refused_does_not_vouch_for_a_rewrite(self):
        self.file.write_bytes(b"b" * MIB)
        self.elsewhere("assert error_of(read) == MPI.ERR_FILE_IN_USE")
        self.drain()
        self.assert_ends_as(b"b" * MIB)


class Users(Workflow):
    def test_a_touch_a_new_mode_and_a_new_name_lose_nothing(self):
        self.keep()
        self.run_command("touch", "file")
        self.file.chmod(0o600)
        self.file.rename(self.folder / "ckpt")
        self.keep(READ.format("ckpt"))
        self.run_command("touch", "ckpt")
        self.epilogs()
        self.assert_whole(MIB, self.folder / "ckpt")

    def test_a_restored_backup_is_never_overwritten(self):
        backup = self.folder / "backup"
        backup.write_bytes(b"b" * MIB)
        self.keep()
        self.run_command("cp", "-p", backup, "file")
        self.assert_one_message(self.keep("assert read() == b'b' * MIB"), self.file, "changed by someone else")
        self.drain()
        self.assertTrue(self.file.read_bytes() == backup.read_bytes())

    def test_logs_that_would_have_to_be_rebuilt_never_land_on_a_rewritten_file(self):
        self.keep("file = create(); rank == 0 and write(file, MIB, alone=True); file.Close()", redundancy=1)
        self.lose(0)
        self.file.write_bytes(b"theirs")
        self.keep("assert read() == b'theirs'", ranks=2, nodes=[1, 2])
        self.assertEqual(self.file.read_bytes(), b"theirs")

    def test_a_copy_is_refused_until_it_is_written_anew(self):
        self.keep()
        self.run_command("cp", "-a", "file", "copy")
        for enable in "true", "false":
            result = self.keep("assert error_of(read, 'copy') != MPI.SUCCESS", enable=enable)
            self.assert_one_message(result, "copy", "incomplete")
        self.keep("file = create('copy'); file.Set_size(0); write(file, MIB); file.Close()\n" + READ.format("copy"))
        self.epilogs()
        for name in "file", "copy":
            self.assert_whole(MIB, self.folder / name)

    def test_an_update_of_the_header_after_close_is_kept(self):
        self.keep("""
            checkpoint(end=MIB)
            if rank == 0:
                with open("file", "r+b") as file:
                    file.write(b"header")
        """, drain="manual")
        self.assertTrue(self.file.read_bytes() == b"header" + content(6, MIB - 6))

    def test_a_file_that_the_program_truncates_with_stdio_keeps_its_new_header(self):
        self.keep("""
            checkpoint(end=MIB)
            if rank == 0:
                Path("file").write_bytes(b"header")
        """, drain="manual")
        self.assertEqual(self.file.read_bytes(), b"header")

    def test_writing_and_renaming_runs_for_ever_in_a_pool_of_three_checkpoints(self):
        step = "checkpoint('next', 8 * MIB); os.rename('next', 'ckpt')"
        options = {"ranks": 1, "nodes": 1, "size": "28M", "report": "json"}
        for code in f"for _ in range(8): {step}", *[step] * 4:
            files = self.report(self.keep(code, **options))["files"]
            self.assertEqual(sum(file["bytes_drained"] > MIB for file in files), 0)
        self.assertEqual([file["path"] for file in self.files_on(0)], [str(self.folder / "ckpt")])
        self.epilogs(0)
        self.assert_whole(8 * MIB, self.folder / "ckpt")

    def test_discard_takes_only_the_stale_log_of_a_name(self):
        alone = {"ranks": 1, "nodes": 1}
        self.keep("checkpoint(end=2 * MIB)", **alone)
        self.file.write_bytes(b"theirs")
        self.keep(**alone)
        self.assertEqual(len(self.files_on(0)), 2)
        self.assertIn("stale", self.on_node(0, "discard", "file").stdout)
        self.epilogs(0)
        self.assert_whole(MIB)
        self.assert_only("file")
