#pragma once

#include "fcoll/holders.hpp"

namespace pmembb {

// The drain locks that a root has the holders keep for it, and the steps that it takes under them.
class HeldLogs {
 public:
  // With `behind`, it works behind the program, and gives up where others would wait.
  HeldLogs(Holders& holders, const Route& route, BufferedFile& file, bool behind = false)
      : holders_(holders), route_(route), file_(file), behind_(behind) {}
  HeldLogs(const HeldLogs&) = delete;
  // Lets go of what is left. A holder that cannot be told does so when its connection ends.
  ~HeldLogs();

  Holders& holders() const { return holders_; }
  BufferedFile& file() const { return file_; }
  const std::vector<HolderId>& ids() const { return held_; }

  // Takes all of `census.all`, under a new id. False if it has given up, and then it may hold some.
  bool take(const Census& census);
  bool take(std::vector<HolderId> ids);
  // For logs that nobody else knows of yet. False if one is busy.
  bool take_more(std::span<const HolderId> ids) { return hold(ids, kSecond / 10) == ids.size(); }
  // `bits` are those of kThaw.
  void release(std::vector<HolderId> ids, uint64_t bits);

  std::vector<HolderAnswer> call(std::span<const HolderId> ids, HolderStep step, uint64_t argument = 0,
                                 const std::string& payload = {});
  // With a payload for each.
  std::vector<HolderAnswer> call_each(std::span<const HolderId> ids, HolderStep step,
                                      std::span<const std::string> payloads, uint64_t argument = 0);

 private:
  size_t hold(std::span<const HolderId> ids, uint64_t patience);

  Holders& holders_;
  const Route& route_;
  BufferedFile& file_;
  const bool behind_;
  uint64_t id_ = 0;
  Census census_;
  std::vector<HolderId> held_;
};

}  // namespace pmembb
