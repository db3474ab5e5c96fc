#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

namespace pmembb {

using Json = nlohmann::ordered_json;

struct Arguments {
  std::string path;  // As in io_pmembb_path.
  bool json = false;
  bool prometheus = false;
  std::vector<std::string> files;
  std::string into;
  uint64_t size = 0;
  bool wipe = false;
  bool dry_run = false;
  std::optional<std::string> older_than;
};

// For an argument of root's. Throws if it leads, through a symbolic link of some user's, to something that is not that
// user's. For other users it does nothing.
void refuse_foreign_links(const std::string& path);

// Each prints its report, and returns whether nothing is left undone.
bool status_command(const Arguments& arguments);
bool verify_command(const Arguments& arguments);
bool drain_command(const Arguments& arguments);
bool discard_command(const Arguments& arguments);
bool gc_command(const Arguments& arguments);
bool stage_command(const Arguments& arguments);
bool format_command(const Arguments& arguments);
bool doctor_command(const Arguments& arguments);

// These have options and exit statuses of their own. `argv` begins with the command's name.
int check_command(int argc, char** argv);
int exec_command(int argc, char** argv);
int serve_guard_request(int argc, char** argv);

// Where this installation's components are.
std::string component_directory();

// Replaces this process with mpiexec.
[[noreturn]] void run_command(const std::vector<std::string>& mpiexec_arguments);

}  // namespace pmembb
