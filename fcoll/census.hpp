#pragma once

#include "fcoll/holder_call.hpp"
#include "logstore/file/marks.hpp"
#include "rma/directory.hpp"
#include "rma/route.hpp"

namespace pmembb {

// The deferred logs that a file's marks lead to, directly or through the rosters of their homes. It misses none that
// was enrolled before the marks were read, and has not left.
struct Census {
  // `marks` are read again if a home turns out to be leaving.
  Census(Pool& pool, const Directory& directory, const Route& route, const RealFile& file, Marks& marks);
  Census() = default;
  // For a job without pools.
  static Census of_no_nodes(const Marks& marks) {
    Census census;
    census.unreachable_marks = marks.logs();
    return census;
  }

  // All of these are on the job's nodes, and sorted.
  std::vector<HolderId> all;
  std::vector<HolderId> marked;
  std::vector<HolderId> homes;  // Those that have followers.

  // The tokens of followers that have left, and are still on a roster.
  std::vector<uint64_t> departed;

  // The others.
  std::vector<LogAddress> unreachable_marks;
  std::vector<std::string> unreachable_hosts;

  bool whole() const { return unreachable_marks.empty() && unreachable_hosts.empty(); }
  // Throws unless it is.
  void require_whole(const RealFile& file, const Marks& marks) const;
};

// For a mark: says which other nodes the job has, in a bounded number of bytes.
std::string describe_company(const Directory& directory);

}  // namespace pmembb
