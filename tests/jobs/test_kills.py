"""Kills real jobs at random moments, and their recovery too. KILLS says how many, and FIRST_SEED which."""

import os
import random
import signal
import tempfile

from jobs import NODES, JobTest


class Kills(JobTest):
    def test_every_returned_write_survives(self):
        first = int(os.environ.get("FIRST_SEED", 1))
        for seed in range(first, first + int(os.environ.get("KILLS", 8))):
            with self.subTest(seed=seed):
                self.setUp()
                self.kill_and_recover(seed)
                self.doCleanups()

    def kill_and_recover(self, seed):
        dice = random.Random(seed)
        # The ranks map this, which GlusterFS would not keep equal between nodes.
        (self.folder / "file.acks").symlink_to(self.enterContext(tempfile.NamedTemporaryFile()).name)
        self.file.touch()  # The kill may come before the open.
        if NODES > 1 and seed % 2 == 0:
            self.pool = "/dev/shm"  # Each node's own.
        mode = dice.choice(["sync", "background", "manual", "keep"])
        size = dice.choice(["1M", "4M", "32M"])
        # By the clock, which finds any instruction, or at a system call, which finds the steps of a drain.
        delay, fault = dice.choice([(dice.randrange(1, 60000), None), (900000, f"kill:{dice.randrange(3, 400)}")])
        job = self.mpiexec(dice.choice([2, 3]), fault, drain=mode, size=size)
        self.assertEqual(self.run_command(*job, "victim", "write", "file", seed, delay, ok=None).returncode,
                         128 + signal.SIGKILL)
        self.drain(fault=f"kill:{dice.randrange(3, 40)}", ok=None)
        if dice.random() < 0.4:
            self.run_command(*self.mpiexec(2, size=None), "victim", "read", "file", seed)
        self.drain()
        # GlusterFS keeps this node's old pages of bytes that another node has rewritten, if this one wrote last.
        with self.file.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.run_command("victim", "check", "file", seed)
        self.assertEqual((os.listxattr(self.file), self.pending_files()), ([], []))
