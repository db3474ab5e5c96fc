#pragma once

#include <map>
#include <memory>
#include <string>

#include "ompi/open_mpi.hpp"

namespace pmembb {

// Takes over a file's info for as long as it lives: what MPI_File_get_info returns, and who hears of MPI_File_set_info.
// Setting those up costs more than all the rest of opening a small file, so each passes them on to a later one.
// Not thread-safe.
class FileInfo {
 public:
  using Values = std::map<std::string, std::string>;

  // Open MPI passes each key that pmembb knows to `callback`, which is the same for all files. `set_all` must follow.
  FileInfo(MPI_File file, opal_key_interest_callback_t* callback);
  FileInfo(const FileInfo&) = delete;
  ~FileInfo();

  void set(const std::string& key, const std::string& value);
  // Removes the other keys.
  void set_all(const Values& values);
  // Null for a key that is not set.
  const char* find(const std::string& key) const;

  // To be taken before a value is set.
  open_mpi::InfoNotes& notes() { return notes_; }

 private:
  struct Parts;

  static std::unique_ptr<Parts> install(MPI_File file, opal_key_interest_callback_t* callback);

  MPI_File file_;
  std::unique_ptr<Parts> parts_;
  open_mpi::InfoNotes notes_{file_->super.s_info};
};

}  // namespace pmembb
