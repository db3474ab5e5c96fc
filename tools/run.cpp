// pmembb run: mpiexec, with this installation's components.

#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"
#include "tools/commands.hpp"

namespace pmembb {

std::string component_directory() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/openmpi";
}

void run_command(const std::vector<std::string>& mpiexec_arguments) {
  // The setting replaces Open MPI's own folders, so they have to be named again.
  const char* chosen = getenv("OMPI_MCA_mca_base_component_path");
  const std::string search_path =
      fmt::format("{}:{}", component_directory(), chosen != nullptr ? chosen : "SYSTEM_DEFAULT:USER_DEFAULT");
  // mpiexec passes these on to every node. In Open MPI 5, PMIx needs a path of its own.
  setenv("OMPI_MCA_mca_base_component_path", search_path.c_str(), 1);
  if (PMEMBB_PMIX_COMPONENTS[0] != '\0') setenv("PMIX_MCA_mca_base_component_path", PMEMBB_PMIX_COMPONENTS, 0);

  std::vector<std::string> words{PMEMBB_MPIEXEC, "--mca", "io", "pmembb"};
  words.insert(words.end(), mpiexec_arguments.begin(), mpiexec_arguments.end());
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execv(pointers[0], pointers.data());
  throw Error::system("cannot run", words[0]);
}

}  // namespace pmembb
