#pragma once

#include "logstore/file/real_file.hpp"

namespace pmembb {

using OpenByName = std::function<std::unique_ptr<RealFile>(const std::string& path)>;

// Null only if it is certain that the file is not at `path`.
std::unique_ptr<RealFile> open_if_same(const std::string& path, const FileId& id, const OpenByName& open);
// The same, but it also looks for the file under the other names in that folder.
std::unique_ptr<RealFile> find_file(const std::string& path, const FileId& id, const OpenByName& open);

}  // namespace pmembb
