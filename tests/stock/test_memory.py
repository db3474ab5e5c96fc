"""The pool is a staging window: it takes little memory, and gives it back."""

import time

import cluster
from defaults import PMEMBB, DefaultsTest
from jobs import MIB
from program import content
from writes import Writes


class Memory(DefaultsTest):
    def peak_until(self, job, flag):
        peak = 0
        deadline = time.monotonic() + 4 * cluster.PATIENCE
        while not (self.folder / flag).exists() and not job.has_ended() and time.monotonic() < deadline:
            peak = max(peak, cluster.pool_bytes())
            time.sleep(0.01)
        job.await_flag(self.folder / flag)
        return max(peak, cluster.pool_bytes())

    def test_a_dense_checkpoint(self):
        piece, stretch = 3000, 3000 * 1024
        stretches = 700 if PMEMBB else 70  # 2 GiB. The stock component has no pool, so a tenth shows as much.
        job = self.start(f"""
            file = create()
            data = content(0, {stretch})
            offsets = range(rank * {piece}, {stretch}, {2 * piece})
            pieces = [(offset, data[offset:offset + {piece}]) for offset in offsets]
            for base in range(0, {stretches * stretch}, {stretch}):
                for offset, data in pieces:
                    file.Write_at(base + offset, data)
                if base % {10 * stretch} == 0:
                    world.allreduce(0)  # A rank that is far ahead of the other writes sparse data. This ends no burst.
            file.Close()
            raise_flag("closed")
            await_flag()
        """, on=(0, 0))
        self.assertLessEqual(self.peak_until(job, "closed"), 256 * MIB)
        cluster.wait_until(lambda: cluster.pool_bytes() <= 64 * MIB, "the pool to shrink", seconds=5)
        (self.folder / "flag").touch()
        job.wait()
        self.assertEqual(self.file.stat().st_size, stretches * stretch)
        expected = content(0, stretch)
        with self.file.open("rb") as file:
            self.assertTrue(all(file.read(stretch) == expected for _ in range(stretches)), "the file holds other bytes")

    def test_sparse_data_stays_within_the_cgroup(self):
        """The limit is only claimed, by files that are laid over those of both versions of cgroups."""
        claim = f"""
            mount -t tmpfs cgroup /sys/fs/cgroup; cd /sys/fs/cgroup; mkdir memory
            echo {64 * MIB} | tee memory.max >memory/memory.limit_in_bytes
        """
        with cluster.mounted("/sys/fs/cgroup", claim):
            job = self.start("""
                file, write = open_for(WritesThroughView("sparse", 40_000, 4000, 8000), 0)
                write()
                file.Close()
                raise_flag("closed")
            """, on=(0,))
            self.assertLessEqual(self.peak_until(job, "closed"), 32 * MIB)
            job.wait()
        self.assert_holds(Writes("sparse", 40_000, 4000, 8000).image())

    def test_500_small_open_files(self):
        job = self.start("""
            files = [create(f"file {n}") for n in range(500)]
            for n, file in enumerate(files):
                for offset in range(8 * rank, 160, 16):
                    file.Write_at(offset, NOISE[n + offset:n + offset + 8])
            world.allreduce(0)
            raise_flag("written")
            await_flag()
            for file in files:
                file.Close()
        """, on=(0, 0))
        self.assertLessEqual(self.peak_until(job, "written"), 16 * MIB)
        (self.folder / "flag").touch()
        job.wait()
        for n in range(500):
            self.assert_holds(content(n, 160), f"file {n}")
