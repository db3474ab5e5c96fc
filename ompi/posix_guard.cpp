#include "ompi/posix_guard.hpp"

#include <sys/sysmacros.h>

#include "base/folder.hpp"
#include "base/guard_host.hpp"
#include "logstore/drain/burst_drain.hpp"

// The linker's names for the bounds of this library's code.
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], __etext[];

namespace pmembb::posix_guard {
namespace {

bool under_guard = false;
pid_t rank_process = 0;
// A thread counts itself in before it loads the job, and the job is cleared before the count is awaited.
std::atomic<Job*> served_job = nullptr;
std::atomic<int> visitors = 0;

bool is_own_call(const void* caller) {
  const auto* address = static_cast<const char*>(caller);
  // The second test covers calls that a sanitizer in the program has passed on.
  return (std::greater_equal()(address, __ehdr_start) && std::less()(address, __etext)) || Bursts::Inside::now();
}

// Returns whether `work` has not failed.
template <typename Work>
bool with_served_job(Work&& work) {
  if (Bursts::Inside::now()) return true;
  const Bursts::Inside inside;
  ++visitors;
  Job* job = served_job;
  auto failure = failure_of([&] {
    if (job != nullptr) work(*job);
  });
  --visitors;
  if (failure) failure->worth_telling().tell();
  return !failure;
}

// `path_of` gives a name for a log's file, or nothing to pass it over. Until then this makes no system call.
template <typename PathOf>
void drain_bursts_of_node(Job& job, PathOf&& path_of) {
  Pool& pool = job.pool();
  for (uint32_t slot = 0; slot < pool.files_in_use(); ++slot) {
    const FileLog log(pool, slot, pool.file_entry(slot).token);
    const std::optional<std::string> path = log.token() != 0 && log.holds_bursts() ? path_of(log) : std::nullopt;
    // A child of vfork has the rank's memory, but neither its descriptors nor its locks.
    if (!path || getpid() != rank_process || log.segments().empty() || !log.in_use_by_running_job()) continue;
    if (const auto file = job.files().add(log, *path)) {
      drain_all_bursts(*file);
      job.files().review(file);
    }
  }
}

bool before_use(int file, uint64_t device, uint64_t inode) {
  return with_served_job([&](Job& job) {
    drain_bursts_of_node(job, [&](const FileLog& log) {
      const bool same = log.id().inode == inode && log.id().device == device;
      return same ? std::optional(fmt::format("/proc/self/fd/{}", file)) : std::nullopt;
    });
  });
}

void before_child() {
  with_served_job([](Job& job) {
    // It is through the agent that the pmembb command learns how to reach the job's other nodes.
    if (job.cluster().spans_nodes() && getpid() == rank_process) job.agent().connect();
    drain_bursts_of_node(job, [&](const FileLog& log) {
      return log.entry().job == job.pool().job() ? std::optional(log.path()) : std::nullopt;
    });
  });
}

}  // namespace

bool attach() {
  static constexpr GuardHost kRank{is_own_call, before_use, before_child};
  return under_guard = attach_to_guard(kRank);
}

void serve(Job& job) {
  if (!under_guard) return;
  rank_process = getpid();
  served_job = &job;
}

void stop_serving() {
  served_job = nullptr;
  // In a forked child, the threads that were counted do not exist.
  while (visitors != 0 && getpid() == rank_process) Pool::pause();
}

bool program_has_open(const FileId& id) {
  bool found = false;
  const auto look = [&](std::string_view name) {
    const int file = std::stoi(std::string(name));
    struct statx status{};
    found = statx(file, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status) == 0 &&
            status.stx_ino == id.inode && makedev(status.stx_dev_major, status.stx_dev_minor) == id.device &&
            fcntl(file, F_GETSIG) != GuardHost::kOwnDescriptor;
    return !found;
  };
  return under_guard && (failure_of([&] { for_each_name("/proc/self/fd", look); }) || found);
}

}  // namespace pmembb::posix_guard
