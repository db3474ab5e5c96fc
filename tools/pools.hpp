#pragma once

#include <functional>

#include "logstore/log/file_log.hpp"
#include "tools/commands.hpp"

// What the commands share: finding this node's pools, and reporting on them.
namespace pmembb {

struct OwnedPool {
  std::string path;
  uid_t owner;  // Of the file or the device, as the kernel has it.
};

// This node's pools under `path`: the user's own, or for root everybody's.
std::vector<OwnedPool> find_pools(const std::string& path);

// Runs `work` once for each pool. A pool's contents are not to be trusted, so root runs it as the pool's owner. Returns
// an array of the results, each with the pool's "path" and "owner", and with an "error" if `work` threw. It leaves out
// those for which `open_existing_pool` finds nothing.
Json for_each_pool(const std::vector<OwnedPool>& pools, const std::function<Json()>& work);
Json for_each_pool(const std::string& path, const std::function<Json()>& work);

// The pool of the current user under `path`, as it is.
std::unique_ptr<Pool> open_existing_pool(const std::string& path);

// Prints `report` as JSON, or each pool through `print_pool`. Errors go to stderr too. Returns whether there were none,
// in a pool or in its "files".
bool print_report(const Json& pools, bool json, const std::function<void(const Json& pool)>& print_pool);

void print_json(const Json& report);

}  // namespace pmembb
