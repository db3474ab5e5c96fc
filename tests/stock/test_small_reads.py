"""Many small reads of a finished file, which pmembb serves from a mapping."""

from defaults import PMEMBB, DefaultsTest, OneJobTest

# Each rank makes a file, and reads until pmembb has mapped it.
PREPARE = f"""
    image = bytes(byte or 1 for byte in program.content(0, 300000))
    Path(f"file{{rank}}").write_bytes(image)
    file = MPI.File.Open(MPI.COMM_SELF, f"file{{rank}}")
    descriptor = os.open(f"file{{rank}}", os.O_RDWR)

    def is_mapped():
        return str(Path(f"file{{rank}}").resolve()) + "\\n" in Path("/proc/self/maps").read_text()

    def read_all(piece=250):
        for offset in range(0, 300000, piece):
            target, status = bytearray(b"?" * piece), MPI.Status()
            file.Read_at(offset, target, status)
            expected = os.pread(descriptor, piece, offset)
            assert status.Get_count() == len(expected) and target == expected.ljust(piece, b"?"), offset

    read_all()
    assert is_mapped() == {PMEMBB}
"""


def after_reading(code):
    return PREPARE + code.replace("\n        ", "\n")


class Changes(OneJobTest):
    def check(self, code):
        self.on_ranks(after_reading(code) + "\n    file.Close()\n    assert not is_mapped()")

    def test_a_write_shows_at_once(self):
        self.check("""
            for offset in range(7, 300000, 9973):
                os.pwrite(descriptor, b"new", offset)
                assert read_at(file, offset - 1, 5) == image[offset - 1:offset] + b"new" + image[offset + 3:offset + 4]
        """)

    def test_a_file_that_shrinks_gives_short_reads(self):
        for size in 200001, 8192, 0:
            with self.subTest(size):
                self.setUp()
                self.check(f"""
            os.ftruncate(descriptor, {size})
            read_all()
        """)

    def test_zeros_are_not_the_end(self):
        self.check("""
            os.ftruncate(descriptor, 100000)
            os.ftruncate(descriptor, 290001)
            read_all()
        """)

    def test_a_file_that_grows_is_read_to_its_end(self):
        self.check("""
            os.pwrite(descriptor, image, 300000)
            assert b"".join(read_at(file, offset, 250) for offset in range(0, 700000, 250)) == 2 * image
        """)


class Signals(DefaultsTest):
    def test_a_program_may_take_or_block_the_signal(self):
        for call in "signal.signal(signal.SIGBUS, signal.SIG_DFL)", "signal.pthread_sigmask(0, [signal.SIGBUS])":
            with self.subTest(call):
                self.job(after_reading(f"""
            {call}
            os.ftruncate(descriptor, 100)
            assert read_at(file, 200000, 250) == b""
            read_all()
        """), on=(0,))

    def test_the_programs_own_bus_error_still_ends_it(self):
        result = self.job(after_reading("""
            import mmap
            own = mmap.mmap(descriptor, 0)
            os.ftruncate(descriptor, 0)
            own[100000]
        """), on=(0,), ok=False)
        self.assertIn("Bus error", result.stdout + result.stderr)
