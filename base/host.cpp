#include "base/host.hpp"

#include <absl/strings/str_split.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <fstream>
#include <vector>

#include "base/error.hpp"
#include "base/system_call.hpp"
#include "base/units.hpp"

namespace pmembb {
namespace {

struct MemoryGroup {
  std::filesystem::path folder;
  bool unified;
  uint64_t limit;
};

uint64_t physical_memory() { return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }

// This process's cgroups, and those above them, that allow less memory than the machine has.
std::vector<MemoryGroup> limited_groups() {
  std::vector<MemoryGroup> limited;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 || !(fields[1].empty() || fields[1] == "memory")) continue;
    const bool unified = fields[1].empty();
    for (std::filesystem::path group = fields[2];; group = group.parent_path()) {
      const std::filesystem::path folder = (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory") + group.string();
      uint64_t bytes = 0;
      if (std::ifstream(folder / (unified ? "memory.max" : "memory.limit_in_bytes")) >> bytes &&
          bytes < physical_memory()) {
        limited.push_back({folder, unified, bytes});
      }
      if (!group.has_relative_path()) break;
    }
  }
  return limited;
}

// In a file whose lines begin with a name and a number.
uint64_t sum_of_figures(const std::filesystem::path& file, std::initializer_list<std::string_view> names) {
  std::ifstream lines(file);
  uint64_t sum = 0;
  uint64_t figure = 0;
  for (std::string name, rest; lines >> name >> figure; std::getline(lines, rest)) {
    if (std::ranges::find(names, name) != names.end()) sum += figure;
  }
  return sum;
}

}  // namespace

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

uint64_t boot_id() {
  std::string text;
  constexpr const char* kFile = "/proc/sys/kernel/random/boot_id";
  if (!(std::ifstream(kFile) >> text)) throw Error::system("cannot read", kFile);
  std::erase(text, '-');
  return std::strtoull(text.substr(0, 16).c_str(), nullptr, 16);
}

uint64_t memory_limit() {
  uint64_t limit = physical_memory();
  for (const MemoryGroup& group : limited_groups()) limit = std::min(limit, group.limit);
  return limit;
}

uint64_t memory_headroom() {
  uint64_t headroom = sum_of_figures("/proc/meminfo", {"MemAvailable:"}) * kKiB;
  for (const MemoryGroup& group : limited_groups()) {
    // The rest of a group's use is mostly page cache, which gives way.
    const uint64_t used = group.unified ? sum_of_figures(group.folder / "memory.stat", {"anon", "shmem", "kernel"})
                                        : sum_of_figures(group.folder / "memory.stat", {"total_rss", "total_shmem"});
    headroom = std::min(headroom, group.limit - std::min(group.limit, used));
  }
  return headroom;
}

uint64_t resource_limit(int resource) {
  rlimit limit{RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

uint64_t random_word() {
  uint64_t word = 0;
  if (TEMP_FAILURE_RETRY(getrandom(&word, sizeof word, 0)) != sizeof word)
    throw Error::system("cannot call", "getrandom");
  return word;
}

std::optional<Mount> mount_of(uint64_t device) {
  const std::string number = fmt::format("{}:{}", major(device), minor(device));
  std::ifstream table("/proc/self/mountinfo");
  for (std::string line; std::getline(table, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    if (fields.size() >= 10 && fields[2] == number) return Mount{fields.end()[-3], fields.back()};
  }
  if (!table.eof() && !means_absent(errno)) throw Error::system("cannot read", "/proc/self/mountinfo");
  return std::nullopt;
}

std::string canonical_path(const std::string& path) {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
}

}  // namespace pmembb
