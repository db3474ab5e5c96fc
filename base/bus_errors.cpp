#include "base/bus_errors.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <utility>

#include "base/imports.hpp"
#include "base/units.hpp"

namespace pmembb {

struct BusErrorGuard::Thread {
  static void on_bus_error(int number, siginfo_t* cause, void* context);
  static thread_local Thread own;

  std::span<const std::byte> mapping;
  volatile sig_atomic_t tripped = 0;
  bool works = false;
  uint64_t changes_seen = 0;
  uint64_t calls_until_check = 0;
};

thread_local BusErrorGuard::Thread BusErrorGuard::Thread::own;

namespace {

// Calls that do not come through an import, as from Python's ctypes, are noticed after this many uses.
constexpr uint64_t kCallsBetweenChecks = 1024;

// Counts the program's calls that may have changed a handler or a thread's mask.
std::atomic<uint64_t> signal_changes = 0;
struct sigaction earlier_action;

template <auto kCall>
struct Counted;
template <typename Result, typename... Arguments, Result (*kCall)(Arguments...) noexcept>
struct Counted<kCall> {
  static Result call(Arguments... arguments) {
    ++signal_changes;
    const Result result = kCall(arguments...);
    ++signal_changes;  // Another thread may have checked in between.
    return result;
  }
};

void count_signal_changes() {
  using Wrapper = std::pair<std::string_view, void*>;
  static const std::array wrappers{
      Wrapper{"sigaction", reinterpret_cast<void*>(&Counted<sigaction>::call)},
      Wrapper{"signal", reinterpret_cast<void*>(&Counted<ssignal>::call)},
      Wrapper{"__sysv_signal", reinterpret_cast<void*>(&Counted<sysv_signal>::call)},
      Wrapper{"sigprocmask", reinterpret_cast<void*>(&Counted<sigprocmask>::call)},
      Wrapper{"pthread_sigmask", reinterpret_cast<void*>(&Counted<pthread_sigmask>::call)}};
  static uint64_t loads_seen = 0;
  if (const uint64_t loads = library_loads(); std::exchange(loads_seen, loads) == loads) return;
  for (const Import& import : imports_of_other_objects({"sig", "__sysv_signal", "pthread_sigmask"})) {
    const auto wrapper = std::ranges::find(wrappers, import.symbol, &Wrapper::first);
    if (wrapper != wrappers.end()) import.redirect(wrapper->second);
  }
}

}  // namespace

void BusErrorGuard::Thread::on_bus_error(int number, siginfo_t* cause, void* /*context*/) {
  const int earlier_errno = errno;
  const auto address = reinterpret_cast<uintptr_t>(cause->si_addr);
  const bool from_kernel = cause->si_code > 0;
  if (from_kernel && address - reinterpret_cast<uintptr_t>(own.mapping.data()) < own.mapping.size() &&
      mmap(reinterpret_cast<void*>(round_down(address, getpagesize())), 1, PROT_READ,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
    own.tripped = 1;
  } else {
    ++signal_changes;
    sigaction(number, &earlier_action, nullptr);
    if (!from_kernel || cause->si_code == BUS_MCEERR_AO) raise(number);  // A fault comes again by itself.
  }
  errno = earlier_errno;
}

bool BusErrorGuard::works() {
  Thread& thread = Thread::own;
  const uint64_t changes = signal_changes;
  if (thread.calls_until_check-- != 0 && thread.changes_seen == changes) return thread.works;

  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  count_signal_changes();
  struct sigaction action{};
  // Only once, since a handler that the program installs later may pass the signal on to this one.
  if (static bool installed = false; !std::exchange(installed, true)) {
    action.sa_sigaction = Thread::on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    sigaction(SIGBUS, &action, &earlier_action);
  }
  sigset_t blocked;
  thread.works = sigaction(SIGBUS, nullptr, &action) == 0 && action.sa_sigaction == Thread::on_bus_error &&
                 (action.sa_flags & SA_SIGINFO) != 0 && pthread_sigmask(SIG_BLOCK, nullptr, &blocked) == 0 &&
                 sigismember(&blocked, SIGBUS) == 0;
  thread.changes_seen = changes;
  thread.calls_until_check = kCallsBetweenChecks;
  return thread.works;
}

// The fences keep the compiler from moving the thread's reads of the mapping out of the guard's life.
BusErrorGuard::BusErrorGuard(std::span<const std::byte> mapping) : thread_(Thread::own) {
  thread_.mapping = mapping;
  thread_.tripped = 0;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

BusErrorGuard::~BusErrorGuard() {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  thread_.mapping = {};
}

bool BusErrorGuard::tripped() const {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return thread_.tripped != 0;
}

}  // namespace pmembb
