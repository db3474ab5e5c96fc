#pragma once

#include <functional>
#include <span>

#include "logstore/drain/range_writer.hpp"
#include "logstore/file/buffered_file.hpp"

// Draining what one node holds of a file, with POSIX alone, so that any thread may do it.
//
// For a deferred log, what it writes is provisional: another node may hold overlapping bytes, older or newer, and write
// them at any time. Records may be freed only if a check made *after* the write finds no such overlap. A log that
// appears after the check is written later, and is newer or concurrent.
namespace pmembb {

struct NodeDrain {
  Extent range;
  // Stops at the first scatter of small pieces, whose neighbours may be yet to come.
  bool dense_only = false;
  bool synced = false;
  BufferedFile::OwnChange::Known known = BufferedFile::OwnChange::Known::kToThisNode;
  uint64_t block_size = kDefaultBlockSize;
  // Asked before each write. Returning false ends the drain there.
  RangeWriter::Gate proceed;
};

// The caller holds the drain lock. Returns whether the range was finished. Only a range from 0 counts as written.
// Throws InterruptedLog if the log needs a joint drain.
bool write_node_log(BufferedFile& file, FileLog& log, const NodeDrain& drain);

// Frees what has been written, unless another log may hold some of the same bytes, and returns whether it has. This is
// the only way for a node to free records by itself. It needs the same lock. `overlaps_others` looks at the other logs;
// without it, any other log counts as an overlap.
bool free_drained_records(BufferedFile& file, FileLog& log, const std::function<bool()>& overlaps_others = {});

// Notes that write-behind has just been tried, so that a log that it cannot shrink is tried ever more rarely.
void postpone_write_behind(FileLog& log);
// How far the log has grown beyond what that put off.
uint64_t write_behind_backlog(const FileLog& log);

std::string describe_ranges(std::span<const Damage> damage);
Error damage_error(const std::string& path, std::span<const Damage> damage);

}  // namespace pmembb
