// The C library's functions that start a process or a program. The guard follows each into the new one, or says why it
// cannot.

#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "tools/guard/command.hpp"
#include "tools/guard/environment.hpp"
#include "tools/guard/host.hpp"
#include "tools/guard/next.hpp"
#include "tools/guard/programs.hpp"

namespace pmembb::guard {
namespace {

using Words = char* const*;

// `run` gets the environment to run `program` in.
template <typename Run>
int run_guarded(const void* caller, const char* program, Words variables, Run&& run) {
  if (is_own_call(caller)) return run(variables);
  const Environment environment(variables, library_path());
  if (environment.declines_guard()) return run(variables);
  if (obstacle_in(program) != nullptr) ask_command({.word = request::kWarnOfProgram, .program = program});
  return run(environment.copy_to(static_cast<char**>(alloca(environment.room_needed() * sizeof(char*)))));
}

int run_file(const void* caller, const char* path, Words words, Words variables) {
  return run_guarded(caller, path, variables, [&](Words guarded) { return NEXT(execve)(path, words, guarded); });
}

int run_named(const void* caller, const char* name, Words words, Words variables) {
  return run_guarded(caller, find_program(name).c_str(), variables,
                     [&](Words guarded) { return NEXT(execvpe)(name, words, guarded); });
}

// For the execl family. With `has_variables`, the environment follows the null pointer after the words.
int run_listed(decltype(run_file)* run, const void* caller, const char* program, const char* first, va_list rest,
               bool has_variables) {
  va_list counted;
  va_copy(counted, rest);
  size_t count = 1;
  while (va_arg(counted, char*) != nullptr) ++count;
  va_end(counted);
  auto** words = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (size_t i = 1; i <= count; ++i) words[i] = va_arg(rest, char*);
  return run(caller, program, words, has_variables ? va_arg(rest, Words) : environ);
}

[[gnu::noinline]] auto* vfork_after_preparing() {
  prepare_for_child();
  return reinterpret_cast<pid_t (*)()>(dlsym(RTLD_NEXT, "vfork"));
}

}  // namespace
}  // namespace pmembb::guard

using namespace pmembb::guard;

#define DEFINE_LISTED(name, run, has_variables)                                      \
  int name(const char* program, const char* first, ...) noexcept {                   \
    va_list rest;                                                                    \
    va_start(rest, first);                                                           \
    const int result = run_listed(run, CALLER, program, first, rest, has_variables); \
    va_end(rest);                                                                    \
    return result;                                                                   \
  }

#pragma GCC visibility push(default)
extern "C" {

DEFINE_LISTED(execl, run_file, false)
DEFINE_LISTED(execle, run_file, true)
DEFINE_LISTED(execlp, run_named, false)

int execv(const char* path, Words words) noexcept { return run_file(CALLER, path, words, environ); }
int execve(const char* path, Words words, Words variables) noexcept { return run_file(CALLER, path, words, variables); }
int execvp(const char* name, Words words) noexcept { return run_named(CALLER, name, words, environ); }
int execvpe(const char* name, Words words, Words variables) noexcept {
  return run_named(CALLER, name, words, variables);
}

int fexecve(int file, Words words, Words variables) noexcept {
  // A name that leads to the file from the pmembb command too.
  Path<48> link;
  ((link << "/proc/").append(getpid(), 10) << "/fd/").append(file, 10);
  return run_guarded(CALLER, link.c_str(), variables,
                     [&](Words guarded) { return NEXT(fexecve)(file, words, guarded); });
}

int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, Words words, Words variables) {
  if (!is_own_call(CALLER)) prepare_for_child();
  return run_guarded(CALLER, path, variables, [&](Words guarded) {
    return NEXT(posix_spawn)(child, path, actions, attributes, words, guarded);
  });
}

int posix_spawnp(pid_t* child, const char* name, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, Words words, Words variables) {
  if (!is_own_call(CALLER)) prepare_for_child();
  return run_guarded(CALLER, find_program(name).c_str(), variables, [&](Words guarded) {
    return NEXT(posix_spawnp)(child, name, actions, attributes, words, guarded);
  });
}

int system(const char* command) { return prepare_for_child(), NEXT(system)(command); }
FILE* popen(const char* command, const char* mode) { return prepare_for_child(), NEXT(popen)(command, mode); }
pid_t fork() noexcept { return prepare_for_child(), NEXT(fork)(); }
// This must be a tail call, since the child would otherwise spoil the frame that its parent returns through.
pid_t vfork() noexcept { return vfork_after_preparing()(); }
}
#pragma GCC visibility pop
