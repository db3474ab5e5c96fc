#pragma once

#include "fcoll/file_table.hpp"

// Freeing the logs of ended jobs that can never be applied. It is for one process on a node.
namespace pmembb {

struct DeadLog {
  std::string path;
  uint64_t bytes;
  std::string reason;
};

struct Collection {
  bool dry_run = false;
  // In nanoseconds since the last write. It spares younger logs, and gives up older ones whose files cannot be found.
  std::optional<uint64_t> older_than;
};

// Frees the logs of files that have been deleted or replaced, and those that their files no longer lead to.
std::vector<DeadLog> free_dead_logs(FileTable& files, const Collection& order);

// Frees only the first kind, since the user may still want the others. The log of a file that has been moved learns its
// new name. Unless it is `thorough`, it does not search again for a file that it has not found before.
std::vector<DeadLog> free_logs_of_deleted_files(FileTable& files, bool thorough);

}  // namespace pmembb
