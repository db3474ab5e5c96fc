#pragma once

#include <vector>

#include "logstore/file/real_file.hpp"

namespace pmembb {

// Tells one file's marks from those of an original that it was copied from, or of an earlier user of its inode.
uint32_t tag_of(const FileId& id);

// The hidden folder beside a real file, for marks that find no room in its attributes, and for ledgers. It exists only
// while it has something in it.
class SideFolder {
 public:
  explicit SideFolder(const RealFile& file) : file_(file), path_(path_for(file.path(), file.id())) {}

  // Removes what a file that has been deleted from `path` has left beside it, as far as it can.
  static void clear_after(const std::string& path, const FileId& id);

  const std::string& path() const { return path_; }
  std::vector<std::string> names() const;
  // For reading. Invalid on failure, with errno set.
  Descriptor open(const std::string& name) const;

  // The name counts, and a full disk may cut the text short. False on failure, with errno set.
  bool add(const std::string& name, const std::string& text = "") const;
  // Adds a private file that appears whole and safe, or not at all.
  void add_whole(const std::string& name, const std::function<void(RealFile&)>& fill) const;
  // The same result as `add`.
  bool remove(const std::string& name) const;

 private:
  static std::string path_for(const std::string& file, const FileId& id);
  // By somebody who may not write the file. Nothing in such a folder counts.
  bool is_planted() const;
  // Sets `folder` too.
  Descriptor create(const std::string& name, mode_t mode, Descriptor& folder) const;
  bool publish(const Descriptor& folder) const;

  const RealFile& file_;
  const std::string path_;
};

}  // namespace pmembb
