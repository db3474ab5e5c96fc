#pragma once

#include "logstore/file/find_file.hpp"

namespace pmembb {

// Asks the kernel for the file with `handle` on the file system of `folder`, which only root may do. Returns 0 or an
// errno value. It sets `name` if the file belongs to `owner`.
int look_up_handle(const Descriptor& folder, const std::string& handle, uid_t owner, std::string& name);

// A process that has given up root's rights may set this to ask one that still has them.
inline std::function<int(const Descriptor& folder, const std::string& handle, std::string& name)> ask_for_handle;

struct Whereabouts {
  std::unique_ptr<RealFile> file;  // If it has been found.
  bool deleted = false;            // With neither, it may be anywhere.
};

// For a file that is no longer in the folder of `path`: finds out whether it has been moved or deleted. It tries the
// file's handle, if there is one. Failing that it searches the folders of that file system which the user could have
// moved it to, the nearest first, and gives up after some seconds.
Whereabouts trace_file(const std::string& path, const FileId& id, const std::string& handle, const OpenByName& open);

}  // namespace pmembb
