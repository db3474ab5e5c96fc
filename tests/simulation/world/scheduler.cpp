#include "tests/simulation/world/scheduler.hpp"

#include <cxxabi.h>
#include <link.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>

#include "tests/simulation/world/sandbox.hpp"

namespace pmembb::simulation {
namespace {

constexpr size_t kStackSize = 255 * kKiB;
constexpr uint64_t kMostTurns = 2'000'000;
constexpr uint64_t kLongestRun = 3600 * kSecond;

// Where this program's thread-local variables lie.
std::span<char> find_locals() {
  std::span<char> locals;
  const auto look = [](dl_phdr_info* program, size_t /*size*/, void* locals) {
    for (const auto& part : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
      if (part.p_type != PT_TLS) continue;
      *static_cast<std::span<char>*>(locals) = {static_cast<char*>(program->dlpi_tls_data), part.p_memsz};
    }
    return 1;
  };
  dl_iterate_phdr(look, &locals);
  return locals;
}

}  // namespace

Scheduler::Scheduler(uint64_t seed, bool traces)
    : dice_(seed), traces_(traces), locals_(find_locals()), fresh_locals_(locals_.size()) {}

void Scheduler::run(std::function<void()> director) {
  start_process("director", 0, -1, [&] {
    director();
    _longjmp(caller_, 1);
  });
  if (_setjmp(caller_) == 0) switch_to_next();
}

Process& Scheduler::start_process(std::string name, int node, int job, std::function<void()> work) {
  Process& process = processes_.emplace_back(Process{std::move(name), node, job});
  start_thread(process, [this, &process, work = std::move(work)] {
    work();
    end(process);
  });
  return process;
}

Thread& Scheduler::start_thread(Process& process, std::function<void()> work) {
  Thread& thread = threads_.emplace_back(Thread{&process, std::move(work), now_ + dice_.magnitude(18)});
  thread.stack = std::make_unique_for_overwrite<char[]>(kStackSize);
  thread.locals = fresh_locals_;
  process.threads.push_back(&thread);
  alive_.push_back(&thread);
  return thread;
}

void Scheduler::enter() {
  Thread& thread = scheduler->thread();
  try {
    thread.work();
  } catch (const std::exception& error) {
    violation(fmt::format("uncaught exception: {}", error.what()));
  }
  thread.ended = true;
  std::erase(scheduler->alive_, &thread);
  scheduler->switch_to_next();
}

void Scheduler::kill(Process& process) {
  if (process.ended) return;
  trace("{} is killed", process.name);
  process.killed = true;
  end(process);
}

void Scheduler::end(Process& process) {
  process.ended = true;
  process.descriptors.clear();
  std::erase_if(alive_, [&](Thread* thread) { return thread->process == &process && (thread->ended = true); });
  for (Thread* waiting : process.waiting_for_end) wake(*waiting);
  if (current_->ended) switch_to_next();
}

void Scheduler::switch_to_next() {
  const auto due = [](const Thread* thread) { return std::max(thread->wakes_at, thread->process->stopped_until); };
  Thread* next = *std::ranges::min_element(alive_, {}, due);
  if (due(next) > kLongestRun || ++turns_ > kMostTurns) {
    std::string names;
    for (const Thread* thread : alive_) names += fmt::format(" [{}]", thread->process->name);
    violation(fmt::format("hang: these never end:{}", names));
  }
  now_ = std::max(now_, due(next));
  digest_ = digest_ * 31 + now_;
  Thread* const last = std::exchange(current_, next);
  if (last == next) return;
  void* const exceptions = abi::__cxa_get_globals();
  if (last != nullptr) {
    std::memcpy(last->locals.data(), locals_.data(), locals_.size());
    std::memcpy(last->exceptions.data(), exceptions, last->exceptions.size());
    if (_setjmp(last->context) != 0) return;
  }
  std::memcpy(locals_.data(), next->locals.data(), locals_.size());
  std::memcpy(exceptions, next->exceptions.data(), next->exceptions.size());
  if (std::exchange(next->started, true)) _longjmp(next->context, 1);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = next->stack.get(), .ss_size = kStackSize};
  makecontext(&context, enter, 0);
  setcontext(&context);
}

void Scheduler::sleep(uint64_t time) {
  const int saved = errno;
  current_->wakes_at = now_ + time;
  switch_to_next();
  errno = saved;
}

void Scheduler::nap(uint64_t least) {
  constexpr int kShortNaps = 4;
  const int doublings = std::min(++current_->naps / kShortNaps, 12);
  sleep(std::max(least, (20 * kMicrosecond << doublings) + dice_.magnitude(16)));
}

void Scheduler::wait_until(uint64_t time) {
  current_->interruptible = true;
  current_->wakes_at = std::max(time, now_);
  switch_to_next();
  current_->interruptible = false;
}

void Scheduler::wake(Thread& thread, uint64_t time) {
  if (thread.interruptible) thread.wakes_at = std::min(thread.wakes_at, std::max(time, now_) + dice_.magnitude(14));
}

void Scheduler::switch_at_random() {
  steps_until_switch_ = 1 + dice_.below(2 * steps_per_switch_);
  // Whatever the rate of switches, about one step in 2,000 is a long one.
  sleep(dice_.below(2000) < steps_per_switch_ ? dice_.magnitude(23) : dice_.magnitude(14));
}

void Scheduler::print(const std::string& line) const {
  fmt::print("{:12.6f} {:<22} {}\n", static_cast<double>(now_) / kSecond, process().name, line);
}

void violation(const std::string& text) {
  scheduler->trace("{}", text);
  leave_sandbox(text);
}

}  // namespace pmembb::simulation
