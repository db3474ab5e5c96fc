#pragma once

#include <string>
#include <vector>

#include "logstore/file/real_file.hpp"
#include "logstore/log/charter.hpp"

namespace pmembb {

// How long after it was announced a change of ours may be dated, given slow servers and their clocks.
inline constexpr uint64_t kLongestOwnChange = 60 * kSecond;

// A file's marks: extended attributes, or files in a hidden folder beside it, or both. Each says that a pool holds a
// log of the file. That is how later jobs learn who holds data, without asking anyone. A job sets one, for the log that
// is the home of its others, or else for the charter that lists them.
class Marks {
 public:
  // Reads them. A copy of the file may have inherited the original's, which count only for `copied`.
  explicit Marks(const RealFile& file) : Marks(file, Search::kUsual) {}
  // The same for a file that has been open for a while, whose attributes a client may have cached.
  static Marks fresh(const RealFile& file);
  // Those of a file that is known to have none.
  static Marks none(const RealFile& file) { return {file, Search::kNone}; }

  // Sorted.
  const std::vector<LogAddress>& logs() const { return logs_; }
  // The latest version of each, sorted by lineage.
  const std::vector<CharterMark>& charters() const { return charters_; }
  // Null if the file has no version of it.
  const CharterMark* charter(uint64_t lineage) const;
  // Of all its marks, sorted.
  std::vector<uint64_t> versions_of(uint64_t lineage) const;
  bool empty() const { return logs_.empty() && charters_.empty(); }
  // Whether it bears another file's marks, and so is a copy of that file as it was while incomplete.
  bool copied() const;
  bool has(const LogAddress& log) const { return std::ranges::binary_search(logs_, log); }
  // Whether a follower has gone without its home's knowing.
  bool has_left(const LogAddress& log) const { return std::ranges::binary_search(farewells_, log.token); }
  // Whether a log on this node is still the file's, as far as they show.
  bool lead_to(const FileLog& log) const;
  // "NODE:POOL", and perhaps which other nodes its job had.
  std::string location(const LogAddress& log) const;
  std::string location(const CharterMark& charter) const;

  // A node that leaves while others stay records the modification time that it caused, since its log can no longer
  // tell them.
  bool explain_time(uint64_t modified) const;

  // Changes that a running job may die after, and that are then not on record in every log.
  enum class Activity : uint64_t {
    kOfOneNode = 0,  // Another node may have to drain without that one. It is no evidence for one who has all the logs.
    kOfPosix = 2,    // The guard has let a program open the file for writing.
  };
  bool explain_time_by(Activity activity, uint64_t modified) const;
  static void renew_note(const RealFile& file, Activity activity);

  // Says that nodes have begun to drain the file one at a time, and that the rest must heed their ledgers.
  bool has_ledger_note() const;
  static void add_ledger_note(const RealFile& file);
  void remove_ledger_note() const;

  // False if there is no place for a mark.
  static bool add(const RealFile& file, const LogAddress& log, const std::string& location);
  static bool add(const RealFile& file, const CharterMark& charter, const std::string& location);
  static void add_departure_note(const RealFile& file, uint64_t pool, uint64_t modified);
  // The same for a node that drains out of the others' sight, and is about to write.
  static void add_working_note(const RealFile& file, uint64_t pool);
  // For a follower that cannot tell its home that it is leaving.
  static void add_farewell(const RealFile& file, const FileLog& follower);
  // The last mark takes the notes and the ledgers with it.
  static void remove(const RealFile& file, const LogAddress& log);
  static void remove_charter(const RealFile& file, uint64_t lineage, const Extent& versions = {0, UINT64_MAX});
  // Those that were read, another file's too.
  void remove_all() const;

 private:
  // kThorough looks in the folder even if no attribute leads there.
  enum class Search { kNone, kUsual, kThorough };
  // The numbers in the name of one of the file's marks or notes, after the tag.
  struct Name {
    std::string text;
    std::vector<uint64_t> fields;

    bool is_departure_note() const { return fields.size() == 2; }
    bool is_ledger_note() const;
    bool is_mark() const { return fields.size() == 3 || fields.size() == 4; }
    bool is_charter() const { return fields.size() >= 5; }
    bool is_twin() const { return fields.size() == 4 || (is_charter() && fields.size() % 3 == 0); }
    CharterMark charter() const;
    LogAddress log() const { return {fields[0], static_cast<uint32_t>(fields[2]), fields[1]}; }
  };

  Marks(const RealFile& file, Search search);
  // Returns the tag too. The name has no fields unless it is one of ours.
  static std::pair<uint64_t, Name> parse(const std::string& text);
  bool is_own_tag(uint64_t tag) const;
  std::string value_of(const std::function<bool(const Name&)>& chosen) const;
  void remove_foreign() const;
  static void remove_stray_notes(const RealFile& file);
  void tidy_up() const;
  void add_note(uint64_t pool, uint64_t modified) const;

  const RealFile* file_;
  std::vector<Name> names_;
  std::vector<Name> foreign_;  // Attributes with another file's tag.
  std::vector<LogAddress> logs_;
  std::vector<CharterMark> charters_;
  std::vector<CharterMark> all_charters_;
  std::vector<uint64_t> farewells_;  // Tokens, sorted.
  bool signposted_ = false;
  bool has_folder_ = false;
};

// False if the file has been moved since the log noted its path, and may have left its marks behind in the old folder.
bool shows_marks_of(const RealFile& file, const FileLog& log);
// Whether someone has removed the mark that led to the log.
inline bool is_disowned(const FileLog& log, const RealFile& file) {
  return shows_marks_of(file, log) && !Marks::fresh(file).lead_to(log);
}

Error incomplete_copy(const RealFile& file);

// The error for a file with logs at `places`, which this job does not have.
Error out_of_reach(const RealFile& file, std::span<const std::string> places);

}  // namespace pmembb
