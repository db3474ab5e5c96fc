// Files much larger than the pool, and transfers larger than an int can count.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

constexpr int kMiB = 1 << 20;

// Runs with a pool of 1M on each of at most two nodes.
class TenTimesThePool : public testing::Test {
 protected:
  const Bytes content_ = Pattern(1, 20 * kMiB + 123);
};

TEST_F(TenTimesThePool, InSmallInterleavedWrites) {
  constexpr int kLength = 47'008;
  File file(Path());
  for (std::size_t at = Rank() * kLength; at < content_.size(); at += Ranks() * kLength) {
    file.Write(at, content_.substr(at, kLength));
  }
  file.Close();
  ExpectContent(Path(), content_);
}

TEST_F(TenTimesThePool, InOneCollectiveWrite) {
  CreateFile(Path(), content_);
  ExpectContent(Path(), content_);
}

TEST_F(TenTimesThePool, ByOneRankWhileTheOthersWaitWithOlderData) {
  constexpr int kLength = 100'000;
  File file(Path());
  file.Write(Rank() * kLength, Pattern(2, kLength));
  OnRank(LastRank(), [&] {
    for (std::size_t at = 0; at < content_.size(); at += kLength) file.Write(at, content_.substr(at, kLength));
  });
  file.Close();
  ExpectContent(Path(), content_);
}

TEST(Over2GiB, IsWrittenReadAndCountedInOneCall) {
  constexpr int kInts = (1 << 29) + 1000;
  const int count = Rank() == LastRank() ? kInts : 0;
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1);
  const auto expect_numbers = [&] {
    EXPECT_TRUE(std::ranges::all_of(numbers, [next = 1](int number) mutable { return number == next++; }));
  };
  MPI_Status status{};

  File file(Path(), kCreate);
  Ok(MPI_File_write_at_all(file, 0, numbers.data(), count, MPI_INT, &status));
  EXPECT_EQ(Count(status, MPI_INT), count);
  Barrier();
  EXPECT_EQ(file.Size(), MPI_Offset{kInts} * 4);

  std::ranges::fill(numbers, 0);
  const Type whole(MPI_Type_contiguous, count, MPI_INT);
  Ok(MPI_File_read_at(file, 0, numbers.data(), 1, whole, &status));
  EXPECT_EQ(Count(status, MPI_INT), count);
  expect_numbers();

  file.SetHints({{"pmembb_drain", "sync"}});
  file.Close();
  std::ranges::fill(numbers, 0);
  const int fd = open(Path().c_str(), O_RDONLY);
  for (std::size_t first = 0; first < numbers.size(); first += kMiB) {
    EXPECT_GT(pread(fd, &numbers[first], std::min<std::size_t>(kMiB, numbers.size() - first) * 4, first * 4), 0);
  }
  close(fd);
  expect_numbers();
}

}  // namespace
}  // namespace pmembb::test
