// pmembb exec, and the command's side of the guard's requests.

#include "tools/exec.hpp"

#include <CLI/CLI.hpp>
#include <filesystem>

#include "base/folder.hpp"
#include "base/host.hpp"
#include "logstore/pool/pool_file.hpp"
#include "tools/commands.hpp"
#include "tools/guard/environment.hpp"
#include "tools/guard/programs.hpp"
#include "tools/guard/request.hpp"
#include "tools/guard/suspicion.hpp"
#include "tools/guarded_files.hpp"

namespace pmembb {
namespace {

// Carries --path to the guard's requests. The MCA parameter would also change the jobs that the program starts.
constexpr const char* kPathVariable = "PMEMBB_GUARD_PATH";

// As with env(1).
constexpr int kOwnFailure = 125;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

std::string chosen_pool_path() {
  for (const char* name : {kPathVariable, "OMPI_MCA_io_pmembb_path"}) {
    if (const char* path = getenv(name)) return path;
  }
  return "";
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

void warn_if_unguarded(const char* program) {
  if (const char* obstacle = guard::obstacle_in(program)) {
    warn(fmt::format("{} {}, so the guard cannot keep it from incomplete files. Run 'pmembb check' on its files first",
                     quote(program), obstacle));
  }
}

void prepare_inherited_files() {
  std::vector<int> files;
  for_each_name("/proc/self/fd",
                [&](std::string_view name) { return files.push_back(std::stoi(std::string(name))), true; });
  for (const int file : files) {
    const auto inode = guard::regular_inode(file);
    if (!inode || !guard::may_have_marks(file, *inode)) continue;
    // That is what a shell's `>` leaves.
    struct stat status{};
    const bool truncated =
        (fcntl(file, F_GETFL) & (O_ACCMODE | O_APPEND)) == O_WRONLY && fstat(file, &status) == 0 && status.st_size == 0;
    truncated ? replace(file, chosen_pool_path()) : make_whole(file, chosen_pool_path());
  }
}

}  // namespace

std::vector<std::string> with_guard(std::vector<std::string> variables) {
  const std::string library =
      std::filesystem::path(component_directory()).parent_path().parent_path() / guard::kLibrary;
  // The dynamic loader would only complain, and run the program without it.
  if (access(library.c_str(), R_OK) != 0) throw Error::system("cannot load", library);
  const std::vector<char*> pointers = pointers_to(variables);
  const guard::Environment environment(pointers.data(), library);
  std::vector<char*> room(environment.room_needed());
  std::vector<std::string> guarded;
  for (char** next = environment.copy_to(room.data()); *next != nullptr; ++next) guarded.emplace_back(*next);
  return guarded;
}

int become_guarded(std::vector<std::string> words) {
  std::vector<std::string> variables;
  for (char** next = environ; *next != nullptr; ++next) variables.emplace_back(*next);
  variables = with_guard(std::move(variables));
  prepare_inherited_files();
  warn_if_unguarded(guard::find_program(words[0].c_str()).c_str());
  execvpe(words[0].c_str(), pointers_to(words).data(), pointers_to(variables).data());
  return errno;
}

int exec_command(int argc, char** argv) {
  CLI::App app("Runs a program under the POSIX guard, so that it never sees an incomplete file.", "pmembb exec");
  app.footer("COMMAND and its arguments follow the options.\n\nExample:\n  pmembb exec cp checkpoint.h5 /archive");
  std::string path;
  app.add_option("--path", path, "The pool's directory or device; default: the one that a file's mark names");
  // The parser must not see the program's own options.
  int first = 1;
  while (first < argc && argv[first][0] == '-' && std::string_view(argv[first]) != "--")
    first += std::string_view(argv[first]) == "--path" ? 2 : 1;
  try {
    app.parse(std::min(first, argc), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kOwnFailure;
  }
  if (first < argc && std::string_view(argv[first]) == "--") ++first;

  Error::stop_telling();
  int reason = 0;
  const auto failure = failure_of([&] {
    if (first >= argc) throw Error(Cause::kBadArgument, "exec needs a COMMAND");
    if (!path.empty()) {
      PoolFile::find_all(path);  // A mistyped path must not pass for a node without a pool.
      setenv(kPathVariable, canonical_path(path).c_str(), 1);
    }
    reason = become_guarded({argv + first, argv + argc});
  });
  warn(failure ? failure->what() : Error::system("cannot run", argv[first], reason).what());
  return failure ? kOwnFailure : reason == ENOENT ? kNotFound : kCannotRun;
}

int serve_guard_request(int argc, char** argv) {
  Error::stop_telling();
  const std::string_view word = argc > 1 ? argv[1] : "";
  if (word == guard::request::kMakeWhole) {
    make_whole(STDIN_FILENO, chosen_pool_path());
  } else if (word == guard::request::kReplace) {
    replace(STDIN_FILENO, chosen_pool_path());
  } else if (word == guard::request::kWarnOfProgram && argc > 2) {
    warn_if_unguarded(argv[2]);
  } else {
    throw Error(Cause::kBadArgument, "{} is for the guard, and is not run by hand", guard::request::kCommand);
  }
  std::fputc('\0', stdout);
  return EXIT_SUCCESS;
}

}  // namespace pmembb
