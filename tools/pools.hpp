#pragma once

#include <functional>

#include "logstore/log/file_log.hpp"
#include "tools/commands.hpp"

// What the commands share: finding this node's pools, and reporting on them.
namespace pmembb {

// Runs `work` once for each pool under `path`: the user's own, or for root everybody's. A pool's contents are not to be
// trusted, so another user's is handled in a child process that has only that user's rights. Returns an array of the
// results, each with the pool's "path" and "owner", and with an "error" if `work` threw.
Json for_each_pool(const std::string& path, const std::function<Json()>& work);

// The pool of the current user under `path`, as it is.
std::unique_ptr<Pool> open_existing_pool(const std::string& path);

// Prints `report` as JSON, or each pool through `print_pool`. Errors go to stderr too. Returns whether there were none,
// in a pool or in its "files".
bool print_report(const Json& pools, bool json, const std::function<void(const Json& pool)>& print_pool);

void print_json(const Json& report);

}  // namespace pmembb
