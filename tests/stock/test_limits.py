"""A job runs under any limit that the stock component runs under."""

import cluster
from defaults import DefaultsTest
from jobs import MIB
from program import content
from writes import KINDS, VIEW, Writes

# All of these stay below 512 KiB.
SMALL_FILES = """
    for kind in Writes("four bytes", 1, 4, 4), RUN, WritesThroughView("view", 1000, PIECE, 2 * PIECE):
        save(kind, str(kind))
        assert holds(str(kind), kind.image()) and read(str(kind)) == kind.image(), kind
"""


class Ulimit(DefaultsTest):
    def limited(self, limit, code, **options):
        """Only the ranks are limited, since mpiexec needs more than they do."""
        self.job(code, prefix=["prlimit", limit], **options)
        self.assert_nothing_is_left()

    def with_1024_descriptors(self, code):
        # Between nodes, the stock component needs a second descriptor for each file's shared pointer.
        self.limited("--nofile=1024", code, on=(0, 0))

    def test_file_size_of_a_gibibyte(self):
        self.limited(f"--fsize={1024 * MIB}", SMALL_FILES)

    def test_file_size_of_half_a_mebibyte(self):
        self.limited(f"--fsize={MIB // 2}", SMALL_FILES)

    def test_no_locked_memory(self):
        # Root ignores this limit unless it gives up the capability.
        self.job(SMALL_FILES, prefix=["prlimit", "--memlock=0", "setpriv", "--bounding-set=-ipc_lock"])

    def test_address_space(self):
        self.limited(f"--as={1024 * MIB}", SMALL_FILES + """
    import mmap
    mmap.mmap(-1, 512 * MIB)  # Most of the space is still the program's.
        """)

    def test_600_open_files(self):
        self.with_1024_descriptors("""
            files = [create(f"file {n}") for n in range(600)]
            for n, file in enumerate(files):
                file.Write_at(4 * rank, content(n + 4 * rank, 4))
            for file in files:
                file.Close()
        """)
        for n in range(600):
            self.assert_holds(content(n, 8), f"file {n}")

    def test_600_open_files_with_shared_pointers(self):
        self.with_1024_descriptors("""
            files = [create(f"file {n}") for n in range(600)]
            for n, file in enumerate(files):
                file.Write_shared(content(n, 4))
            for file in files:
                file.Close()
        """)
        for n in range(600):
            self.assert_holds(2 * content(n, 4), f"file {n}")

    def test_600_open_files_with_bursts(self):
        self.with_1024_descriptors("""
            kind = WritesThroughView("view", 400, 8, 16)
            files, writers = zip(*(open_for(kind, n % 2, f"file {n}", version=n) for n in range(600)))
            for write in writers[rank::2]:
                write()
            for file in files:
                file.Close()
        """)
        for n in range(600):
            self.assert_holds(Writes("view", 400, 8, 16).image(n), f"file {n}")


class DevShm(DefaultsTest):
    def check(self, mount, then="pass"):
        with mount:
            self.job(f"""
                file, write = open_for(VIEW, 0, "first")
                {then}
                if rank == 0:
                    write()
                file.Close()
                for kind in KINDS:
                    save(kind, str(kind))
                checkpoint()
            """)
            self.assert_nothing_is_left()
        self.assert_holds(VIEW.image(), "first")
        for kind in KINDS:
            self.assert_holds(kind.image(), str(kind))
        self.assert_whole()

    def test_tiny(self):
        self.check(cluster.dev_shm("size=64k"))

    def test_smaller_than_the_file(self):
        self.check(cluster.dev_shm("size=2m"))

    def test_full(self):
        script = "mount -t tmpfs -o size=8m shm /dev/shm; fallocate -l 8MiB /dev/shm/full"
        self.check(cluster.mounted("/dev/shm", script))

    def test_filled_while_a_file_is_open(self):
        self.check(cluster.dev_shm("size=32m"), then="os.system('cat /dev/zero >/dev/shm/full 2>/dev/null')")

    def test_read_only(self):
        self.check(cluster.dev_shm("ro"))

    def test_absent(self):
        self.check(cluster.no_dev_shm())
