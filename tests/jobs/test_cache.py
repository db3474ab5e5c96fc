"""`cache`, `prefetch` and `pmembb stage`."""

import json
import os
from pathlib import Path

from jobs import MIB, NODES, JobTest, one_node, several_nodes
from nodes import NodesTest
from program import content

SIZE = 4 * MIB + 1234

# Each rank reads all of the file, in pieces of several sizes. `cached` is how many bytes of that came from the cache.
RESTART = """
from_cache = counter("bytes_read_from_cache")
file = MPI.File.Open(world, path, MPI.MODE_RDONLY, info(**hints))

def read_all():
    data, status, offset, before = bytearray(), MPI.Status(), 0, from_cache()
    for size in [100, 47008, 256, 256, 1000003, 16384, 5] * 5:
        file.Read_at(offset, piece := bytearray(size), status)
        data += piece[:status.Get_count()]
        offset += size
    return data, from_cache() - before
"""


class CacheTest(JobTest):
    def restart(self, code, path="file", hints=None, ranks=2, **options):
        return self.job(f"path, hints = {path!r}, {hints or {}}\n{RESTART}\n{code}\nfile.Close()", ranks, **options)

    def assert_restart(self, cached, **options):
        self.restart(f"data, cached = read_all()\nassert data == Path(path).read_bytes()\nassert {cached}, cached",
                     **options)

    def stage(self, *words, ok=True):
        return self.pmembb("stage", "--size", "32M", *words, ok=ok,
                           prefix=map(str, self.mpiexec(NODES)) if NODES > 1 else ())

    def cached_bytes(self):
        return sum(pool["cached_bytes"] for pool in json.loads(self.pmembb("status", "--json").stdout)["pools"])


class Keeping(CacheTest):
    def test_a_restart_with_other_ranks_reads_a_drained_checkpoint_from_the_pools(self):
        for drain, ranks in ("sync", 3), ("background", 4), ("manual", 2):
            with self.subTest(drain):
                self.job(f"checkpoint('new', {SIZE}); world.Barrier(); rank or os.rename('new', 'file')",
                         drain=drain, cache=" True ")
                self.assert_whole(SIZE)
                self.assert_restart(f"cached == {SIZE}", ranks=ranks)

    def test_each_node_keeps_what_it_wrote_and_the_same_job_reads_it(self):
        self.job("""
            file = create(cache="true")
            file.Write_at(rank * 2 * MIB, content(rank * 2 * MIB, 2 * MIB))
            file.Close()
            from_cache = counter("bytes_read_from_cache")

            def reads_from_cache():
                before = from_cache()
                assert read() == content(0, 4 * MIB)
                return world.allreduce(from_cache() - before) == 8 * MIB
            wait_until(reads_from_cache)
        """)
        self.assertEqual(self.cached_bytes(), 4 * MIB // NODES)

    def test_nothing_is_kept_by_default(self):
        self.job("checkpoint()")
        self.assertEqual(self.cached_bytes(), 0)

    def test_a_posix_write_before_the_close_is_not_undone(self):
        self.job("""
            file = create(cache="true")
            write(file)
            world.Barrier()
            if rank == 0:
                os.pwrite(descriptor := os.open("file", os.O_WRONLY), b"header", 0)
                os.close(descriptor)
            file.Close()
        """)
        self.assertEqual(self.file.read_bytes()[:6], b"header")
        self.assert_restart("cached == 4 * MIB")


class Staged(CacheTest):
    def setUp(self):
        super().setUp()
        self.file.write_bytes(content(0, SIZE))
        self.assertEqual(self.stage("file").stdout, "'file': staged 4.001 MiB\n")

    def test_a_job_reads_it_and_reports_that(self):
        result = self.restart("assert read_all()[0] == content(0, os.path.getsize(path))", report="json")
        self.assertEqual(self.report(result)["files"][0]["bytes_read_from_cache"], 2 * SIZE)

    def test_a_change_that_keeps_the_size_and_the_modification_time_shows(self):
        before = self.file.stat()
        with self.file.open("r+b") as file:
            file.write(b"other")
        os.utime(self.file, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.assert_restart("cached == 0")

    def test_a_change_while_it_is_open_shows_at_the_next_read(self):
        self.restart(f"""
assert read_all() == (content(0, {SIZE}), {SIZE})
other = create()
if rank == world.size - 1:
    other.Write_at(5, b"changed")
world.Barrier()
assert read_all() == (content(0, 5) + b"changed" + content(12, {SIZE} - 12), 0)
other.Close()
""")

    def test_damaged_bytes_come_from_the_file(self):
        for pool in Path(self.pool).glob("*.pool"):
            if (place := pool.read_bytes().find(content(0, 40000)[20000:])) >= 0:
                with pool.open("r+b") as file:
                    file.seek(place)
                    file.write(b"damage")
        self.assert_restart(f"0 < cached < {SIZE}")

    def test_it_gives_way_to_writes_only_when_the_pool_is_full(self):
        keep = "file = create('{}'); write(file, {}, piece=MIB); file.Close()"
        self.job(keep.format("small", 8 * MIB), drain="keep")
        self.assert_restart(f"cached == {SIZE}")
        result = self.job(keep.format("large", (28 * NODES - 8) * MIB), drain="keep", report="json")
        self.assertEqual(self.report(result)["advice"], [])
        self.assert_restart(f"cached < {SIZE}")

    @one_node
    def test_discard_and_delete_drop_it(self):
        self.assertIn("dropped 4.001 MiB from the cache", self.pmembb("discard", "file").stdout)
        self.assertEqual(self.cached_bytes(), 0)
        self.stage("file")
        self.job("MPI.File.Delete('file')", ranks=1)
        self.assertEqual(self.cached_bytes(), 0)

    @one_node
    def test_stage_names_what_it_cannot_load_and_loads_the_rest(self):
        (self.folder / "large").write_bytes(bytes(40 * MIB))
        self.job("checkpoint('undrained')", drain="keep")
        result = self.stage("missing", "large", "undrained", "file", ok=False)
        self.assertEqual(result.stdout, "'file': staged 4.001 MiB\n")
        for line, part in zip(self.messages(result), ["'missing': No such file", "room for only", "not drained yet"],
                              strict=True):
            self.assertIn(part, line)


class Prefetch(CacheTest):
    def test_loads_the_file_while_the_program_is_outside_mpi(self):
        self.file.write_bytes(content(0, SIZE))
        self.restart(f"""
def is_loaded():
    data, cached = read_all()
    assert data == content(0, {SIZE})
    return cached == {SIZE}
wait_until(is_loaded)
""", hints={"prefetch": "true"})


class DefaultPool(NodesTest):
    @several_nodes
    def test_a_default_pool_stays_only_for_what_is_to_be_cached(self):
        self.file.write_bytes(content(0, SIZE))
        code = f"path, hints = 'file', dict(prefetch='on')\n{RESTART}\nwait_until(lambda: read_all()[1])\nfile.Close()"
        for cache, pools in ("false", 0), ("true", 1):
            self.job(code, path=None, cache=cache)
            self.await_agents()
            self.assertEqual(len(list(Path("/dev/shm").glob("*.pool"))), pools)
