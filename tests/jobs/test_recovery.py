"""Dead jobs, failing file systems and damaged pools."""

import errno
import json
import shlex
from pathlib import Path

from jobs import MIB, NODES, JobTest, one_node, several_nodes
from program import content


class AfterACrash(JobTest):
    def setUp(self):
        super().setUp()
        self.job("file = create(); write(file); die()", drain="manual", ok=False)

    def test_the_next_job_finds_the_data_and_finishes(self):
        self.job("assert read() == content(0, 4 * MIB)", ranks=3)
        self.assert_whole()

    def test_the_command_finishes_under_a_new_name(self):
        pending = [(file["path"], file["job_alive"]) for file in self.pending_files()]
        self.assertEqual(pending, [(str(self.file), False)])
        self.file.rename(self.folder / "renamed")
        self.drain()
        self.assert_whole(path=self.folder / "renamed")
        self.assertEqual(self.pending_files(), [])

    def test_a_file_moved_elsewhere_is_found(self):
        moved = self.folder / "archive" / "moved"
        moved.parent.mkdir()
        self.file.rename(moved)
        self.drain()
        self.assert_whole(path=moved)

    def assert_not_replayed(self, why):
        self.assert_one_message(self.drain(self.file, ok=False), self.file, why)
        self.job("assert read() == b'theirs'")
        self.assert_one_message(self.drain(self.file, ok=False), self.file, why)
        self.assertEqual(self.file.read_bytes(), b"theirs")
        self.drain(self.file, "--into", "saved")
        self.assert_whole(path=self.folder / "saved")

    def test_a_rewritten_file_is_left_alone(self):
        self.file.write_bytes(b"theirs")
        result = self.drain()
        self.assertIn("changed by someone else", result.stdout + result.stderr)
        self.assert_not_replayed("changed by someone else")

    def test_a_replaced_file_is_left_alone(self):
        self.file.unlink()
        self.file.write_bytes(b"theirs")
        self.assert_not_replayed("replaced")

    def test_discard_accepts_the_file_as_it_is(self):
        self.pmembb("discard", "file")
        self.assertEqual(self.pending_files(), [])
        self.job("assert read() == b''")
        self.pmembb("discard", "file", ok=False)

    @several_nodes
    def test_after_one_nodes_drain_a_job_there_names_the_other(self):
        self.pmembb("drain")
        self.assert_one_message(self.job("assert error_of(read) == MPI.ERR_FILE_IN_USE", nodes=1), "node1")
        self.job("assert read() == content(0, 4 * MIB)")
        self.assert_whole()


class AfterKeep(JobTest):
    def setUp(self):
        super().setUp()
        self.job("checkpoint()", drain="keep")

    @several_nodes
    def test_logs_that_do_not_overlap_drain_one_node_at_a_time(self):
        self.pmembb("drain", prefix=["nodes", "--shell", "node1"])
        self.job("assert error_of(read) == MPI.ERR_FILE_IN_USE", ranks=1, path=self.folder)
        self.pmembb("drain")
        self.assert_whole()

    @one_node
    def test_damage_is_reported_and_kept_out_of_the_file(self):
        with next(Path(self.pool).iterdir()).open("r+b") as pool:
            pool.seek(pool.read().index(content(50000, 5000)) + 100)
            pool.write(b"rot")
        verdict = json.loads(self.pmembb("verify", "--json", ok=False).stdout)["pools"][0]["files"][0]
        self.assertEqual(verdict["damage"], [{"first": 50000, "end": 55000, "exact": True}])
        self.assert_one_message(self.job("assert error_of(read) == MPI.ERR_IO"), self.file, "50000 to 54999")
        self.assert_one_message(self.drain(ok=False), self.file, "50000 to 54999")
        self.assertTrue(self.file.read_bytes() == content(0, 50000) + bytes(5000) + content(55000, 4 * MIB - 55000))
        self.job("assert error_of(read) == MPI.ERR_IO")


class FailingFileSystem(JobTest):
    def finish_as_told(self, result):
        self.assert_one_message(result, self.file, "pmembb drain")
        words = shlex.split(self.messages(result)[0].split("nodes: ")[1])
        self.run_command(*(self.mpiexec(NODES) if NODES > 1 else []), *words)
        self.assert_whole()

    def test_sync_fails_on_every_rank_and_succeeds_once_there_is_room(self):
        for number, error in (errno.ENOSPC, "NO_SPACE"), (errno.EDQUOT, "QUOTA"), (errno.EIO, "IO"):
            self.job(f"""
                file = create()
                burst(file)
                assert error_of(file.Sync) == MPI.ERR_{error}
                assert "pmembb drain" in file.Get_info()["pmembb_status"]
                os.environ["PMEMBB_TEST_FAULT"] = ""
                file.Sync()
                assert whole()
            """, ranks=3, fault=number)
            self.file.unlink()

    def test_a_lone_write_fails_by_itself(self):
        result = self.job("""
            file = create()
            assert error_of(file.Write_at, 2 * MIB, b"lone") == MPI.ERR_NO_SPACE
            file.Close()
        """, fault=errno.ENOSPC)
        self.assertNotIn("pmembb drain", result.stderr)

    def test_close_aborts_rather_than_pretend(self):
        code = "file = create(); burst(file); file.Close(); Path('believed').touch()"
        result = self.job(code, fault=errno.ENOSPC, ok=False)
        self.assertFalse((self.folder / "believed").exists())
        self.finish_as_told(result)

    def test_finalize_aborts_rather_than_pretend(self):
        self.finish_as_told(self.job("checkpoint()", drain="manual", fault=errno.EIO, ok=False))

    def test_the_programs_handler_takes_the_failure(self):
        for mode in "sync", "manual":
            result = self.job(f"""
                mpi = ctypes.CDLL("libmpi.so.40")
                @ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int))
                def handler(file, code):
                    Path(f"told {mode} {{rank}} {{code[0] == MPI.ERR_NO_SPACE}}").touch()
                handle = ctypes.c_void_p()
                mpi.MPI_File_create_errhandler(handler, ctypes.byref(handle))
                file = create()
                mpi.MPI_File_set_errhandler(ctypes.c_void_p(MPI._handleof(file)), handle)
                burst(file)
                file.Close()
                MPI.Finalize()
            """, drain=mode, fault=errno.ENOSPC)
            self.assertEqual(len(list(self.folder.glob(f"told {mode} ? True"))), 2, result.stderr)
            self.drain()
            self.assert_whole()

    def test_a_background_failure_reaches_the_next_sync(self):
        self.job("""
            file = create(drain="background")
            write(file)
            wait_until(lambda: error_of(file.Sync) == MPI.ERR_QUOTA)
            os.environ["PMEMBB_TEST_FAULT"] = ""
            file.Close()
        """, fault=errno.EDQUOT)
        self.assert_whole()

    def test_a_write_fails_only_when_the_log_is_full_too(self):
        self.job("""
            file = create(drain="manual")
            file.Write_at(2 * MIB + rank * MIB, content(2 * MIB + rank * MIB, MIB))
            write(file, end=2 * MIB)
            world.Barrier()  # Either rank can fill the log by itself.
            assert error_of(write, file, 80 * MIB) == MPI.ERR_NO_SPACE
            world.Barrier()
            os.environ["PMEMBB_TEST_FAULT"] = ""
            file.Set_size(4 * MIB)
            file.Close()
        """, fault=errno.ENOSPC)
        self.assert_whole()

    def test_short_and_interrupted_calls_lose_nothing(self):
        self.job("checkpoint()", fault="flaky")
        self.assert_whole()
