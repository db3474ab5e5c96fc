// The calls on time, threads and memory, and the parts of the product that only wrap such things.

#include <poll.h>

#include <cstdio>

#include "base/bus_errors.hpp"
#include "base/host.hpp"
#include "base/worker.hpp"
#include "rma/verbs_probe.hpp"
#include "tests/simulation/world/system_call.hpp"

namespace pmembb::simulation {

SYSTEM_CALL(int, clock_gettime, (clockid_t clock, timespec* time)) {
  scheduler->spend(30);
  const uint64_t now = clock == CLOCK_REALTIME ? world->time_of_day() : world->monotonic_time();
  *time = {static_cast<time_t>(now / kSecond), static_cast<long>(now % kSecond)};
  return 0;
}

SYSTEM_CALL(int, nanosleep, (const timespec* time, timespec* /*rest*/)) {
  scheduler->nap(time->tv_sec * kSecond + time->tv_nsec);
  return 0;
}

SYSTEM_CALL(int, sched_yield, ()) {
  scheduler->nap(0);
  return 0;
}

// Each process has its own copy of a static mutex. All of them may be recursive.
SYSTEM_CALL(int, pthread_mutex_trylock, (const void* mutex)) {
  scheduler->maybe_switch();
  for (const Thread* other : scheduler->process().threads) {
    if (other != &scheduler->thread() && std::ranges::count(other->mutexes, mutex) != 0) return EBUSY;
  }
  scheduler->thread().mutexes.push_back(mutex);
  return 0;
}

SYSTEM_CALL(int, pthread_mutex_lock, (const void* mutex)) {
  while (simulated_pthread_mutex_trylock(mutex) != 0) scheduler->nap(0);
  return 0;
}

SYSTEM_CALL(int, pthread_mutex_unlock, (const void* mutex)) {
  auto& held = scheduler->thread().mutexes;
  held.erase(std::ranges::find(held, mutex));
  return 0;
}

SYSTEM_CALL(uid_t, geteuid, ()) { return kUser; }

SYSTEM_CALL(int, fputs, (const char* line, FILE* /*stream*/)) {
  scheduler->trace("stderr: {}", std::string_view(line).substr(0, std::string_view(line).size() - 1));
  world->on_stderr(line);
  return 0;
}

// Only stderr is polled, and it always has a reader.
SYSTEM_CALL(int, poll, (pollfd * stream, nfds_t /*count*/, int /*timeout*/)) {
  stream->revents = POLLOUT;
  return 1;
}

// Shared memory is an inode whose attribute holds the bytes, and which is never freed.
SYSTEM_CALL(int, shm_open, (const char* name, int flags, mode_t /*mode*/)) {
  if (const int error = world->begin_call("shm_open", 0, {EMFILE})) return fail_with(error);
  std::shared_ptr<Inode>& inode = world->node().shared_memory[name];
  if (!inode) inode = std::make_shared<Inode>(0, false, false);
  return add_descriptor(std::make_shared<Description>(inode, name, flags, scheduler->process().node));
}

SYSTEM_CALL(void*, mmap, (void* /*place*/, size_t size, int /*rights*/, int /*flags*/, int file, off_t /*offset*/)) {
  std::string& bytes = (*new std::shared_ptr(description_of(file)->inode))->extended_attributes["bytes"];
  bytes.resize(size);
  return bytes.data();
}

SYSTEM_CALL(int, shm_unlink, (const char* name)) { return world->node().shared_memory.erase(name) != 0 ? 0 : -1; }
SYSTEM_CALL(int, posix_fallocate, (int /*file*/, off_t /*offset*/, off_t /*size*/)) { return 0; }
SYSTEM_CALL(int, munmap, (void* /*start*/, size_t /*size*/)) { return 0; }

}  // namespace pmembb::simulation

namespace pmembb {

using simulation::scheduler;
using simulation::world;

void before_shared_load() { scheduler->maybe_switch(); }
void before_shared_store() { scheduler->step(simulation::StepKind::kStore); }
void invariant_broken(int number) { simulation::violation(fmt::format("invariant {}: it is broken", number)); }

std::string host_name() { return fmt::format("node{}", scheduler->process().node); }
uint64_t boot_id() { return world->node().boot; }
uint64_t memory_limit() { return kGiB; }
uint64_t memory_headroom() { return kGiB; }
uint64_t resource_limit(int /*resource*/) { return UINT64_MAX; }
uint64_t random_word() { return scheduler->dice().word(); }
std::optional<Mount> mount_of(uint64_t /*device*/) { return Mount{"fuse.glusterfs", ""}; }
std::string canonical_path(const std::string& path) { return path; }

// The real files have no pages to map.
struct BusErrorGuard::Thread {};
bool BusErrorGuard::works() { return false; }
BusErrorGuard::BusErrorGuard(std::span<const std::byte> /*mapping*/) : thread_(*new Thread) {}
BusErrorGuard::~BusErrorGuard() { delete &thread_; }
bool BusErrorGuard::tripped() const { return true; }

VerbsProbe probe_verbs(std::span<std::byte> /*memory*/) { return {world->hardware.has_nics ? "nic" : "", ""}; }

struct Worker::Thread {
  simulation::Thread* thread = nullptr;
};

Worker::Worker() : thread_(std::make_unique<Thread>()) {}
Worker::~Worker() = default;

void Worker::start(const char* /*name*/, std::function<void()> work) {
  if (thread_->thread == nullptr) thread_->thread = &scheduler->start_thread(scheduler->process(), std::move(work));
}

void Worker::sleep(std::unique_lock<std::mutex>& lock, uint64_t limit) {
  lock.unlock();
  scheduler->wait_until(limit == kForever ? simulation::kNever : scheduler->now() + limit + 1);
  lock.lock();
}

void Worker::wake() {
  if (thread_->thread != nullptr) scheduler->wake(*thread_->thread);
}

void Worker::join() {
  for (wake(); thread_->thread != nullptr && !thread_->thread->ended;) scheduler->nap(0);
  thread_->thread = nullptr;
}

}  // namespace pmembb
