"""The agents of two nodes drain behind the program together, and a job learns by name of one that it cannot reach."""

import cluster
from defaults import DefaultsTest
from jobs import MIB

BACKGROUND = {"io_pmembb_drain": "background"}


class BehindTheProgram(DefaultsTest):
    def test_interleaved_pieces_are_aggregated_while_every_rank_is_stopped(self):
        job = self.start("""
            file = create()
            write(file, end=8 * MIB, piece=256)
            os.kill(agent(), signal.SIGSTOP)
            file.Close()
            assert not whole(size=8 * MIB)
            world.Barrier()
            Path(f"pids{rank}").write_text(f"{os.getpid()} {agent()}")
            raise_flag(f"closed{rank}")
            kill_self(signal.SIGSTOP)
            calls = int(Path(f"/proc/{agent()}/io").read_text().split("syscw:")[1].split()[0])
            assert calls < 1000, f"16,384 pieces took {calls} calls"
        """, io_pmembb_report="json", **BACKGROUND)
        for rank in 0, 1:
            job.await_flag(self.folder / f"closed{rank}")
        ranks, agents = zip(*(map(int, (self.folder / f"pids{rank}").read_text().split()) for rank in (0, 1)))
        cluster.wait_until(lambda: all(map(cluster.is_stopped, ranks)), "the ranks to stop")
        cluster.resume_all(agents)
        cluster.wait_until(lambda: not cluster.marks(self.file), "the drain")
        self.assert_whole(8 * MIB)
        cluster.resume_all(ranks)
        (figures,) = self.report(job.wait())["files"]
        self.assertAlmostEqual(figures["bytes_read_remotely"], 4 * MIB, delta=MIB / 10)
        self.assertAlmostEqual(figures["bytes_drained"], 8 * MIB, delta=MIB / 10)
        self.assert_nothing_is_left()

    def test_overlapping_writes_are_ordered_without_blocking_the_close(self):
        self.job("""
            blocked = counter("nanoseconds_blocked")
            file = create()
            for turn in range(3):
                if rank == turn % 2:
                    file.Write_at(8192, bytes([turn]) * (4 * MIB - 8192))
                world.Barrier()
            write(file)
            file.Close()
            assert blocked() == 0
            wait_until(lambda: not marks("file"), "the drain")
            assert whole()
        """, **BACKGROUND)

    def test_writes_and_syncs_go_on_during_a_capped_drain_and_a_flush_takes_over(self):
        self.job("""
            blocked, drained = counter("nanoseconds_blocked"), counter("bytes_drained")
            began = time.monotonic()
            file = create(drain_rate="200K")
            file.Write_at(0, bytes(4 * MIB)) if rank == 0 else write(file)
            file.Sync()
            wait_until(lambda: world.allreduce(drained()) > 50_000, "the drain to begin")
            for turn in range(3):
                write(file)
                file.Sync()
                assert read_at(file, 0, 4 * MIB) == content(0, 4 * MIB)
                world.Barrier()
            assert drained() <= 200 * 1024 * (time.monotonic() - began + 1) and not whole()
            assert blocked() < 2e9, "the writers waited for a drain that takes ten seconds"
            file.Set_info(info(flush="wait"))
            assert whole()
        """, **BACKGROUND)

    def test_it_keeps_up_with_writers_that_never_pause(self):
        self.job("""
            file, end, half = create(), 0, MIB // 2
            while not world.allreduce(end > MIB and Path("file").read_bytes()[half:MIB] == content(half, half)):
                write(file, first=end, end=end + 40_000, piece=1000)
                end += 40_000
                assert end < 12 * MIB, "only a full pool would drain it"
                time.sleep(0.01)
            file.Close()
        """, io_pmembb_size="8M", **BACKGROUND)

    def test_a_failure_reaches_the_next_sync_and_names_the_node(self):
        result = self.job("""
            file = create()
            if rank == 1:
                resource.prlimit(agent(), resource.RLIMIT_FSIZE, (MIB, MIB))
            write(file)
            file.Sync()
            while error_of(file.Sync) == MPI.SUCCESS:
                time.sleep(0.05)
            assert "File too large" in file.Get_info()["pmembb_status"]
            file.Close()
        """, **BACKGROUND)
        self.assertRegex(self.messages(result)[0], "on node1, cannot write .*File too large.*pmembb drain")
        self.assert_whole()

    def test_an_idle_agent_sleeps_and_is_small(self):
        self.job("""
            checkpoint(end=32 * MIB)
            wait_until(lambda: not marks("file"), "the drain")
            def switches():
                threads = Path(f"/proc/{agent()}/task").iterdir()
                return [line for t in threads for line in (t / "status").read_text().splitlines() if "ctxt" in line]
            def asleep():
                before = switches()
                time.sleep(1.5)
                return before == switches()
            wait_until(asleep, "the agent to sleep")
            own_kib = int(Path(f"/proc/{agent()}/status").read_text().split("RssAnon:")[1].split()[0])
            assert own_kib < 20 * 1024, own_kib
        """, **BACKGROUND)


class WithoutAnAgent(DefaultsTest):
    def lose_agent(self, number):
        """Rank 1 stays outside MPI, so that it starts no new agent."""
        result = self.job(f"""
            file = create(drain="keep")
            write(file)
            file.Sync()
            if rank == 1:
                os.kill(pid := agent(), {number})
                raise_flag("lost")
                await_flag()
                cluster.resume_all([pid])
            else:
                await_flag("lost")
                assert error_of(read_at, file, 0, MIB) == MPI.ERR_IO
                raise_flag()
            file.Sync()
            assert read_at(file, 0, 4 * MIB) == content(0, 4 * MIB) and not whole()
            file.Set_info(info(flush="wait"))
        """)
        self.assert_one_message(result, "cannot reach pmembb-agent on node1")
        self.assert_whole()

    def test_a_read_from_a_dead_one_fails_by_name_until_its_rank_starts_another(self):
        self.lose_agent("signal.SIGKILL")

    def test_a_read_from_a_stopped_one_fails_by_name_in_bounded_time(self):
        self.lose_agent("signal.SIGSTOP")

    def test_one_that_dies_in_a_background_drain_loses_nothing(self):
        for victim in 0, 1:
            self.job(f"""
                drained = counter("bytes_drained")
                checkpoint(drain_rate="200K")
                wait_until(lambda: drained() > 50_000, "the drain to begin")
                world.Barrier()
                if rank == {victim}:
                    os.kill(agent(), signal.SIGKILL)
                world.Barrier()
                assert not whole()
            """, **BACKGROUND)
            self.assert_whole()
            self.assert_nothing_is_left()
            self.file.unlink()


class Access(DefaultsTest):
    def test_the_agent_is_told_nothing_that_others_could_read(self):
        self.job("""
            checkpoint()
            assert Path(f"/proc/{agent()}/cmdline").read_bytes().count(b"\\0") == 1
            environment = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
            own = set(iter((environment[n] for n in range(100_000)).__next__, None))
            assert set(Path(f"/proc/{agent()}/environ").read_bytes().split(b"\\0")[:-1]) <= own
        """, **BACKGROUND)

    def test_it_keeps_to_the_interfaces_that_mpi_was_told_to_use(self):
        with cluster.second_network("fast", "10.88.0"):
            for parameters in {"btl_tcp_if_include": "10.88.0.0/24"}, {"btl_tcp_if_exclude": "lo,eth0"}:
                self.job("""
                    import subprocess
                    checkpoint()
                    wait_until(lambda: not marks("file"), "the drain")
                    sockets = subprocess.run(["ss", "-Htnp"], capture_output=True, text=True).stdout.splitlines()
                    of_agent = [line for line in sockets if "pmembb-agent" in line]
                    assert of_agent and all(line.count(" 10.88.0.") == 2 for line in of_agent), of_agent
                    world.Barrier()
                """, **parameters, **BACKGROUND)
                self.assert_whole()
                self.file.unlink()
