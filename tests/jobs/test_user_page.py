"""The commands of the manual's page for users."""

import os
import shlex

from jobs import JobTest
from manual import DOCS, run_page

SIMULATION = """
    if world.bcast(os.path.exists("ckpt/state")):
        assert read("ckpt/state") == content(0, 4 * MIB)
    checkpoint("ckpt/state")
    checkpoint("results", MIB)
"""


class UserPage(JobTest):
    def test_its_commands_work(self):
        script = self.folder / "simulation"
        script.write_text(f"#!/bin/sh\nexec {shlex.join(map(str, self.program(SIMULATION)))}\n")
        script.chmod(0o755)
        run_page(DOCS / "for-users.md", cwd=self.folder, env=os.environ | {"OMPI_MCA_io_pmembb_path": self.pool})
        for name in "saved", "ckpt/last":
            self.assert_whole(path=self.folder / name)
        self.assertEqual(os.listdir(self.pool), [])
