#pragma once

#include "fcoll/holder_call.hpp"
#include "logstore/file/marks.hpp"
#include "rma/directory.hpp"
#include "rma/route.hpp"

namespace pmembb {

// The deferred logs that a file's marks lead to, directly, through the rosters of their homes or through charters. It
// misses none that was enrolled before the marks were read, and has not left.
class Census {
 public:
  // `marks` are read again if a home turns out to be leaving.
  Census(Pool& pool, const Directory& directory, const Route& route, const RealFile& file, Marks& marks);
  Census() = default;
  // For a job without pools.
  static Census of_no_nodes(const Marks& marks) {
    Census census;
    census.unreachable_marks = marks.logs();
    census.unread_charters = marks.charters();
    return census;
  }

  // All of these are on the job's nodes, and sorted.
  std::vector<HolderId> all;
  std::vector<HolderId> marked;  // Or members.
  std::vector<HolderId> homes;   // Those that have followers.

  // The tokens of followers that have left, and are still on a roster.
  std::vector<uint64_t> departed;

  std::vector<Charter> charters;

  // The others.
  std::vector<LogAddress> unreachable_marks;
  std::vector<std::string> unreachable_hosts;
  std::vector<CharterMark> unread_charters;
  std::vector<MemberEntry> lost_members;

  bool whole() const { return can_be_made_whole() && lost_members.empty(); }
  // Whether parity covers all that is out of reach.
  bool can_be_made_whole() const {
    return unreachable_marks.empty() && unreachable_hosts.empty() && unread_charters.empty() && !too_many_lost_;
  }
  // Whether the logs lack records until they have been rebuilt.
  bool needs_mending() const;
  // Throws unless it is.
  void require_whole(const RealFile& file, const Marks& marks) const;

 private:
  void add_members(const Directory& directory);

  bool too_many_lost_ = false;
};

// Nothing if the job does not have its node.
std::optional<HolderId> id_of(const Directory& directory, const MemberEntry& member);
// Those that it has.
std::vector<HolderId> ids_of(const Directory& directory, std::span<const MemberEntry> members);

// For a mark: says which other nodes the job has, in a bounded number of bytes.
std::string describe_company(const Directory& directory);

}  // namespace pmembb
