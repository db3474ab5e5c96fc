#pragma once

#include "logstore/log/file_log.hpp"

namespace pmembb {

// A log's place in a set of logs that hold each other's parity. Only the charter counts for recovery. This is what the
// member needs for its daily work, and for saying what has been lost. Changes need the drain lock, and are persistent.
class Membership {
 public:
  explicit Membership(const FileLog& log) : log_(log) {}

  // Only its unit size and its lineage stay the same without one of the log's locks.
  SetEntry& entry() const { return log_.pool().at<SetEntry>(log_.pool().geometry().set(log_.slot())); }
  // A steady copy, with no members if it cannot be right.
  SetEntry read() const;
  // What a sync or close has had covered by parity. 0 for a log that is no member. It takes no lock.
  uint64_t protected_bytes() const;

  // Makes a new log a member. It takes no records until it is confirmed. False if it is not new, or has too long a
  // path.
  bool begin(const SetEntry& set) const;
  // Confirms it as a member of the charter that the file's mark now names.
  void seat(SetEntry set) const;
  // Keeps it from taking records, because the mark that names this version of its charter is about to go.
  void unseat(uint64_t version) const;
  // The caller holds the log's lock too, and fences.
  void set_shares(std::span<const SetEntry::Share> shares) const;

 private:
  FileLog log_;
};

}  // namespace pmembb
