#pragma once

#include "fcoll/job.hpp"

// The work of 'pmembb drain': finishing what ended jobs have left in the logs.
namespace pmembb {

struct Rescue {
  std::vector<std::string> paths;  // Empty for all files.
  std::string into;                // If not empty, the one file's log is applied to this one instead.
  bool by_itself = false;          // This process is alone, and the other nodes will do the same, before or after it.
  // Makes the function that is told, from 0 to 1, how far this rank has got with a file.
  std::function<std::function<void(double)>()> progress;
};

struct RescuedFile {
  std::string path;
  uint64_t bytes_drained = 0;
  std::string error;  // Empty unless data is at risk, or a file that was asked for cannot be made whole.
  std::string note;   // What else the user should know.
};

// Collective. All ranks go through the same files in the same order, and return the same.
std::vector<RescuedFile> rescue(Job& job, const Group& group, const Rescue& order);

// Whether a log is for the file at `path`, by its name or by its inode.
bool is_log_of(const FileLog& log, const std::string& path);

}  // namespace pmembb
