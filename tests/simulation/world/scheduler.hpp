#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/units.hpp"
#include "tests/simulation/dice.hpp"

// Simulated processes and threads, which take turns on one real thread, in simulated time. Dice choose every turn.
namespace pmembb::simulation {

inline constexpr int kMostNodes = 5;
inline constexpr uint64_t kNever = UINT64_MAX;
inline constexpr uint64_t kMicrosecond = 1000;
inline constexpr uint64_t kMillisecond = 1000 * kMicrosecond;

struct Description;
struct Thread;

struct Process {
  std::string name;
  int node = 0;
  int job = -1;
  bool is_agent = false;
  bool ended = false;
  bool killed = false;
  uint64_t stopped_until = 0;
  int calls_to_fail = 0;
  std::vector<Thread*> threads;
  std::vector<std::shared_ptr<Description>> descriptors;
  std::vector<Thread*> waiting_for_end;
};

struct Thread {
  Process* process;
  std::function<void()> work;
  uint64_t wakes_at = 0;
  bool interruptible = false;
  bool ended = false;
  int naps = 0;  // In a row, with nothing else done between them.
  std::vector<const void*> mutexes;

  std::jmp_buf context;
  std::unique_ptr<char[]> stack;
  bool started = false;
  std::vector<char> locals;  // Its thread-local variables, while it is not running.
  std::array<char, sizeof(void*) + sizeof(int)> exceptions{};
};

// The kinds of step at which a mishap can strike.
enum class StepKind { kStore, kFence, kCall };

class Scheduler {
 public:
  Scheduler(uint64_t seed, bool traces);

  // Runs `director` as a process that no mishap reaches, and all that it starts, until it returns.
  void run(std::function<void()> director);

  Dice& dice() { return dice_; }
  uint64_t now() const { return now_; }
  // Differs between two runs that have taken different turns.
  uint64_t digest() const { return digest_; }
  Thread& thread() const { return *current_; }
  Process& process() const { return *current_->process; }
  std::list<Process>& processes() { return processes_; }

  // The process ends when `work` returns.
  Process& start_process(std::string name, int node, int job, std::function<void()> work);
  Thread& start_thread(Process& process, std::function<void()> work);
  // Does not return for the current process.
  void kill(Process& process);
  template <typename Chosen>
  void kill_all(Chosen&& chosen) {
    for (Process& other : processes_) {
      if (&other != &process() && chosen(other)) kill(other);
    }
    if (chosen(process())) kill(process());
  }

  void spend(uint64_t time) { now_ += time; }
  void sleep(uint64_t time);
  // For polling. Naps get longer while nothing else is done, which a real machine may make them too.
  void nap(uint64_t least);
  // Sleeps until `time`, or until someone calls `wake`.
  void wait_until(uint64_t time);
  void wake(Thread& thread, uint64_t time = 0);

  // Here another thread may get a turn, for a moment or for long.
  void maybe_switch() {
    if (--steps_until_switch_ == 0) switch_at_random();
  }
  // Here a mishap may strike.
  void step(StepKind kind) {
    if (on_step) on_step(kind);
    maybe_switch();
  }
  std::function<void(StepKind)> on_step;

  template <typename... Args>
  void trace(fmt::format_string<Args...> format, Args&&... args) const {
    if (traces_) print(fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  void switch_at_random();
  void switch_to_next();
  void end(Process& process);
  void print(const std::string& line) const;
  static void enter();

  Dice dice_;
  const bool traces_;
  const uint64_t steps_per_switch_ = 8 << dice_.below(8);
  uint64_t steps_until_switch_ = 1;
  uint64_t now_ = kSecond;
  uint64_t turns_ = 0;
  uint64_t digest_ = 0;
  std::list<Process> processes_;
  std::list<Thread> threads_;
  std::vector<Thread*> alive_;
  Thread* current_ = nullptr;
  std::span<char> locals_;
  std::vector<char> fresh_locals_;
  std::jmp_buf caller_;
};

// That of the run under way.
inline Scheduler* scheduler = nullptr;

// Ends the run. The text before the first colon names the kind of violation.
[[noreturn]] void violation(const std::string& text);

}  // namespace pmembb::simulation
