"""A mistake in a setting never fails a job, and is never ignored silently."""

from defaults import DefaultsTest
from writes import VIEW

# In capitals, a parameter is unknown to Open MPI too.
UNKNOWN = "io_pmembb_drian", "io_pmembb_DRAIN", "IO_PMEMBB_DRAIN"


class Mistakes(DefaultsTest):
    def assert_one_line_and_a_working_job(self, naming, **options):
        """One line for the whole job, however many nodes and files it has."""
        with self.subTest(str(naming)):
            self.file.unlink(missing_ok=True)
            result = self.job("save(LONE, 'first'); save(VIEW)", **options)
            self.assert_holds(VIEW.image())
            self.assert_one_message(result, naming)

    def test_an_unusable_path(self):
        (self.folder / "plain file").write_text("not a pool")
        for path in "/proc/no/such/folder", self.folder / "plain file":
            self.assert_one_line_and_a_working_job(path, io_pmembb_path=path)
        self.assert_holds(b"not a pool", "plain file")

    def test_unknown_on_the_command_line(self):
        for name in UNKNOWN:
            self.assert_one_line_and_a_working_job(name, **{name: "keep"})

    def test_unknown_in_the_environment(self):
        for name in UNKNOWN:
            self.assert_one_line_and_a_working_job(name, environment={f"OMPI_MCA_{name}": "keep"})

    def test_unknown_in_a_parameter_file(self):
        for name in UNKNOWN:
            (self.folder / "parameters").write_text(f"{name} = keep\n")
            self.assert_one_line_and_a_working_job(name, mca_base_param_files=self.folder / "parameters")

    def test_a_job_that_opens_no_file_hears_nothing_of_them(self):
        result = self.job("world.Barrier()", io_pmembb_path="/proc/no/such/folder", **dict.fromkeys(UNKNOWN, "keep"))
        self.assertEqual(result.stdout + result.stderr, "")
