"""Deferred checkpoints that lose nodes, on five. Jobs write on the first four, and the fifth is a spare."""

from jobs import MIB
from nodes import NodesTest
from program import content

FOUR = [0, 1, 2, 3]
READ = "assert read() == content(0, 4 * MIB)"


class Redundancy(NodesTest):
    def write(self, code="checkpoint()", ranks=4, nodes=4, ok=True, **settings):
        return self.job(code, ranks, ok, nodes=nodes, **{"drain": "keep", "redundancy": 1, **settings})

    def recover(self, *lost, size=4 * MIB):
        self.lose(*lost)
        self.drain_on([node for node in FOUR if node not in lost])
        self.assert_whole(size)

    def spoil(self, node, offset):
        with self.pool_of(node).open("r+b") as pool:
            pool.seek(pool.read().index(content(offset, 5000)) + 100)
            pool.write(b"rot")

    def test_any_one_node_can_be_lost(self):
        for lost in 0, 3:  # The first keeps the charter, and the last does not.
            self.write()
            self.assertLess(self.file.stat().st_blocks * 512, MIB, "it has been drained")
            self.recover(lost)
            self.assert_no_logs()
            self.file.unlink()

    def test_two_nodes_can_be_lost(self):
        self.write(redundancy=2, ranks=6)
        self.recover(0, 2)

    def test_each_set_can_lose_a_node(self):
        self.write(redundancy_set=2)
        self.recover(0, 3)

    def test_a_restart_reads_from_the_logs_and_restores_the_redundancy(self):
        self.write()
        self.lose(1)
        report = self.report(self.job(READ, 7, nodes=[4, 3, 2, 0], report="json"))["files"][0]
        self.assertEqual(report["bytes_drained"], 0)
        self.assertGreaterEqual(report["bytes_rebuilt"], MIB - 5000)
        self.assertEqual(sorted(self.files_on(4)[0]["redundancy"]["set"]), ["node0", "node2", "node3", "node4"])
        self.lose(0)
        self.assertEqual(self.messages(self.job(READ, 3, nodes=[2, 3, 4])), [])  # Without a spare.
        self.lose(4)
        self.drain_on([2, 3])
        self.assert_whole()

    def test_a_restart_on_too_few_nodes_drains(self):
        self.write(nodes=2)
        self.lose(0)
        self.assert_one_message(self.job(READ, nodes=[1]), self.file, "is drained now")
        self.assert_whole()

    def test_a_node_that_comes_back_does_no_harm(self):
        self.write()
        come_back = self.put_away(1)
        self.write("file = create(); file.Write_at(0, bytes(MIB)); file.Close()", 3, nodes=[0, 2, 3])
        come_back()
        self.job("assert read() == bytes(MIB) + content(MIB, 3 * MIB)", 4, nodes=4)
        self.drain_on(FOUR)
        self.assertTrue(self.file.read_bytes() == bytes(MIB) + content(MIB, 3 * MIB))
        self.assert_no_logs()

    def test_too_many_losses_are_named_and_the_rest_is_kept(self):
        self.write("file = create(); file.Write_at(rank * MIB, content(rank * MIB, MIB)); file.Close()")
        come_back = self.put_away(0)
        self.lose(1)
        named = ["'node0' has 1 MiB between bytes 0 and 1048575", "'node1' has 1 MiB between bytes 1048576 and 2097151"]
        self.assert_one_message(self.job("assert error_of(read) == MPI.ERR_FILE_IN_USE", nodes=[2, 3]), *named)
        self.assert_one_message(self.drain_on([4, 2, 3], ok=False), self.file, *named)
        come_back()
        self.recover(1)

    def test_unequal_shares_overwrites_truncation_and_several_files(self):
        self.write("""
            file, other = create(), create("other")
            if rank == 1:
                file.Write_at(0, bytes(5 * MIB))
            file.Sync()
            file.Set_size(4 * MIB)
            for end in MIB, 3 * MIB, 4 * MIB:
                if rank == 2:
                    write(file, end, alone=True)
                if rank == 0:
                    write(other, end // 8, alone=True)
                file.Sync()
                other.Sync()
            die()
        """, ok=False)
        self.recover(2)
        self.assert_whole(MIB // 2, self.folder / "other")

    def test_a_truncation_after_the_close_clips_what_is_rebuilt(self):
        self.write("checkpoint(); rank or os.truncate('file', MIB); die()", ok=False)
        self.recover(3, size=MIB)

    def test_a_file_for_each_rank_by_a_hint(self):
        self.job("""
            file = create(f"file{rank}", MPI.COMM_SELF, drain="keep", redundancy=" 1 ")
            write(file, MIB, alone=True)
            file.Close()
        """, 4, nodes=4)
        self.lose(2)
        self.drain_on([0, 1, 3])
        for rank in FOUR:
            self.assert_whole(MIB, self.folder / f"file{rank}")

    def test_a_handle_without_the_hint_is_covered_too(self):
        self.write("""
            checkpoint(end=MIB)
            if rank == 3:
                file = create(comm=MPI.COMM_SELF, redundancy="0")
                write(file, alone=True)
                file.Close()
            die()
        """, ok=False)
        self.recover(3)

    def test_a_restart_on_more_nodes_can_write(self):
        self.write("checkpoint(end=MIB)")
        self.write(ranks=5, nodes=5)
        self.assertEqual(len(self.files_on(4)[0]["redundancy"]["set"]), 5)
        self.recover(4)

    def test_a_pool_that_fills(self):
        self.write("checkpoint(end=14 * MIB)", size="2M")
        self.recover(1, size=14 * MIB)

    def test_full_pools_are_rebuilt_in_the_place_of_their_parity(self):
        self.write("checkpoint(end=9 * MIB)", size="4M")
        self.assertLess(self.file.stat().st_blocks * 512, MIB, "it has been drained")
        self.recover(1, size=9 * MIB)

    def test_a_background_drain_under_way(self):
        self.write("checkpoint(); time.sleep(0.6); die()", drain="background", drain_rate="500K", ok=False)
        self.assertNotEqual(self.files_on(0), [], "it has been drained")
        self.recover(0)

    def test_damage_is_repaired(self):
        for reader in lambda: self.job(READ, 4, nodes=4), lambda: None:
            self.write()
            self.spoil(2, 10000)
            self.on_node(2, "verify", ok=False)
            reader()
            self.recover()
            self.file.unlink()

    def test_damage_is_repaired_while_the_job_runs(self):
        self.write("""
            checkpoint()
            if rank == 2:
                with next(Path("/dev/shm").glob("*.pool")).open("r+b") as pool:
                    pool.seek(pool.read().index(content(10000, 5000)) + 100)
                    pool.write(b"rot")
            world.Barrier()
        """, drain="manual")
        self.assert_whole()

    def test_damage_beside_a_loss_is_named(self):
        self.write(nodes=3, ranks=3)
        with self.pool_of(2).open("r+b") as pool:
            data = pool.read()
            for offset in range(10000, 4 * MIB - 5000, 15000):
                if (place := data.find(content(offset, 100))) >= 0:
                    pool.seek(place)
                    pool.write(b"rot")
        self.lose(1)
        self.assert_one_message(self.drain_on([0, 2], ok=False), self.file, "is incomplete", "somewhere from")
        self.assertNotEqual(self.files_on(0), [])

    def test_too_few_nodes_drain_at_sync_and_close(self):
        result = self.write("""
            for name in "file", "other":
                file = create(name)
                write(file, MIB)
                file.Sync()
                assert whole(name, MIB)
                write(file)
                file.Close()
                assert whole(name) and not os.listxattr(name)
        """, nodes=2, redundancy=2)
        self.assert_one_message(result, "takes 3 nodes, and the job has 2", "every sync and close")

    def test_what_is_protected_is_shown_and_parity_is_even(self):
        result = self.write("""
            file = create()
            write(file, MIB, piece=65536)
            world.Barrier()  # All have begun, so the agents wait for each.
            write(file, 48 * MIB, MIB, piece=65536)
            assert file.Get_info()["pmembb_protected_bytes"] == "0"
            file.Sync()
            assert file.Get_info()["pmembb_protected_bytes"] == str(48 * MIB)
            assert file.Get_info()["pmembb_redundancy"] == "1"
            file.Close()
        """, report="json")
        self.assertEqual(self.report(result)["files"][0]["bytes_protected"], 48 * MIB)
        for node in FOUR:
            shown = self.files_on(node)[0]["redundancy"]
            self.assertEqual((shown["protected_bytes"], shown["losses_covered"]), (12 * MIB, 1))
            self.assertLess(12 * MIB + shown["parity_bytes"], 1.05 * 16 * MIB)
        self.assertIn("12 MiB protected against the loss of 1 of 4 nodes", self.on_node(0, "status").stdout)

    def test_parity_is_made_while_the_program_writes(self):
        self.write("""
            import json, subprocess
            file = create()
            write(file, 32 * MIB, piece=65536)

            def parity():
                status = subprocess.run(["pmembb", "status", "--json", "--path", "/dev/shm"], capture_output=True)
                return json.loads(status.stdout)["pools"][0]["files"][0]["redundancy"]["parity_bytes"]
            # The agents are told only when a log grows, and give up if others keep it busy.
            for end in range(33 * MIB, 80 * MIB, 8 * MIB):
                time.sleep(0.2)
                if world.allreduce(parity(), MPI.MIN) > MIB:
                    break
                write(file, end + 7 * MIB, end - MIB, piece=65536)
            assert parity() > MIB
            file.Close()
        """)

    def test_parity_goes_with_its_data(self):
        self.write("""
            checkpoint("deleted")
            rank or MPI.File.Delete("deleted")
            checkpoint("unlinked")
            rank or os.unlink("unlinked")
            create("empty").Close()
            checkpoint(drain="background")
            wait_until(lambda: not os.listxattr("file"))
        """)
        self.assert_whole()
        self.assert_no_logs()
