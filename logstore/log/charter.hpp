#pragma once

#include "logstore/log/holder.hpp"

namespace pmembb {

// What a file's mark says of a charter.
struct CharterMark {
  uint64_t lineage;
  uint64_t version;
  std::vector<LogAddress> keepers;  // The logs that have copies, with the copy's segment in place of the slot.

  bool operator==(const CharterMark&) const = default;
};

// The list of the logs that protect a file's data together, in sets. It never changes: a new version takes its place at
// the moment when the file's mark names that one. So a log that has been left out can do no harm.
struct Charter {
  static constexpr size_t kMostMembers = 1 << 16;

  CharterTerms terms;
  std::vector<MemberEntry> members;  // Set by set.

  // The members of each set, as places in `members`.
  std::vector<Extent> sets() const;
  // For each member.
  std::vector<SetEntry> set_entries() const;

  // Makes a persistent copy in a side segment, and returns its index. Nothing unless `kept_free` are left.
  std::optional<uint32_t> store(const FileLog& keeper, uint32_t kept_free) const;
  // Nothing if the keeper has no sound copy of the version that `mark` names.
  static std::optional<Charter> load(Pool& pool, const Holder& keeper, uint32_t segment, const CharterMark& mark);
  // Releases all of a member's side segments, but for its copy of `version`.
  static void drop_all_but(const FileLog& member, uint64_t version);
};

}  // namespace pmembb
