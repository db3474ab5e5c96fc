"""pmembb on NFS. Runs on the host, under tests/rigs/guests: version 3 on one guest, and 4.2 on the other meanwhile.

NFS_MODES lists drain modes that are each to run the whole MPI-IO suite. Otherwise four jobs share its cases.
"""

import json
import os
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

JOB = Path(__file__).parents[1] / "support/job"
VERSIONS = "3", "4.2"
LEFT_OUT = [
    "Threads.*",
    "Open.ObeysPermissions",  # The server decides by the user, and lets root write whatever capabilities it has.
    "StockComponent.TakesAFileWithPmembbDisabled",  # OMPIO itself loses bytes of neighbours in a page.
    # These repeat one thing thousands of times, each of which is an emulated round trip.
    "Open.ThousandsOfTimes*", "*Through512Blocks*",
    "WhileOpen.PosixWritesBesideOursSurvive", "AtomicMode.NeverMixes*",
]


def on_nfs(version, *command):
    words = ["guests", "--on", VERSIONS.index(version), "nfs", version, "nodes", 2, *command]
    result = subprocess.run(list(map(str, words)), text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.returncode == 0, f"on NFS {version}: {command}\n{result.stdout}"
    return result.stdout


def on_both(work):
    with ThreadPoolExecutor() as pool:
        list(pool.map(work, VERSIONS))


class NfsTest(unittest.TestCase):
    def test_clients_caches_lose_nothing_in_any_mode(self):
        on_both(lambda version: self.assertIn("[  PASSED  ] 24 tests",
                                              on_nfs(version, JOB, "sync", 4, "io_clients_test")))

    def test_the_suite_of_mpi_io(self):
        def run(version):
            whole = os.environ.get("NFS_MODES", "").split()
            shares = {"3": [(0, "background"), (1, "sync")], "4.2": [(2, "sync"), (3, "keep")]}[version]
            for index, mode in enumerate(whole) if whole else shares:
                share = [] if whole else ["GTEST_TOTAL_SHARDS=4", f"GTEST_SHARD_INDEX={index}"]
                exported = [word for setting in share for word in ("-x", setting)]
                output = on_nfs(version, JOB, mode, 2, *exported, "io_test", f"--gtest_filter=-{':'.join(LEFT_OUT)}")
                self.assertRegex(output, r"\[  PASSED  \] \d\d+ tests")
        on_both(run)

    def test_a_dead_jobs_burst_goes_quietly_if_another_client_has_deleted_its_file(self):
        steps = ["0,1 open handle=1 comm=world name=doomed mode=create", "1 delete name=doomed", "0,1 barrier",
                 "0 write how=at handle=1 offset=0 length=100 stride=200 count=500", "0 crash", "1 await_kill"]
        script = "".join(f"{number} {step}\n" for number, step in enumerate(steps))
        job = f"""cd $PFS; notes=$(mktemp -d); printf %s '{script}' >$notes/script
                  mpiexec -H node0,node1 --mca io pmembb history-rank $notes/script $notes
                  while pgrep --runstates R,S,D pmembb-agent; do sleep 0.2; done >/dev/null
                  cut -d ' ' -f 1,2,3 $notes/0; ls /dev/shm"""

        def check(version):
            output = on_nfs(version, "sh", "-c", job)
            self.assertIn("3 0 50000", output)
            self.assertNotIn("pmembb", output)
        on_both(check)

    def test_one_small_piece_costs_the_server_no_more_than_with_ompio(self):
        def compare(version):
            job = "mpiexec -H node0,node1 --mca io $io pmembb-costs one-piece $PFS/$$$io"
            lines = on_nfs(version, "sh", "-ec", f"for io in ompio pmembb; do {job}; done").splitlines()
            ompio, pmembb = (json.loads(line)["nfs_requests"] for line in lines)
            self.assertTrue(0 < pmembb <= ompio, f"on NFS {version}: {pmembb} requests, against {ompio}")
        on_both(compare)
