#include "tools/guard/command.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <cstring>
#include <tuple>

#include "base/passing_child.hpp"
#include "base/signals.hpp"
#include "tools/guard/host.hpp"
#include "tools/guard/next.hpp"
#include "tools/guard/path.hpp"

namespace pmembb::guard {
namespace {

// Returns 0 or an errno value.
int start_command(const Request& request, int output) {
  Path program;
  program << folder_of(library_path()) << "../../bin/pmembb";
  const std::array<const char*, 5> words{program.c_str(), request::kCommand, request.word, request.program, nullptr};
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);  // To the empty one.
  auto* spawn = NEXT(posix_spawn);
  const SignalsBlocked blocked;
  return in_passing_child([&] {
    // Either of them may have a number that the other is about to get.
    const int input = fcntl(request.file >= 0 ? request.file : output, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int lines = fcntl(output, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (dup2(input, STDIN_FILENO) < 0 || dup2(lines, STDOUT_FILENO) < 0 || dup2(lines, STDERR_FILENO) < 0)
      return EMFILE;
    return spawn(nullptr, words[0], nullptr, &attributes, const_cast<char* const*>(words.data()), environ);
  });
}

}  // namespace

bool ask_command(const Request& request) {
  if (request.file >= 0) prepare_for_child();
  std::array<int, 2> ends{-1, -1};
  const int reason = pipe2(ends.data(), O_CLOEXEC) == 0 ? start_command(request, ends[1]) : errno;
  close(ends[1]);
  bool told = false;
  const auto tell = [&](std::string_view text) {
    told = true;
    // In a program that has closed its stderr, that number may now be the file's.
    if (!request.quiet && request.file != STDERR_FILENO) std::ignore = write(STDERR_FILENO, text.data(), text.size());
  };
  bool succeeded = false;
  for (std::array<char, PIPE_BUF> bytes; reason == 0 && !succeeded;) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(ends[0], bytes.data(), bytes.size()));
    if (size <= 0) break;
    succeeded = bytes[size - 1] == '\0';
    tell({bytes.data(), static_cast<size_t>(size) - (succeeded ? 1 : 0)});
  }
  close(ends[0]);
  if (!succeeded && !told) {
    Path<256> line;
    line << "pmembb: the guard cannot tell whether a file is whole, because the pmembb command "
         << (reason != 0 ? "cannot be started: " : "has died") << (reason != 0 ? std::strerror(reason) : "") << "\n";
    tell(line.c_str());
  }
  return succeeded;
}

std::string_view library_path() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&library_path), &library);
  return library.dli_fname;
}

}  // namespace pmembb::guard
