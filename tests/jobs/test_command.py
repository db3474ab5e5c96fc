"""The pmembb command's own behaviour."""

import json
import os
import pty
import subprocess
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from jobs import FAULTS, MIB, JobTest


class Command(JobTest):
    def test_format_makes_a_ready_pool_and_spares_pending_data(self):
        made = json.loads(self.pmembb("format", "--size", "32 MiB", "--json").stdout)
        self.assertEqual(os.stat(made["path"]).st_blocks * 512, 32 * MIB)
        self.job("checkpoint()", drain="keep")
        self.assert_one_message(self.pmembb("format", "--size", "8M", ok=False), "holds data")
        self.assertEqual(len(self.pending_files()), 1)
        self.pmembb("format", "--size", "8M", "--wipe")
        self.assertEqual(self.pending_files(), [])

    def test_bad_arguments_are_named(self):
        self.assert_one_message(self.pmembb("format", "--size", "lots", ok=False), "--size", "lots")
        self.assert_one_message(self.pmembb("drain", "absent", ok=False), "absent")
        self.assert_one_message(self.run_command("pmembb", "status", "--path", "nowhere", ok=False), "nowhere")

    def test_the_path_comes_from_the_environment_unless_it_is_given(self):
        self.pmembb("format", "--size", "1M", prefix=["env", "OMPI_MCA_io_pmembb_path=nowhere"])
        status = self.run_command("env", f"OMPI_MCA_io_pmembb_path={self.pool}", "pmembb", "status")
        self.assertIn(self.pool, status.stdout)

    def test_names_stay_text(self):
        name = b"a'$(touch x)\n\x1b[2J\xff"
        self.job(f"""
            checkpoint()
            if rank == 0:
                os.rename(b"file", {name!r})
        """, drain="keep")
        self.assertIn("$(touch x)\n\x1b[2J", self.pending_files()[0]["path"])
        for command in "status", "verify", "drain":
            shown = self.pmembb(command).stdout
            self.assertIn(r"a\'$(touch x)\x0a\x1b[2J\xff'", shown)
            self.assertNotIn("\x1b", shown)
        self.assert_whole(path=self.folder / os.fsdecode(name))

    def test_drain_shows_progress_only_on_a_terminal(self):
        self.job("checkpoint(); checkpoint('other')", drain="keep")
        self.assertEqual(self.pmembb("drain", "other").stderr, "")
        reading, terminal = pty.openpty()
        subprocess.run(["pmembb", "drain", "--path", self.pool], stdout=terminal, stderr=terminal, check=True)
        self.assertRegex(os.read(reading, 1 << 16).decode(), r"\[#+ *\] +\d+%")

    def test_a_running_jobs_file_is_left_to_it(self):
        self.job(f"""
            import json, subprocess
            checkpoint()
            def pmembb(*words):
                return subprocess.run(["pmembb", *words, "--path", "{self.pool}"], capture_output=True, text=True,
                                      env={{"PATH": os.environ["PATH"]}})
            assert json.loads(pmembb("status", "--json").stdout)["pools"][0]["files"][0]["job_alive"]
            assert (passed := pmembb("drain")).returncode == 0 and "running job" in passed.stdout, passed
            for refused in pmembb("drain", "file"), pmembb("discard", "file"), pmembb("format", "--wipe"):
                assert refused.returncode == 1 and "running job" in refused.stderr, refused
        """, ranks=1, drain="manual")
        self.assert_whole()

    def test_doctor_gives_each_problem_a_remedy(self):
        checks = json.loads(self.pmembb("doctor", "--json").stdout)["checks"]
        self.assertEqual(list(checks),
                         ["open_mpi", "mpiexec", "component", "medium", "lifetime", "memlock", "rdma", "files"])
        self.assertEqual([checks[name]["result"] for name in ("open_mpi", "component", "medium")],
                         ["ok", "ok", "warning"])
        self.assertEqual(os.listdir(self.pool), [])
        sick = self.run_command("env", "-u", "OMPI_MCA_mca_base_component_path", "pmembb", "doctor",
                                "--path", "nowhere",
                                ok=False).stdout
        self.assertRegex(sick, r"failure +medium.*nowhere.*\n +remedy")

    def test_doctor_says_what_a_file_system_gets_and_why(self):
        lustre, nfs, unknown = 0x0BD00BD0, 0x6969, 0x1234
        for magic, pattern in ((lustre, "ok +files.* on Lustre. Source: .*written by one node"),
                               (nfs, "ok +files.* on NFS. Source: .*O_DIRECT"),
                               (unknown, "warning +files.*cautious.*stock component.*remedy")):
            fault = ["env", f"LD_PRELOAD={FAULTS}", f"PMEMBB_TEST_FAULT=magic:{magic}"]
            self.assertRegex(self.pmembb("doctor", self.folder, prefix=fault).stdout, f"(?s){pattern}")
        self.assertRegex(self.pmembb("doctor", "no such", ok=False).stdout, "failure +files.*'no such'")

    def test_run_needs_no_settings_and_an_unnamed_pmembb_does_nothing(self):
        maps = self.program("checkpoint(); print('.pool' in Path('/proc/self/maps').read_text())")
        self.assertEqual(self.run_command("mpiexec", "-n", 1, *maps).stdout, "False\n")
        bare = ["env", "-u", "OMPI_MCA_mca_base_component_path"]
        self.assertEqual(self.run_command("pmembb", "run", "-n", 1, *maps, prefix=bare).stdout, "True\n")

    def test_another_mpis_launcher_is_named_by_doctor_and_passed_over_by_run(self):
        (impostor := self.folder / "mpiexec").write_text("#!/bin/sh\necho another MPI\n")
        impostor.chmod(0o755)
        path = ["env", f"PATH={self.folder}:{os.environ['PATH']}"]
        self.assertRegex(self.pmembb("doctor", prefix=path).stdout,
                         f"warning +mpiexec .*'{impostor}'.*\n +remedy.*\nok +component")
        medium = self.program("print(create().Get_info()['pmembb_medium'])")
        self.assertEqual(self.run_command("pmembb", "run", "-n", 1, *medium, prefix=path).stdout, "tmpfs\n")

    def test_a_bad_path_fails_no_job_that_has_switched_pmembb_off(self):
        self.job("checkpoint()", ranks=1, enable="false", path="/no/such/folder")
        self.assert_whole()

    def test_metrics_survive_any_name_and_a_damaged_pool(self):
        def samples():
            text = subprocess.run(["pmembb", "status", "--prometheus", "--path", self.pool], check=True,
                                  capture_output=True).stdout.decode()
            self.assertNotRegex(text, "[\x00-\x09\x0b-\x1f]")
            found = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
            self.assertEqual(len(found), len({(sample.name, str(sample.labels)) for sample in found}))
            return found

        self.assertEqual(samples(), [])
        plain = ['é "x"} 1 \\', "file"]
        odd = [b"a\npmembb_pool_readable 0\r\x1b[2J", b"\xff", b"\xfe", b"\xed\xa0\x80"]
        self.job(f"""
            for name in {plain + odd}:
                checkpoint("next", MIB)
                os.rename("next", name)
        """, ranks=1, drain="keep")
        files = {sample.labels["file"]: sample.value for sample in samples() if "file" in sample.labels}
        self.assertEqual(list(files.values()), [self.pending_files()[0]["pending_bytes"]] * len(plain + odd))
        for name in [f"{self.folder}/{name}" for name in plain] + [f"$'{self.folder}/\\xff'"]:
            self.assertIn(name, files)
        pool = {sample.name: sample.value for sample in samples() if "file" not in sample.labels}
        self.assertEqual((pool["pmembb_pool_capacity_bytes"], pool["pmembb_pool_pending_bytes"]),
                         (32 * MIB, sum(files.values())))

        with open(next(Path(self.pool).iterdir()), "r+b") as damaged:
            damaged.write(b"no pool.")
        self.assertEqual([(sample.name, sample.value) for sample in samples()], [("pmembb_pool_readable", 0)])
