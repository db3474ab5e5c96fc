#pragma once

#include <string>
#include <vector>

#include "logstore/file/real_file.hpp"
#include "logstore/log/file_log.hpp"

namespace pmembb {

// How long after it was announced a change of ours may be dated, given slow servers and their clocks.
inline constexpr uint64_t kLongestOwnChange = 60 * kSecond;

// Says, on the real file, that a pool holds a log of it.
struct Mark {
  uint64_t pool;
  uint32_t slot;
  uint64_t token;

  static Mark of(const FileLog& log) { return {log.pool().id(), log.slot(), log.token()}; }
  auto operator<=>(const Mark&) const = default;
};

// A file's marks: extended attributes, else files in a hidden folder beside it. They are how nodes and later jobs
// learn who holds data, without asking anyone. Each node sets and removes only its own.
class Marks {
 public:
  // Reads them. A copy of the file may have inherited the original's, which do not count.
  explicit Marks(const RealFile& file) : Marks(file, false) {}

  const std::vector<Mark>& holders() const { return holders_; }
  // "NODE:POOL".
  std::string location(const Mark& mark) const;

  // A node that leaves while others stay records the modification time that it caused, since its log can no longer
  // tell them.
  bool explain_time(uint64_t modified) const;

  // False if there is no place for a mark.
  static bool add(const RealFile& file, const Mark& mark, const std::string& pool_path);
  static void add_departure_note(const RealFile& file, uint64_t pool, uint64_t modified);
  // The same for a node that drains out of the others' sight, and is about to write.
  static void add_working_note(const RealFile& file, uint64_t pool);
  // The last mark takes the departure notes with it.
  static void remove(const RealFile& file, const Mark& mark);

 private:
  struct DepartureNote {
    uint64_t pool;
    uint64_t modified;
  };

  // With `thorough`, it looks in the folder even if no attribute leads there.
  Marks(const RealFile& file, bool thorough);

  static std::string name_of(const RealFile& file, const DepartureNote& note);

  const RealFile& file_;
  std::vector<Mark> holders_;
  std::vector<DepartureNote> departure_notes_;
  bool signposted_ = false;
  bool has_folder_ = false;
};

// The error for a file with marks of pools that this job does not have.
Error out_of_reach(const RealFile& file, const Marks& marks, std::span<const Mark> unreachable);

}  // namespace pmembb
