"""The runner of the manual's pages notices what is wrong with one."""

import tempfile
import unittest
from pathlib import Path

from manual import run_page


class Runner(unittest.TestCase):
    def run_blocks(self, *blocks):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "page.md")
            page.write_text("".join(f"```{block}\n```\n\n" for block in blocks))
            run_page(page, cwd=folder)

    def test_blocks_share_a_shell_and_others_are_left_alone(self):
        self.run_blocks("sh\nname=pool", "c\nexit(1);", "sh\nseq 3; echo a $name here", "text\n2\na pool ...")

    def test_faults_are_named(self):
        for blocks, fault in ((["sh\ntrue", "sh\nfalse\ntrue"], "failed:\nfalse"),
                              (["sh\nfalse && true"], "failed"),
                              (["sh\nfalse | cat"], "failed"),
                              (["sh\nseq 3", "text\n2\n1"], "shows '1'"),
                              (["text\nonly this"], "no commands")):
            with self.assertRaisesRegex(AssertionError, fault):
                self.run_blocks(*blocks)
