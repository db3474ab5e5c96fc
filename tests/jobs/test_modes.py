"""The drain modes, the hints that steer them, and what a job reports."""

import os
import struct
import subprocess
from pathlib import Path

from jobs import MIB, NODES, JobTest, as_root, one_node, several_nodes


class Background(JobTest):
    def test_drains_while_the_program_is_outside_mpi(self):
        self.job("checkpoint(); wait_until(whole)", drain="background")
        self.assert_whole()

    def test_sync_mode_starts_before_the_sync(self):
        self.job("file = create(); write(file); world.Barrier(); wait_until(whole); file.Close()")

    def test_overlaps_between_ranks_end_with_the_later_write(self):
        self.job("""
            file = create()
            if rank == 1:
                file.Write_at(0, bytes(4 * MIB))
            world.Barrier()
            write(file)
            file.Close()
            wait_until(whole)
        """, drain="background")

    def test_keeps_to_its_rate_but_a_flush_does_not(self):
        self.job("""
            file = create(drain="background", drain_rate="100 KiB/s")
            began, bytes_drained = time.monotonic(), counter("bytes_drained")
            write(file)
            file.Sync()
            time.sleep(1)
            drained = world.allreduce(bytes_drained())
            assert 0 < drained <= world.size * 102400 * (time.monotonic() - began + 1), drained
            file.Set_info(info(flush="wait"))
            assert whole()
        """)


class Hints(JobTest):
    def test_flush_and_the_status_keys(self):
        self.job(f"""
            file = create(drain=" Manual ")
            write(file)
            file.Sync()
            used = dict(file.Get_info().items())
            assert used["pmembb_drain"] == "manual" and used["pmembb_size"] == str(32 * MIB), used
            assert used["pmembb_medium"] == "{"tmpfs" if NODES == 1 else "disk"}", used
            assert used["pmembb_transport"] == "{"shared-memory" if NODES == 1 else "software"}", used
            assert used["pmembb_status"] == "ok" and abs(int(used["pmembb_pending_bytes"]) - 4 * MIB) < MIB / 10, used
            assert not whole()
            world.Barrier()
            file.Set_info(info(flush="START"))
            wait_until(whole)
            stale = file.Get_info()
            assert "pmembb_flush" not in stale
            file.Set_info(info(flush="wait"))
            file.Set_info(stale)
            assert file.Get_info()["pmembb_pending_bytes"] == "0"
        """)

    def test_set_info_reports_what_is_in_force(self):
        result = self.job("""
            file = create()
            typed = info(drain=" KEEP ", drian="sync")
            file.Set_info(typed)
            assert typed.items() == [("pmembb_drain", " KEEP "), ("pmembb_drian", "sync")]
            assert file.Get_info()["pmembb_drain"] == "keep"
            file.Set_info(typed)
            file.Set_info(info(drain="often"))
            assert file.Get_info()["pmembb_drain"] == "keep" and "often" in file.Get_info()["pmembb_status"]
            assert error_of(file.Sync) == MPI.ERR_INFO_VALUE
            file.Sync()
            assert file.Get_info()["pmembb_status"] == "ok"
        """)
        self.assertEqual([("drian" in line, "often" in line) for line in self.messages(result)],
                         [(True, False), (False, True)])

    def test_differences_between_ranks_are_an_error_on_all(self):
        self.job("""
            file = create()
            file.Set_info(info(drain="keep") if rank == 0 else info())
            write(file)
            assert error_of(file.Sync) == MPI.ERR_NOT_SAME
            file.Set_info(info(flush=["start", "wait"][rank]))
            assert error_of(file.Sync) == MPI.ERR_NOT_SAME
            file.Close()
            assert whole()
        """)

    def test_a_new_file_gets_its_striping(self):
        code = """
            def open_with(path, mode, **hints):
                wanted = MPI.Info.Create()
                wanted.update(hints)
                return MPI.File.Open(world, path, MPI.MODE_CREATE | MPI.MODE_RDWR | mode, wanted)

            file = open_with("file", MPI.MODE_EXCL, striping_unit="2M", striping_factor="16")
            write(file)
            file.Close()
            open_with("file", 0, striping_factor="3").Close()
            assert error_of(lambda: open_with("file", MPI.MODE_EXCL, striping_factor="3")) == MPI.ERR_FILE_EXISTS
            open_with("odd", 0, striping_unit="1000", striping_factor="4", file_perm="0400").Close()
            open_with("plain", 0).Close()
        """
        for fault, expected in (None, []), ("lustre", [(2 << 20, 16), (0, 4)]):
            printed = self.job(code, fault=fault).stdout.split()
            layouts = [struct.unpack("=II16xIHh", bytes.fromhex(line)) for line in printed]
            self.assertEqual(layouts, [(0x0BD10BD0, 0, unit, factor, -1) for unit, factor in expected])
            self.assert_whole()
            self.assertEqual((self.folder / "odd").stat().st_mode & 0o777, 0o400)
            for path in self.folder.iterdir():
                path.unlink()

    def test_settings_as_people_type_them(self):
        (self.folder / "mon pool é").mkdir()
        self.job("checkpoint(); assert not whole()", path="mon pool é/", size=" 0.5 GiB ", drain="Manual")
        self.assertEqual([pool.stat().st_size for pool in (self.folder / "mon pool é").iterdir()], [512 * MIB] * NODES)
        self.assert_whole()

    @several_nodes
    def test_require_rdma_fails_with_the_reason(self):
        result = self.job("pass", require_rdma="true", ok=False)
        self.assert_one_message(result, "io_pmembb_require_rdma", "RDMA device")

    @one_node
    def test_ompi_info_explains_every_setting(self):
        listing = self.run_command("ompi_info", "--param", "io", "pmembb", "--level", 9, "--parsable").stdout
        for name in "path", "size", "drain", "drain_rate", "consistency", "enable", "require_rdma", "report":
            self.assertRegex(listing, f"io_pmembb_{name}:help:.*Accepts")


UNKNOWN, SOME_FUSE = 0x1234, 0x65735546


class FileSystems(JobTest):
    def test_several_nodes_leave_unknown_ones_to_stock(self):
        code = f"""
            for name, comm in ("file", world), ("file", MPI.COMM_SELF), (f"new {{rank}}", MPI.COMM_SELF):
                file = create(name, comm)
                assert ("pmembb_medium" in file.Get_info()) == {NODES == 1}
                write(file, end=MIB)
                file.Close()
        """
        for magic in UNKNOWN, SOME_FUSE:
            self.assertEqual(self.messages(self.job(code, fault=f"magic:{magic}")), [])
            self.assert_whole(MIB)
            self.file.unlink()

    def test_where_clients_may_lack_attributes_a_mark_is_beside_the_file_and_also_moves_with_it(self):
        lustre = f"magic:{0x0BD00BD0}"
        self.job("checkpoint()", drain="keep", fault=lustre)
        self.assertEqual([len(os.listdir(folder)) for folder in self.folder.glob(".pmembb-*")], [1])
        (self.folder / "elsewhere").mkdir()
        moved = self.file.rename(self.folder / "elsewhere/file")
        self.drain(moved, fault=lustre)
        self.assert_whole(path=moved)

    @several_nodes
    def test_a_deferred_mode_that_cannot_be_had_gets_one_line(self):
        result = self.job("checkpoint(); checkpoint(); assert whole()", drain="keep", fault=f"magic:{UNKNOWN}")
        self.assert_one_message(result, "stock component")


class Keep(JobTest):
    def test_later_jobs_of_any_shape_read_and_extend(self):
        self.job("checkpoint(end=2 * MIB)", drain="keep")
        self.job("""
            assert read() == content(0, 2 * MIB) and not whole(size=2 * MIB)
            file = create()
            write(file, first=MIB, piece=777)
            file.Close()
        """, ranks=3, drain="keep")
        self.job("assert read() == content(0, 4 * MIB) and not whole()", ranks=NODES)
        self.job("create().Close(); assert whole()")
        self.assert_whole()

    def test_a_disabled_handle_finds_the_file_whole(self):
        self.job("checkpoint(drain='keep'); file = create(enable='false'); assert whole(); file.Close()")

    def test_a_file_whose_data_is_out_of_reach_does_not_open(self):
        self.job("checkpoint()", drain="keep")
        elsewhere = {"nodes": 1} if NODES > 1 else {"path": self.folder}
        result = self.job("assert error_of(read) == MPI.ERR_FILE_IN_USE", **elsewhere)
        self.assert_one_message(result, "node1" if NODES > 1 else self.pool, "pmembb drain")

    @several_nodes
    def test_small_reads_of_another_node_are_read_ahead(self):
        self.job("""
            file = create(drain="manual")
            write(file, piece=256)
            file.Sync()
            piece, fetched = bytearray(256), counter("bytes_read_remotely")
            for number, offset in enumerate(range((1 - rank) * 256, MIB, 512)):
                file.Read_at(offset, piece)
                assert piece == content(offset, 256)
                if number == 100:
                    assert fetched() > 110 * 256
        """)


class Space(JobTest):
    def test_overwritten_and_deleted_data_is_not_drained(self):
        result = self.job("""
            for name in "file", "file", "deleted", "unlinked":
                checkpoint(name)
            if rank == 0:
                MPI.File.Delete("deleted")
                os.unlink("unlinked")
        """, drain="manual", report="json")
        drained = {Path(file["path"]).name: file["bytes_drained"] for file in self.report(result)["files"]}
        self.assertAlmostEqual(drained.pop("file"), 4 * MIB, delta=4 * 4096)
        self.assertEqual(drained, {"deleted": 4096 + 64, "unlinked": 4096 + 64})  # Both ends.
        self.assertEqual(self.pending_files(), [])

    def test_a_reader_drains_what_it_cannot_index(self):
        code = """
            size = 20000 * 16
            file = create()
            offsets = list(range(rank * 16, size, world.size * 16))
            random.Random(rank).shuffle(offsets)
            for offset in offsets:
                file.Write_at(offset, content(offset, 16))
            file.Close()
            assert read() == content(0, size)
            assert whole(size=size) == {}
            world.Barrier()
        """
        self.job(code.format(False), drain="manual", size="32M")
        self.file.unlink()
        self.job(code.format(True), drain="manual", size="8M")

    def test_a_full_pool_drains_an_older_job_and_the_report_says_what_to_change(self):
        self.job("checkpoint('old', end=MIB)", drain="keep", size="4M")
        result = self.job("checkpoint(end=12 * MIB)", drain="manual", size="4M", report="text")
        self.assert_whole(MIB, self.folder / "old")
        self.assert_whole(12 * MIB)
        self.assertIn("raise io_pmembb_size", result.stderr)

    def test_one_rank_overflows_the_pool_while_the_others_stay_outside_mpi(self):
        self.job("""
            file = create(drain="manual")
            if rank == 0:
                write(file, end=8 * MIB, alone=True)
                other = create("other", MPI.COMM_SELF)
                write(other, alone=True)
                other.Close()
                Path("done").touch()
            wait_until(Path("done").exists)
            file.Close()
        """, ranks=3, size="1M")
        self.assert_whole(8 * MIB)

    def test_two_jobs_share_a_pool(self):
        def start(mine, other):
            code = f"""
                file = create("{mine}", drain="manual")
                write(file, end=MIB)
                Path("{mine}.begun").touch()
                wait_until(Path("{other}.begun").exists)
                write(file, first=MIB)
                file.Close()
            """
            return subprocess.Popen(map(str, self.mpiexec(2, size="2M") + self.program(code)), cwd=self.folder)
        first = start("a", "b")
        while not (self.folder / "a.begun").exists() and first.poll() is None:
            self.pmembb("status")
        self.assertEqual([job.wait(120) for job in [start("b", "a"), first]], [0, 0])
        for name in "ab":
            self.assert_whole(path=self.folder / name)

    @one_node
    def test_more_pending_files_than_descriptors(self):
        self.job("""
            import resource
            resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
            for number in range(300):
                checkpoint(str(number), end=9000)
        """, drain="manual")
        for number in range(300):
            self.assert_whole(9000, self.folder / str(number))

    def in_small_shm(self, script, code):
        """Runs a job with default settings between the two halves of a script, under a /dev/shm of 64 MiB."""
        prefix = ["unshare", "--mount", "sh", "-ec", f"mount -t tmpfs -o size=64M shm /dev/shm; {script}", "sh"]
        return self.run_command(*self.mpiexec(2, path=None, size=None), *self.program(code), prefix=prefix)

    @one_node
    @as_root
    def test_the_default_pool_fits_a_small_shm_and_goes_with_the_job(self):
        result = self.in_small_shm('"$@"; ls /dev/shm', """
            assert len(list(Path("/dev/shm").glob("pmembb*"))) == 1
            checkpoint(end=80 * MIB, drain="manual")
        """)
        self.assertEqual(result.stdout, "")
        self.assert_whole(80 * MIB)

    @one_node
    @as_root
    def test_a_pool_whose_file_system_fills_up_raises_no_signal(self):
        self.in_small_shm('"$@"', """
            file = create(drain="manual")
            write(file, end=MIB)
            world.Barrier()
            if rank == 0:
                os.system("cat /dev/zero >/dev/shm/filler 2>/dev/null")
            wait_until(lambda: os.statvfs("/dev/shm").f_bavail == 0)
            write(file, first=MIB, end=30 * MIB)
            if rank == 0:
                os.unlink("/dev/shm/filler")
            file.Close()
        """)
        self.assert_whole(30 * MIB)

    @one_node
    @as_root
    def test_a_dead_jobs_empty_pool_is_reclaimed(self):
        # Before a job opens a file, it has no agent that would remove the pool.
        result = self.in_small_shm('! "$@"; ls /dev/shm/pmembb* | wc -l; "$@"; ls /dev/shm | grep -c pmembb || :', """
            first = not Path("started").exists()
            world.Barrier()
            Path("started").touch()
            if first:
                die()
        """)
        self.assertEqual(result.stdout.split(), ["1", "0"])
