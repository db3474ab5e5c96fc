#include "tests/simulation/world/sandbox.hpp"

#include <cxxabi.h>

#include <array>
#include <bit>
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <vector>

// The linker puts all static variables between these two.
extern "C" char __data_start[], _end[];

namespace pmembb::simulation {
namespace {

constexpr size_t kHeapSize = size_t{1} << 30;
constexpr size_t kHeader = 16;  // Holds a block's size class.

struct Exit {
  sigjmp_buf place;
  std::array<char, 4096> result;
};

char* heap = nullptr;
size_t heap_used = 0;
std::array<void*, 64> free_blocks{};  // By size class.
Exit* exit_point = nullptr;           // Null outside the sandbox.

void* allocate(size_t size) {
  if (exit_point == nullptr) return std::malloc(size + 1);
  const int size_class = std::bit_width(size + kHeader);
  if (void* block = free_blocks.at(size_class)) {
    std::memcpy(&free_blocks.at(size_class), block, sizeof block);
    return block;
  }
  char* block = heap + heap_used;
  heap_used += size_t{1} << size_class;
  if (heap_used > kHeapSize) leave_sandbox({"no memory"});  // Short enough to need none.
  *block = static_cast<char>(size_class);
  return block + kHeader;
}

void release(void* block) {
  if (heap == nullptr || block < heap || block >= heap + kHeapSize) return std::free(block);
  void*& next = free_blocks.at(static_cast<char*>(block)[-static_cast<int>(kHeader)]);
  std::memcpy(block, &next, sizeof next);
  next = block;
}

void prepare() {
  heap = static_cast<char*>(std::malloc(kHeapSize));
  const stack_t stack{.ss_sp = std::malloc(1 << 16), .ss_size = 1 << 16};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_flags = SA_ONSTACK | SA_NODEFER;
  action.sa_handler = [](int number) {
    if (exit_point == nullptr) std::_Exit(EXIT_FAILURE);
    leave_sandbox(std::string("crash: ") + strsignal(number));
  };
  for (const int number : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE}) sigaction(number, &action, nullptr);
}

}  // namespace

std::string run_in_sandbox(const std::function<std::string()>& work) {
  if (heap == nullptr) prepare();
  const std::vector<char> statics(__data_start, _end);
  Exit exit{};
  if (sigsetjmp(exit.place, 0) == 0) {
    exit_point = &exit;
    leave_sandbox(work());
  }
  std::memcpy(__data_start, statics.data(), statics.size());
  std::memset(abi::__cxa_get_globals(), 0, sizeof(void*) + sizeof(int));  // No exception is in flight any more.
  return exit.result.data();
}

void leave_sandbox(const std::string& result) {
  result.copy(exit_point->result.data(), exit_point->result.size() - 1);
  siglongjmp(exit_point->place, 1);
}

}  // namespace pmembb::simulation

void* operator new(size_t size) { return pmembb::simulation::allocate(size); }
void* operator new(size_t size, std::align_val_t alignment) {
  // Such objects are few, and stay until the run ends.
  const auto unit = static_cast<uintptr_t>(alignment);
  return reinterpret_cast<void*>((reinterpret_cast<uintptr_t>(operator new(size + unit)) + unit) & -unit);
}
void operator delete(void* /*block*/, std::align_val_t /*alignment*/) noexcept {}
void operator delete(void* /*block*/, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {}
void operator delete(void* block) noexcept { pmembb::simulation::release(block); }
void operator delete(void* block, size_t /*size*/) noexcept { pmembb::simulation::release(block); }
