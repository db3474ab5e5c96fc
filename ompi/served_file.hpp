#pragma once

#include <map>
#include <memory>
#include <string>

#include "mpiio/handle.hpp"
#include "ompi/open_mpi.hpp"

namespace pmembb {

// Joins a handle to Open MPI's file object, and takes over that object's info: what MPI_File_get_info returns, and who
// hears of MPI_File_set_info. Setting those up costs more than all the rest of opening a small file, so each passes
// them on to a later one. Not thread-safe.
class ServedFile : private FileHost {
 public:
  // Open MPI passes each key that pmembb knows to `callback`, which is the same for all files.
  ServedFile(MPI_File file, std::unique_ptr<Handle> handle, opal_key_interest_callback_t* callback);
  ServedFile(const ServedFile&) = delete;
  ~ServedFile() override;

  MPI_File owner() const { return file_; }
  Handle& handle() const { return *handle_; }

  // For that callback. Returns the value in force, or null for none.
  const char* set_info(const std::string& key, const std::string& value);

 private:
  struct Parts;

  static std::unique_ptr<Parts> install(MPI_File file, opal_key_interest_callback_t* callback);

  void set(const std::string& key, const std::string& value) override;
  void set_all(const Values& values) override;
  std::vector<std::string> take_new_keys() override { return notes_.take(); }
  std::shared_ptr<void> retain(MPI_Datatype type) override;

  MPI_File file_;
  const std::unique_ptr<Handle> handle_;
  std::unique_ptr<Parts> parts_;
  open_mpi::InfoNotes notes_{file_->super.s_info};
};

}  // namespace pmembb
