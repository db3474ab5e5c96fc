"""A component name that Open MPI does not know gives its message and an error, whether or not pmembb is installed."""

from defaults import DefaultsTest


class Typos(DefaultsTest):
    def check(self, **options):
        result = self.job("assert error_of(create) != MPI.SUCCESS", **options)
        self.assertIn("A requested component was not found", result.stderr)
        self.assert_nothing_is_left()

    def test_a_misspelt_name(self):
        self.check(io="pmemb")

    def test_a_misspelt_name_in_a_job_of_one_rank(self):
        # Debian's mpiexec garbles the messages of the ranks on its own node.
        self.check(io="pmemb", on=(1,))

    def test_a_parameter_file_with_crlf_line_ends(self):
        (self.folder / "parameters").write_bytes(b"io = pmembb\r\n")
        self.check(io=None, mca_base_param_files=self.folder / "parameters")
