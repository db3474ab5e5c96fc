#include "tools/guard/programs.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace pmembb::guard {
namespace {

constexpr int kMostInterpreters = 4;  // As in the kernel.

bool can_run(const char* path, struct stat& status) {
  return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

// The dynamic loader ignores LD_PRELOAD for such a program.
bool gains_rights(const char* path, const struct stat& status) {
  const auto has = [&](mode_t bits) { return (status.st_mode & bits) == bits; };
  return (has(S_ISUID) && status.st_uid != getuid()) || (has(S_ISGID | S_IXGRP) && status.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(path, "security.capability", nullptr, 0) > 0);
}

template <typename T>
bool read_at(int file, uint64_t offset, T& object) {
  return pread(file, &object, sizeof object, static_cast<off_t>(offset)) == sizeof object;
}

const char* obstacle_in_binary(int file, const char* path) {
  if (name_in(path).starts_with("ld-linux")) return nullptr;  // The loader itself, as ldd runs it.
  ElfW(Ehdr) header{};
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return nullptr;
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return "is a 32-bit program";
  bool dynamic = false;
  ElfW(Phdr) segment{};
  for (int i = 0; i < header.e_phnum && read_at(file, header.e_phoff + i * sizeof segment, segment); ++i) {
    dynamic = dynamic || segment.p_type == PT_INTERP;
    std::array<char, 3> owner{};
    if (segment.p_type == PT_NOTE && read_at(file, segment.p_offset + sizeof(ElfW(Nhdr)), owner) &&
        owner == std::array{'G', 'o', '\0'}) {
      return "is a Go program, which does without the C library";
    }
  }
  return dynamic ? nullptr : "is linked statically";
}

const char* obstacle_in(const char* path, int interpreters_left) {
  struct stat status{};
  if (!can_run(path, status)) return nullptr;
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  std::array<char, 257> line{};
  const bool is_script = read(file, line.data(), line.size() - 1) > 2 && line[0] == '#' && line[1] == '!';
  const char* obstacle = is_script                    ? nullptr
                         : gains_rights(path, status) ? "runs with other rights than its caller's"
                                                      : obstacle_in_binary(file, path);
  if (file >= 0) close(file);
  if (!is_script || interpreters_left == 0) return obstacle;
  char* interpreter = &line[2] + std::strspn(&line[2], " \t");
  interpreter[std::strcspn(interpreter, " \t\n")] = '\0';
  return obstacle_in(interpreter, interpreters_left - 1) != nullptr ? "has an interpreter that cannot be guarded"
                                                                    : nullptr;
}

}  // namespace

Path<> find_program(const char* name) {
  if (std::strchr(name, '/') != nullptr) return Path() << name;
  const char* folders = getenv("PATH");
  for (std::string_view rest = folders != nullptr ? folders : "/bin:/usr/bin";;) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    Path path;
    path << (folder.empty() ? "." : folder) << "/" << name;
    if (struct stat status{}; can_run(path.c_str(), status)) return path;
    if (folder.size() == rest.size()) return {};
    rest.remove_prefix(folder.size() + 1);
  }
}

const char* obstacle_in(const char* path) { return obstacle_in(path, kMostInterpreters); }

}  // namespace pmembb::guard
