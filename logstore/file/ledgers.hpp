#pragma once

#include <set>

#include "logstore/file/ledger.hpp"
#include "logstore/file/side_folder.hpp"

namespace pmembb {

// What the nodes that drain a file one at a time leave for each other in its side folder, by their logs' tokens.
class Ledgers {
 public:
  struct Listing {
    std::set<uint64_t> ledgers;
    std::set<uint64_t> members;  // Those of the ledgers whose logs stay, for their sets' parity.
    std::set<uint64_t> writing;
    std::set<uint64_t> finished;  // Members that have written their bytes.
    uint64_t member_count = 0;    // 0 until a keeper of the charter has finished.
  };

  explicit Ledgers(const RealFile& file) : file_(file), folder_(file) {}

  const std::string& path() const { return folder_.path(); }
  Listing list() const;
  std::unique_ptr<Ledger> open(const Listing& listing, uint64_t token) const;

  void publish(const FileLog& log) const;
  void set_writing(uint64_t token, bool writing) const;
  void set_finished(uint64_t token, uint64_t member_count) const;

  // Returns whether any other ledger remains.
  bool remove_those_of_members() const;
  void remove_all() const;

 private:
  std::string name(std::string_view kind, uint64_t token) const;
  // Calls `visit` with the name, the kind and the numbers of each entry that is this file's.
  void for_each(const std::function<void(const std::string&, std::string_view, uint64_t, uint64_t)>& visit) const;
  void remove(const std::string& name) const;

  const RealFile& file_;
  const SideFolder folder_;
};

}  // namespace pmembb
