"""Patterns whose memory or traffic must not grow faster than their data. Their times are for bench/sweep."""

from jobs import JobTest, one_node, several_nodes

# Rewrites 500 slots in turn, and now and then appends a piece that stays.
REWRITE = """
file, image, most = create(comm=MPI.COMM_SELF), bytearray(500 * 4000), 0
for step in range(40000):
    offset = len(image) if step % 50 == 49 else step % 500 * 4000
    image[offset:offset + 4000] = piece = content(step, 4000)
    file.Write_at(offset, piece)
    most = max(most, os.stat(next(Path(pool).iterdir())).st_blocks * 512) if step % 500 == 0 else most
Path("expected").write_bytes(image)
"""


class Overwriting(JobTest):
    def rewrite(self, rest, ok=True, **settings):
        self.job(f"pool = {self.pool!r}\n{REWRITE}\n{rest}", ranks=1, size="512M", ok=ok, **settings)

    def assert_as_expected(self):
        self.assertTrue(self.file.read_bytes() == (self.folder / "expected").read_bytes())

    @one_node
    def test_a_deferred_log_gives_the_space_back_without_a_drain(self):
        self.rewrite("""
assert most < 48 * MIB, most
assert os.path.getsize("file") == 0 and read() == image
Path("passed").touch()
die()
""", drain="keep", ok=False)
        self.assertTrue((self.folder / "passed").exists())
        self.drain()
        self.assert_as_expected()

    @one_node
    def test_a_burst_to_a_few_distant_places_stays_in_its_window(self):
        self.job(f"""
            file, most = create(), 0
            file.Set_view(0, MPI.BYTE, MPI.BYTE.Create_contiguous(1000).Create_resized(0, MIB).Commit())
            piece, logged = bytearray(content(0, 100000)), counter("bytes_logged")
            for step in range(3000):
                piece[:4] = step.to_bytes(4)
                file.Write_at(0, piece)
            assert logged() > 200 * MIB
            assert os.stat(next(Path({self.pool!r}).iterdir())).st_blocks * 512 < 96 * MIB
            file.Close()
            with open("file", "rb") as real:
                assert real.read(1000) == piece[:1000]
        """, ranks=1, size="512M")

    @several_nodes
    def test_interleaved_records_that_are_written_twice_drain_in_few_round_trips(self):
        for drain in "sync", "manual":
            self.job("""
                def packets():
                    return int(Path("/sys/class/net/eth0/statistics/tx_packets").read_text())
                file = create()
                file.Set_view(rank * 64, MPI.BYTE, MPI.BYTE.Create_contiguous(64).Create_resized(0, 128).Commit())
                file.Write_at(0, bytes(640000))
                for index in random.sample(range(10000), 10000):
                    file.Write_at(index * 64, content((2 * index + rank) * 64, 64))
                before = packets()
                file.Set_info(info(drain="sync"))
                file.Close()
                assert packets() - before < 1000, packets() - before
            """, drain=drain, size="256M")
            self.assert_whole(1280000)
            self.file.unlink()
