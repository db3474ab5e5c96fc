"""The recipe for Spack 1.0 and later. It builds the latest commit of the checkout that it lies in."""

from pathlib import Path

from spack.package import EnvironmentModifications, depends_on, license, requires, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Pmembb(CMakePackage):  # type: ignore[misc]
    """A burst buffer for MPI-IO on stock Open MPI."""

    git = Path(__file__).resolve().parents[5].as_uri()

    license("BSD-3-Clause")
    version("main", branch="main")

    variant("openmpi_source", default="none", values="*",
            description="Open MPI's configured source tree, if it was installed without its internal headers")

    requires("platform=linux")
    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.25:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("cli11", type="build")
    depends_on("nlohmann-json", type="build")
    depends_on("openmpi@4.1:5.0", type=("build", "link", "run"))
    for library in "abseil-cpp", "fmt", "isa-l", "libaio", "libfabric", "pmdk", "rdma-core":
        depends_on(library)

    def cmake_args(self) -> list[str]:
        source = self.spec.variants["openmpi_source"].value
        return [self.define("BUILD_TESTING", False),
                self.define("MPI_C_COMPILER", self.spec["openmpi"].prefix.bin.mpicc),
                self.define("OPEN_MPI_SOURCE_DIR", "" if source == "none" else source)]

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        # The setting replaces Open MPI's own folders, so they have to be named again.
        for folder in "USER_DEFAULT", "SYSTEM_DEFAULT", self.prefix.lib.openmpi:
            env.prepend_path("OMPI_MCA_mca_base_component_path", folder)
        if self.spec.satisfies("^openmpi@5: ^pmix"):  # PMIx would take that path too.
            env.prepend_path("PMIX_MCA_mca_base_component_path", self.spec["pmix"].libs.directories[0] + "/pmix")
