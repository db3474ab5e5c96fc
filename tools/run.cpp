// pmembb run: mpiexec, with this installation's components and under its guard.

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <filesystem>

#include "base/error.hpp"
#include "ompi/open_mpi.hpp"
#include "tools/commands.hpp"
#include "tools/exec.hpp"

namespace pmembb {
namespace {

constexpr const char* kVariableList = "mca_base_env_list";

std::string variable_named_in(const std::string& assignment) { return assignment.substr(0, assignment.find('=')); }

// The user's own value for one of the guard's variables gets the guard added. An empty one asks for none.
std::string keeping_guard(const std::string& assignment) {
  const size_t sign = assignment.find('=');
  if (sign == std::string::npos || sign + 1 == assignment.size()) return assignment;
  for (std::string& guarded : with_guard({assignment})) {
    if (variable_named_in(guarded) == variable_named_in(assignment)) return std::move(guarded);
  }
  return assignment;
}

// Has mpiexec give the guard's variables to every program on every node. It refuses -x beside a list of variables.
std::vector<std::string> passing_guard_on(std::vector<std::string> arguments) {
  std::vector<std::string> names = with_guard({});
  std::ranges::transform(names, names.begin(), variable_named_in);
  std::map<std::string, std::string> parameters = open_mpi::parameters_before_start();
  for (size_t i = 1; i < arguments.size(); ++i) {
    if (arguments[i - 1] == "-x") arguments[i] = keeping_guard(arguments[i]);
    if (i >= 2 && arguments[i - 2].ends_with("mca")) parameters[arguments[i - 1]] = arguments[i];
  }

  if (parameters.contains(kVariableList)) {
    const std::string separator = parameters.try_emplace("mca_base_env_list_delimiter", ";").first->second;
    for (const auto item : absl::StrSplit(parameters[kVariableList], separator, absl::SkipEmpty()))
      names.push_back(keeping_guard(std::string(item)));
    const std::string list = absl::StrJoin(names, separator);
    setenv(fmt::format("OMPI_MCA_{}", kVariableList).c_str(), list.c_str(), 1);
    const auto given = std::ranges::find(arguments, kVariableList);
    if (arguments.end() - given > 1) given[1] = list;
    return arguments;
  }

  std::vector<std::string> words;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (i == 0 || arguments[i - 1] == ":") {
      for (const std::string& name : names) words.insert(words.end(), {"-x", name});
    }
    words.push_back(arguments[i]);
  }
  return words;
}

}  // namespace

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

  std::vector<std::string> words = passing_guard_on(mpiexec_arguments);
  words.insert(words.begin(), {PMEMBB_MPIEXEC, "--mca", "io", "pmembb"});
  throw Error::system("cannot run", PMEMBB_MPIEXEC, become_guarded(std::move(words)));
}

}  // namespace pmembb
