#pragma once

#include <mpi.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace pmembb {

// What a handle needs from the MPI library that owns its MPI_File, and that the standard has no call for.
class FileHost {
 public:
  using Values = std::map<std::string, std::string>;

  virtual ~FileHost() = default;

  // These change what MPI_File_get_info returns. `set_all` removes the other keys.
  virtual void set(const std::string& key, const std::string& value) = 0;
  virtual void set_all(const Values& values) = 0;
  // The keys that the program has passed to MPI_File_set_info since the last call. To be called before a value is set.
  virtual std::vector<std::string> take_new_keys() = 0;

  // Keeps a datatype valid for as long as the result lives, even if the program frees it.
  virtual std::shared_ptr<void> retain(MPI_Datatype type) = 0;
};

}  // namespace pmembb
