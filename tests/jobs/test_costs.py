"""What a job asks of the file system and of the network does not grow with its nodes."""

import os
import sys
from pathlib import Path

from jobs import MIB, NODES, JobTest
from program import content

sys.path.append(str(Path(__file__).parents[2] / "bench"))
from suite.costs import launch, metadata_calls  # noqa: E402

MOST_CALLS = 25


class Costs(JobTest):
    def settings(self, **more):
        return {"io": "pmembb", **{f"io_pmembb_{name}": value for name, value in more.items()}}

    def test_a_node_makes_few_metadata_calls_from_open_to_close(self):
        for scenario, mode in ("checkpoint", "background"), ("checkpoint", "sync"), ("read", "sync"):
            calls = metadata_calls(scenario, self.file, self.settings(drain=mode))
            self.assertEqual(len(calls), NODES)
            for of_node in calls:
                self.assertTrue(0 < len(of_node) <= MOST_CALLS, "\n".join([mode, *of_node]))
            marking = [of_node for of_node in calls if any("fsetxattr" in call for call in of_node)]
            self.assertEqual(len(marking), mode != "sync")

    def test_reads_of_bytes_that_no_other_node_holds_send_nothing(self):
        figures = launch("reads-beside-writers", self.file, self.settings(drain="manual"))
        # A node that is still reading may be asked to join the next reduction, and its kernel acknowledges that.
        self.assertLess(figures["packets"], 10)

    def test_a_node_reads_interleaved_pieces_once_in_large_blocks(self):
        size = 20 * MIB + 12345
        self.file.write_bytes(content(0, size))
        self.job(f"""
            def reads():
                return int(Path("/proc/self/io").read_text().split("syscr: ")[1].split()[0])
            file, status = MPI.File.Open(world, "file"), MPI.Status()
            starts = range(100 + rank * 5000, {size}, 30000)
            file.Set_view(starts.start, MPI.BYTE, MPI.BYTE.Create_contiguous(3000).Create_resized(0, 30000).Commit())
            expected = b"".join(content(start, min(3000, {size} - start)) for start in starts)
            data, before = bytearray(b"?" * 3000000), reads()
            file.Read_all(memoryview(data)[:0 if rank == 2 else 1234])
            file.Read_all(memoryview(data)[0 if rank == 2 else 1234:], status)
            assert reads() - before < 100, reads() - before
            assert status.Get_count() == len(expected) - (0 if rank == 2 else 1234)
            assert data == expected.ljust(len(data), b"?") and file.Get_position() == len(data)
            file.Close()
        """, ranks=3, nodes=1)

    def test_a_job_that_opens_no_file_makes_no_window(self):
        code = """
            windows = ctypes.CDLL("libmpi.so.40", os.RTLD_GLOBAL).PMPI_Win_f2c
            windows.restype = ctypes.c_void_p
            assert windows(1) is None
            create().Close()
            assert windows(1) is not None
        """
        self.job(code, ranks=NODES, drain="manual")

    def test_all_nodes_share_one_mark(self):
        self.job("checkpoint()", ranks=NODES, drain="keep")
        (mark,) = (name for name in os.listxattr(self.file) if name.startswith("user.pmembb."))
        self.assertRegex(os.getxattr(self.file, mark).decode(), rf"^node0:.*\bnode1\b.*\bnode{NODES - 1}$")
        refused = self.job("read()", ranks=2, nodes=2, ok=False)
        self.assert_one_message(refused, "is incomplete", "'node2'", f"'node{NODES - 1}'")
        self.drain()
        self.assert_whole()
