"""pmembb on emulated persistent memory and Soft-RoCE. Runs on the host, under tests/rigs/guests."""

import mmap
import os
import re
import struct
import subprocess
import time
import unittest
from pathlib import Path

GUESTS = Path(os.environ["GUESTS"])
SHARED = GUESTS / "shared"
CHECKPOINT = SHARED / "checkpoint"
DEVDAX = "/dev/dax0.0"
MIB = 1 << 20
CANNOT_REGISTER = "rxe0 on guest0 cannot register the pool: pages of a file system cannot be pinned"

# What strided-checkpoint writes with two ranks.
WORD = re.compile(rb"CKPT(.{4})", re.DOTALL)
BLOCK_WORDS = 125
FILE_WORDS = 2 * 1024 * BLOCK_WORDS
EXPECTED = b"".join(b"CKPT" + struct.pack("<I", word) for word in range(FILE_WORDS))


def words_in(data):
    return {int.from_bytes(number, "little") for number in WORD.findall(data)}


def words_of(rank):
    return {word for word in range(FILE_WORDS) if word // BLOCK_WORDS % 2 == rank}


def devdax(guest):
    """The memory behind the guest's /dev/dax0.0."""
    with open(GUESTS / f"devdax{guest}.img", "r+b") as image:
        return mmap.mmap(image.fileno(), os.fstat(image.fileno()).st_size - 4 * MIB, offset=2 * MIB)


class Capture:
    """The frames between the guests from now on."""

    PCAP_HEADER = 24
    RECORD = struct.Struct("<8xI4x")
    READ_RESPONSES = range(0x0D, 0x11)

    def __init__(self):
        self.earlier = len(self.all_frames())

    def all_frames(self):
        data = (GUESTS / "link.pcap").read_bytes()
        frames = []
        at = self.PCAP_HEADER
        while at + self.RECORD.size <= len(data):
            (length,) = self.RECORD.unpack_from(data, at)
            at += self.RECORD.size + length
            frames.append(data[at - length:at])
        return frames

    def is_read_response(self, frame):
        ipv4_udp = frame[12:14] == b"\x08\x00" and frame[23] == 17
        return ipv4_udp and int.from_bytes(frame[36:38], "big") == 4791 and frame[42] in self.READ_RESPONSES

    def words(self):
        """The checkpoint's words that answered RDMA READs, and those that travelled in any other way."""
        by_read, otherwise = set(), set()
        for frame in self.all_frames()[self.earlier:]:
            (by_read if self.is_read_response(frame) else otherwise).update(words_in(frame))
        return by_read, otherwise


def start(*command):
    return subprocess.Popen(["guests", "--on", "0", "timeout", "90", *command], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def on_both(*command):
    return ("mpiexec", "-H", "guest0,guest1", "--map-by", "ppr:1:node", *command)


def job(scenario, **settings):
    options = [word for name, value in settings.items() for word in ("--mca", f"io_pmembb_{name}", value)]
    return on_both("--mca", "io", "pmembb", *options, "strided-checkpoint", scenario, CHECKPOINT.name)


def prolog(user):
    script = Path(__file__).resolve().parents[2] / "examples/slurm/prolog"
    return ("env", f"SLURM_JOB_UID={user}", "SLURM_JOB_ID=1", f"OMPI_MCA_io_pmembb_path={DEVDAX}",
            "sh", "-c", 'mkdir -p /var/log && "$0" || { cat /var/log/pmembb.log; false; }', script)


class GuestsTest(unittest.TestCase):
    def setUp(self):
        for path in SHARED.iterdir():
            path.unlink()
        for guest in 0, 1:
            with devdax(guest) as device:
                device.write(bytes(len(device)))

    def succeed(self, *command):
        process = start(*command)
        output, _ = process.communicate()
        self.assertEqual(process.returncode, 0, output)
        return output

    def assert_refused(self, reason, *command):
        process = start(*command)
        output, _ = process.communicate()
        self.assertNotIn(process.returncode, (0, 124), output)
        self.assertNotIn("signal", output.lower())
        self.assertRegex(output, f"(?m)^pmembb: .*{reason}")

    def assert_checkpoint_is_whole(self):
        self.assertTrue(CHECKPOINT.read_bytes() == EXPECTED, "the real file differs from what was written")

    def assert_logged_on_devdax(self):
        for guest in 0, 1:
            with devdax(guest) as device:
                self.assert_nearly_all(words_of(guest), words_in(device))

    def assert_nearly_all(self, expected, found):
        """A word that is split between two frames or records is not recognised."""
        self.assertGreater(len(expected & found), 0.99 * len(expected))

    def test_checkpoint_on_devdax_drains_by_rdma_reads(self):
        for mode in "sync", "manual":
            with self.subTest(mode):
                self.setUp()
                capture = Capture()
                output = self.succeed(*job("close", path=DEVDAX, drain=mode, require_rdma="true"))
                self.assertIn("pmembb_medium=devdax\npmembb_transport=rdma\n", output)
                self.assert_logged_on_devdax()
                self.assert_checkpoint_is_whole()
                by_read, otherwise = capture.words()
                # Whichever node writes a part of the file needs the other node's half of that part.
                self.assertGreater(len(by_read), 0.49 * FILE_WORDS)
                self.assertEqual(len(otherwise), 0)

    def test_background_drain_moves_devdax_by_rdma_reads_while_all_ranks_sleep(self):
        # The rate leaves nearly all of the drain until both ranks have left MPI.
        with start(*job("sleep", path=DEVDAX, drain="background", drain_rate="400K")) as sleeping:
            def await_true(condition):
                while not condition():
                    if sleeping.poll() is not None:
                        self.fail(sleeping.stdout.read())
                    time.sleep(0.05)
            await_true(lambda: (SHARED / "asleep0").exists() and (SHARED / "asleep1").exists())
            capture = Capture()
            await_true(lambda: CHECKPOINT.read_bytes() == EXPECTED)
            by_read, otherwise = capture.words()
            (SHARED / "resume").touch()
            output, _ = sleeping.communicate()
        self.assertEqual(sleeping.returncode, 0, output)
        self.assertNotIn("pmembb: ", output)
        self.assertGreater(len(by_read), 0.4 * FILE_WORDS)
        self.assertEqual(len(otherwise), 0)

    def test_remote_read_completes_while_the_owner_sleeps(self):
        capture = Capture()
        self.succeed(*job("read-from-sleeper", path=DEVDAX, drain="keep"))
        self.assertLessEqual(len(words_in(CHECKPOINT.read_bytes())), (4096 + 64) // 8, "the data left the log")
        self.assert_nearly_all(words_of(1), capture.words()[0])

    def test_fsdax_works_although_the_nic_cannot_register_it(self):
        output = self.succeed(*job("close", path="/fsdax", drain="manual"))
        self.assertRegex(output, "pmembb_medium=fsdax\npmembb_transport=(software|messages)\n")
        self.assertRegex(output, f"(?m)^pmembb: .*{CANNOT_REGISTER}")
        self.assert_checkpoint_is_whole()

    def test_require_rdma_fails_on_fsdax_with_the_reason(self):
        self.assert_refused(CANNOT_REGISTER, *job("close", path="/fsdax", require_rdma="true"))

    def test_foreign_device_is_refused_and_untouched(self):
        with devdax(0) as device:
            device[33 * MIB + 5:33 * MIB + 12] = b"foreign"
            before = device[:]
            self.assert_refused(DEVDAX, "pmembb", "format", "--path", DEVDAX)
            output = self.succeed(*job("close", path=DEVDAX))
            self.assertRegex(output, f"(?m)^pmembb: .*{DEVDAX}.*The stock component takes the files")
            self.assert_checkpoint_is_whole()
            self.assertTrue(device[:] == before, "the device was changed")

    def test_a_device_serves_one_user_at_a_time_and_is_erased_between_them(self):
        stage = ("setpriv", "--reuid=61001", "--regid=61001", "--clear-groups",
                 "pmembb", "stage", "--path", DEVDAX, "/etc/passwd")
        self.addCleanup(self.succeed, "sh", "-c", f"chown 0 {DEVDAX} && chmod 600 {DEVDAX}")
        self.succeed("chmod", "666", DEVDAX)
        self.assert_refused("other users may write", *stage)
        self.succeed("chmod", "600", DEVDAX)
        with devdax(0) as device:
            self.succeed(*prolog(61001))
            self.succeed(*stage)
            self.assertNotEqual(device.find(b"root:", 0), -1)
            self.succeed(*prolog(61002))
            self.assertEqual(device.find(b"root:", 0), -1)
        self.assertEqual(self.succeed("stat", "--format=%u %a", DEVDAX), "61002 600\n")

    def test_killed_guests_are_drained_from_devdax_after_a_reboot(self):
        with start(*job("await-death", path=DEVDAX, drain="manual")) as doomed:
            while not (SHARED / "synced").exists():
                if doomed.poll() is not None:
                    self.fail(doomed.stdout.read())
                time.sleep(0.1)
            subprocess.run(["guests", "--power-cycle"], check=True)
        self.assertEqual(words_in(CHECKPOINT.read_bytes()[4096:-64]), set(), "the data left the log before the kill")
        self.assert_refused("claim to be root's", "pmembb", "drain", "--path", DEVDAX)
        self.succeed("chown", "61001", DEVDAX)
        self.assert_refused("holds data of user 0", "pmembb", "drain", "--path", DEVDAX)
        self.assert_refused("holds data of user 0", *prolog(61002))
        self.succeed("chown", "0", DEVDAX)
        self.succeed(*on_both("-x", "PMEMBB_TRUST_DEVICE=1", "pmembb", "drain", "--path", DEVDAX))
        self.assert_checkpoint_is_whole()
