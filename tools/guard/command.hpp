#pragma once

#include <string_view>

#include "tools/guard/request.hpp"

// The guard's side of a request. All that needs a pool happens in a process of the pmembb command, so that the program
// gets no threads, mappings or libraries, and keeps its locks on the file.
namespace pmembb::guard {

struct Request {
  const char* word;
  int file = -1;
  const char* program = nullptr;
  bool quiet = false;  // Otherwise the command's lines go to stderr.
};

// Waits for the command, and returns whether it has succeeded. The program sees no child and no SIGCHLD.
bool ask_command(const Request& request);

// As the dynamic loader has found it.
std::string_view library_path();

}  // namespace pmembb::guard
