#pragma once

#include <functional>

#include "fcoll/drain_plan.hpp"
#include "fcoll/job.hpp"

namespace pmembb {

// Logs whose records nobody frees meanwhile, and what to write of them. The same on every rank, but for the
// functions.
struct Aggregation {
  std::span<const HolderId> holder_ids;
  std::span<const Extent> bounds;  // For each holder: the part of the file that is to be written from it.
  uint64_t block_size;             // The file system's.
  DrainHints hints;
  FileOffset size = kEndOfLog;  // The real file's, where a truncation may have cut logged bytes away.
  // Told, from 0 to 1, how far this rank has got.
  std::function<void(double)> progress;
  // Run by each rank that has written anything.
  std::function<void()> secure;
};

// Shares the file out among the group's ranks, each of which fetches its part from all the logs and writes it.
// Collective, but it does not wait for the others' writes. Returns this rank's failure.
std::optional<Error> aggregate(Job& job, const Group& group, BufferedFile& file, const Aggregation& order);

// The logs among `holder_ids` that are on this node.
std::vector<FileLog> local_logs(Job& job, std::span<const HolderId> holder_ids);

}  // namespace pmembb
