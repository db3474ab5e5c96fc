"""Pools that earlier releases wrote."""

import fcntl
import os
import shutil
import socket
import struct
from pathlib import Path

from jobs import JobTest, one_node

FIXTURES = Path(__file__).parent.parent / "fixtures"

# From docs/format.md, for format 1 and a pool of 1 MiB.
VERSION, POOL_ID, FILE_ENTRY, PATH_ENTRY = 8, 16, 36864, 49152
FS_IOC_GETVERSION = 0x80087601


def crc(data):
    value = 0xffffffff
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (0x82f63b78 if value & 1 else 0)
    return value


@one_node
class Format1(JobTest):
    def setUp(self):
        super().setUp()
        shutil.unpack_archive(FIXTURES / "format-1.tar.gz", self.folder)
        self.pool = self.folder / "format-1.pool"
        os.chown(self.pool, os.geteuid(), os.getegid())
        (self.folder / "format-1.real").rename(self.file)
        self.expected = (self.folder / "format-1.expected").read_bytes()

    def birth(self):
        with self.file.open("rb") as file:
            try:
                (generation,) = struct.unpack("<Q", fcntl.ioctl(file, FS_IOC_GETVERSION, bytes(8)))
            except OSError:
                generation = 0
        return int(self.run_command("stat", "--format=%.9W", self.file).stdout.replace(".", "")) + generation

    def adopt_the_file(self):
        """No archive keeps an inode. So this points the log at the unpacked file, and marks that as format 1 did."""
        status, pool = self.file.stat(), bytearray(self.pool.read_bytes())
        identity = struct.pack("<QQ", status.st_ino, self.birth())
        struct.pack_into("<16sQ", pool, FILE_ENTRY + 8, identity, status.st_dev)
        struct.pack_into("<Q", pool, FILE_ENTRY + 64, status.st_mtime_ns)
        struct.pack_into("4096s", pool, PATH_ENTRY, bytes(self.file))
        self.pool.write_bytes(pool)
        pool_id, token = (struct.unpack_from("<Q", pool, offset)[0] for offset in (POOL_ID, FILE_ENTRY))
        mark = f"user.pmembb.{crc(identity):x}.{pool_id:x}.{token >> 12:x}.0"
        os.setxattr(self.file, mark, f"{socket.gethostname()}:{self.pool}".encode())

    def assert_drained(self):
        self.assertTrue(self.file.read_bytes() == self.expected, "the real file differs from what was written")
        self.assertEqual((os.listxattr(self.file), self.pending_files()), ([], []))
        self.assertEqual(self.pool.read_bytes()[VERSION], 2)

    def test_the_command_drains_it_into_another_file(self):
        self.pmembb("verify")
        self.pmembb("drain", self.pending_files()[0]["path"], "--into", self.file)
        self.assert_drained()

    def test_the_command_drains_it_by_its_mark(self):
        self.adopt_the_file()
        self.pmembb("drain")
        self.assert_drained()

    def test_the_command_drains_it_on_lustre_where_files_are_now_told_apart_in_another_way(self):
        self.adopt_the_file()
        self.drain(fault=f"magic:{0x0BD00BD0}")
        self.assert_drained()

    def test_a_job_reads_it_and_another_drains_it(self):
        self.adopt_the_file()
        self.job("assert read() == Path('format-1.expected').read_bytes()", size=None, drain="keep")
        self.assertEqual(len(self.pending_files()), 1)
        self.job("create().Close()", size=None)
        self.assert_drained()

    def test_its_mark_stops_a_job_that_lacks_the_pool(self):
        self.adopt_the_file()
        self.assert_one_message(self.job("assert error_of(read) == MPI.ERR_FILE_IN_USE", path=self.folder), self.pool)
