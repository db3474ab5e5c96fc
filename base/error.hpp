#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace pmembb {

enum class Cause {
  kIo,
  kNoSpace,
  kQuota,
  kNoMemory,
  kNoSuchFile,
  kFileExists,
  kBadFile,
  kAccess,
  kReadOnly,
  kFileInUse,
  kBadArgument,
  kBadAccessMode,
  kBadType,
  kBadSetting,
  kConversion,
  kNotSame,
  kUnsupportedOperation,
  kUnsupportedRepresentation,
  kUnreachable,  // An agent is.
  kDamaged,      // A log is.
  kIncomplete,   // A file lacks data that this job cannot get.
};

// The one error type. Its text names the file or the setting, and the cause.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  Error(Cause cause, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), cause_(cause) {}

  // "ACTION 'PATH': REASON", from an errno value.
  static Error system(std::string_view action, std::string_view path, int number = errno);

  // The exception being handled, whatever its type.
  static Error current();

  Cause cause() const { return cause_; }

  // An error whose MPI class cannot explain it is worth a line on stderr. `tell` prints that line, once in a process.
  Error& worth_telling();
  void tell();
  // For an error that another process has told already.
  void note_told();
  bool is_untold() const { return untold_; }
  // Makes `tell` silent, for a program that reports errors in its own way.
  static void stop_telling();

 private:
  Cause cause_;
  bool untold_ = false;
};

// Runs `work`, and returns what it throws.
template <typename Work>
std::optional<Error> failure_of(Work&& work) {
  try {
    work();
    return std::nullopt;
  } catch (const std::exception&) {
    return Error::current();
  }
}

// Prints "pmembb: TEXT" on stderr, in one write.
void warn(std::string_view text);
// The same, unless this process has printed that text before.
void warn_once(const std::string& text);

// Users' text in quotes, such that it can neither drive a terminal nor be expanded when pasted into bash.
std::string quote(std::string_view text);

}  // namespace pmembb
