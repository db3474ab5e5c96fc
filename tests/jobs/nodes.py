"""Jobs on chosen nodes of the `nodes` rig, whose pools can be taken away."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from jobs import NODES, JobTest


class NodesTest(JobTest):
    def setUp(self):
        super().setUp()
        self.pool = "/dev/shm"  # Each node's own.
        self.addCleanup(lambda: self.lose(*range(NODES)))

    def pool_of(self, node):
        holder = os.environ["NODE_HOLDERS"].split()[node]
        return Path(f"/proc/{holder}/root/dev/shm/pmembb-{os.geteuid()}-node{node}.pool")

    def await_agents(self):
        deadline = time.monotonic() + 30
        while subprocess.run(["pgrep", "--runstates", "R,S,D", "pmembb-agent"], capture_output=True).returncode == 0:
            self.assertLess(time.monotonic(), deadline, "an agent has outlived its job")
            time.sleep(0.01)

    def lose(self, *nodes):
        self.await_agents()
        for node in nodes:
            self.pool_of(node).unlink(missing_ok=True)

    def put_away(self, node):
        """Returns a function that brings the node's pool back."""
        self.await_agents()
        shutil.move(self.pool_of(node), hidden := self.pool_of(node).with_name("away"))
        return lambda: (self.await_agents(), shutil.move(hidden, self.pool_of(node)))

    def drain_on(self, nodes, ok=True, fault=None):
        return self.pmembb("drain", ok=ok, prefix=map(str, self.mpiexec(len(nodes), fault, nodes)))

    def on_node(self, node, command, *words, ok=True):
        return self.pmembb(command, *words, ok=ok, prefix=["nodes", "--shell", f"node{node}"])

    def files_on(self, node):
        return [file for pool in json.loads(self.on_node(node, "status", "--json").stdout)["pools"]
                for file in pool["files"]]

    def assert_no_logs(self):
        self.await_agents()
        self.assertEqual([file for node in range(NODES) for file in self.files_on(node)], [])
