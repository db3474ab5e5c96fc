// Files much larger than the pool, types of a billion blocks, and transfers larger than an int can count.
#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "tests/mpiio/constructors.hpp"

namespace pmembb::test {
namespace {

constexpr int kMiB = 1 << 20;

// Runs with a pool of 1M on each of at most two nodes.
class TenTimesThePool : public testing::Test {
 protected:
  const Bytes content_ = noise(1, 20 * kMiB + 123);
};

TEST_F(TenTimesThePool, InSmallInterleavedWrites) {
  constexpr int kLength = 47'008;
  File file(test_path());
  for (std::size_t at = my_rank() * kLength; at < content_.size(); at += rank_count() * kLength) {
    file.write(at, content_.substr(at, kLength));
  }
  file.close();
  expect_content(test_path(), content_);
}

TEST_F(TenTimesThePool, InOneCollectiveWrite) {
  create_file(test_path(), content_);
  expect_content(test_path(), content_);
}

TEST_F(TenTimesThePool, ByOneRankWhileTheOthersWaitWithOlderData) {
  constexpr int kLength = 100'000;
  File file(test_path());
  file.write(my_rank() * kLength, noise(2, kLength));
  on_rank(last_rank(), [&] {
    for (std::size_t at = 0; at < content_.size(); at += kLength) file.write(at, content_.substr(at, kLength));
  });
  file.close();
  expect_content(test_path(), content_);
}

constexpr int kBillion = 1'000'000'000;

// While the result lives, the process can allocate only a small part of what a list of a billion blocks takes.
auto limit_memory() {
  rlimit old{};
  getrlimit(RLIMIT_DATA, &old);
  const Bytes status = read_real_file("/proc/self/status");
  const rlim_t used = std::stoull(status.substr(status.find("VmData:") + 7)) * 1024;
  const rlimit tight{.rlim_cur = used + (256 << 20), .rlim_max = old.rlim_max};
  EXPECT_EQ(setrlimit(RLIMIT_DATA, &tight), 0);
  return absl::Cleanup([old] { setrlimit(RLIMIT_DATA, &old); });
}

// Runs with mpi_param_check off: with it, Open MPI itself visits every block before it calls the component.
TEST(BillionBlocks, InAViewTakeLittleMemory) {
  const auto limit = limit_memory();
  const auto write_near_the_end = [](const Type& type, MPI_Offset last_byte) {
    File file(test_path(), kCreate | MPI_MODE_DELETE_ON_CLOSE);
    file.set_view(0, MPI_BYTE, type);
    file.write_all(kBillion - (my_rank() + 1) * 100, noise(my_rank(), 100));
    barrier();
    EXPECT_TRUE(same(file.read(kBillion - (next_rank() + 1) * 100, 100), noise(next_rank(), 100)));
    EXPECT_EQ(file.size(), last_byte + 1);
  };
  write_near_the_end(vector_of(kBillion, 1, 3, MPI_BYTE), 3LL * (kBillion - 1));
  barrier();
  write_near_the_end(subarray_of({100'000, 10'001, 2}, {100'000, 10'000, 1}, {0, 1, 1}, MPI_ORDER_C, MPI_BYTE),
                     100'000LL * 10'001 * 2 - 1);
}

TEST(BillionBlocks, InMemoryTakeLittleMore) {
  create_file(test_path(), "abc");
  const File file(test_path(), MPI_MODE_RDONLY);
  const std::size_t span = 2UL * kBillion;
  void* memory = mmap(nullptr, span, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const auto limit = limit_memory();
  ok(MPI_File_read(file, memory, 1, vector_of(kBillion, 1, 2, MPI_BYTE), MPI_STATUS_IGNORE));
  EXPECT_EQ(Bytes(static_cast<char*>(memory), 6), Bytes("a\0b\0c\0", 6));
  munmap(memory, span);
}

TEST(Over2GiB, IsWrittenReadAndCountedInOneCall) {
  constexpr int kInts = (1 << 29) + 1000;
  const int count = my_rank() == last_rank() ? kInts : 0;
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1);
  const auto expect_numbers = [&] {
    EXPECT_TRUE(std::ranges::all_of(numbers, [next = 1](int number) mutable { return number == next++; }));
  };
  MPI_Status status{};

  File file(test_path(), kCreate);
  ok(MPI_File_write_at_all(file, 0, numbers.data(), count, MPI_INT, &status));
  EXPECT_EQ(count_in(status, MPI_INT), count);
  barrier();
  EXPECT_EQ(file.size(), MPI_Offset{kInts} * 4);

  std::ranges::fill(numbers, 0);
  const Type whole(MPI_Type_contiguous, count, MPI_INT);
  ok(MPI_File_read_at(file, 0, numbers.data(), 1, whole, &status));
  EXPECT_EQ(count_in(status, MPI_INT), count);
  expect_numbers();

  file.set_hints({{"pmembb_drain", "sync"}});
  file.close();
  std::ranges::fill(numbers, 0);
  const int fd = open(test_path().c_str(), O_RDONLY);
  for (std::size_t first = 0; first < numbers.size(); first += kMiB) {
    EXPECT_GT(pread(fd, &numbers[first], std::min<std::size_t>(kMiB, numbers.size() - first) * 4, first * 4), 0);
  }
  close(fd);
  expect_numbers();
}

}  // namespace
}  // namespace pmembb::test
