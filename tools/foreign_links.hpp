#pragma once

#include <string>

namespace pmembb {

// For a path that root has typed. Throws if it leads, through a symbolic link of some user's, to something that is not
// that user's. Such a link could turn a discard or a wipe against anybody. For other users it does nothing.
void refuse_foreign_links(const std::string& path);

}  // namespace pmembb
