"""Kills real jobs at random moments, destroys pools, and recovers. LOSSES says how many jobs, and FIRST_SEED which."""

import os
import random
import signal

from jobs import NODES
from nodes import NodesTest


class LostNodes(NodesTest):
    def test_every_acknowledged_round_survives(self):
        first = int(os.environ.get("FIRST_SEED", 1))
        for seed in range(first, first + int(os.environ.get("LOSSES", 4))):
            self.setUp()
            with self.subTest(seed=seed):
                self.kill_and_recover(seed)
            self.doCleanups()

    def kill_and_recover(self, seed):
        dice = random.Random(seed)
        losses = dice.choice([1, 2])
        nodes = dice.sample(range(NODES), dice.randint(losses + 1, NODES))
        self.file.touch()
        size = dice.choice(["1M", "4M", "32M"])
        job = self.mpiexec(len(nodes) + dice.randrange(2), None, nodes, size=size, redundancy=losses,
                           drain=dice.choice(["background", "manual", "keep"]), redundancy_set=dice.choice([4, 8]))
        result = self.run_command(*job, "checkpointer", "write", "file", seed, dice.randrange(1, 200000), ok=None)
        # A negative status is mpiexec's own, which can crash while it takes a killed job down.
        self.assertIn(result.returncode, [128 + signal.SIGKILL, -signal.SIGSEGV], result.stderr)
        nodes = self.lose_some(dice, nodes, losses)

        if dice.random() < 0.3:
            self.drain_on(nodes, fault=f"kill:{dice.randrange(3, 60)}", ok=None)
            self.await_agents()
        if dice.random() < 0.5:
            # It restores the redundancy, or else drains the file. Either way, more nodes may go.
            job = self.mpiexec(len(nodes) + dice.randrange(3), None, nodes, size=size)
            self.run_command(*job, "checkpointer", "read", "file", seed)
            nodes = self.lose_some(dice, nodes, min(losses, len(nodes) - 1))
        self.drain_on(nodes)
        self.run_command("checkpointer", "check", "file", seed)
        self.assertEqual(os.listxattr(self.file), [])

    def lose_some(self, dice, nodes, count):
        """Returns the survivors and some spares, among which the lost nodes may be, with nothing in their pools."""
        self.lose(*(lost := dice.sample(nodes, count)))
        survivors = [node for node in nodes if node not in lost]
        spares = [node for node in range(NODES) if node not in survivors]
        chosen = survivors + dice.sample(spares, dice.randint(0, count))
        return dice.sample(chosen, len(chosen))
