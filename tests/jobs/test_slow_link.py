"""Four nodes, with a slow link between the first two. A drain keeps its traffic off that link."""

import os
import re
import subprocess

from jobs import MIB, JobTest

HOLDERS = os.environ["NODE_HOLDERS"].split()
SIZE = 48 * MIB


def tc(node, words):
    return subprocess.run(["nsenter", "-t", HOLDERS[node], "-n", "tc", *words.split()], check=True, text=True,
                          capture_output=True).stdout


def bytes_on_the_slow_link():
    return sum(int(re.search(r"Sent (\d+)", tc(node, "-s class show dev eth0"))[1]) for node in (0, 1))


class SlowLink(JobTest):
    @classmethod
    def setUpClass(cls):
        for node in 0, 1:
            tc(node, "qdisc add dev eth0 root handle 1: htb")
            tc(node, "class add dev eth0 parent 1: classid 1:1 htb rate 20mbit")
            tc(node, f"filter add dev eth0 parent 1: protocol ip u32 match ip dst 10.77.0.{2 - node} flowid 1:1")

    def check(self, code, **settings):
        before = bytes_on_the_slow_link()
        self.job(code, ranks=4, path=None, size=None, **settings)
        self.assert_whole(SIZE)
        # With four equal aggregators it would carry an eighth of the file. Measuring it takes 256 KiB or so each way.
        self.assertLess(bytes_on_the_slow_link() - before, SIZE / 32)

    def test_ranks_at_the_end_of_the_job(self):
        self.check(f"checkpoint(end={SIZE}, drain='manual')")

    def test_agents_behind_the_program(self):
        self.check(f"checkpoint(end={SIZE}); wait_until(lambda: not os.listxattr('file'))", drain="background")
