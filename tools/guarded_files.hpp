#pragma once

#include <string>
#include <vector>

#include "logstore/file/marks.hpp"

// What the guard needs done to a file that a program has open as `file`. They look for pools at `path` too, unless that
// is empty. Both throw.
namespace pmembb {

// Drains all of its logs, be they of running jobs or of ended ones. Throws if any is out of reach.
void make_whole(int file, const std::string& path);
// Empties it, and makes sure that none of its logs lands on it, wherever they are.
void replace(int file, const std::string& path);

// Where a file's marks say that its logs are.
std::vector<std::string> locations_in(const Marks& marks);

}  // namespace pmembb
