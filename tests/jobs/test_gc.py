"""pmembb gc."""

import json
import os
import time
from pathlib import Path

from jobs import MIB, JobTest


class Collection(JobTest):
    def gc(self, *words):
        """The names of the files whose logs it frees, and whether it frees the pool."""
        (pool,) = json.loads(self.pmembb("gc", "--json", *words).stdout)["pools"]
        return sorted(Path(file["path"]).name for file in pool["files"]), pool["pool_freed"]

    def test_dead_logs_go_and_pending_data_stays(self):
        self.job("for name in 'file', 'deleted', 'replaced': checkpoint(name, MIB)", ranks=1, drain="keep")
        (self.folder / "new").write_text("new")
        (self.folder / "new").rename(self.folder / "replaced")
        (self.folder / "deleted").unlink()
        self.assertEqual(self.gc("--older-than", "1h"), ([], False))
        self.assertEqual(self.gc("--dry-run"), (["deleted", "replaced"], False))
        self.assertEqual(len(self.pending_files()), 3)
        self.assertEqual(self.gc(), (["deleted", "replaced"], False))
        self.assertEqual(self.gc("--older-than", "0"), ([], False))
        self.pmembb("drain")
        self.assert_whole(MIB)
        self.assertEqual((self.folder / "replaced").read_text(), "new")

    def test_a_pool_is_idle_from_its_last_data_on(self):
        self.pmembb("format", "--size", "32M")
        self.assertEqual(self.gc("--older-than", "1 min"), ([], False))
        time.sleep(2)
        self.pmembb("status")
        self.assertEqual(self.gc("--older-than", "2s", "--dry-run"), ([], True))
        self.file.write_bytes(bytes(MIB))
        self.pmembb("stage", "file")
        self.assertEqual(self.gc("--older-than", "2s"), ([], False))
        self.assertEqual(self.gc(), ([], True))
        self.assertEqual(os.listdir(self.pool), [])

    def test_a_running_jobs_pool_stays(self):
        self.job(f"""
            import subprocess
            said = subprocess.check_output(["pmembb", "gc", "--path", "{self.pool}"],
                                           env={{"PATH": os.environ["PATH"]}})
            assert said == b"nothing to free\\n", said
        """, ranks=1)

    def test_a_pool_that_cannot_be_removed_is_erased(self):
        self.pool = Path(self.pool, "device")
        self.pool.touch(0o600)
        os.truncate(self.pool, 32 * MIB)
        self.file.write_bytes(b"secret" * MIB)
        self.pmembb("stage", "file")
        self.assertTrue(b"secret" in self.pool.read_bytes())
        self.assertEqual(self.gc(), ([], True))
        self.assertFalse(b"secret" in self.pool.read_bytes())
        self.assertEqual(self.pmembb("status").stdout + self.pmembb("drain").stdout, "no pool\nnothing to drain\n")
        self.pmembb("stage", "file")

    def test_a_bad_age_is_named(self):
        for age in "7", "", "soon":
            self.assert_one_message(self.pmembb("gc", "--older-than", age, ok=False), "--older-than", f"'{age}'", "7d")
