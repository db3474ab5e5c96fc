// Evidence that data goes through the log and crosses nodes one-sidedly, without trusting pmembb's own counters.
// Runs in `manual` mode with an empty pool.
#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "tests/support/file.hpp"

namespace {
std::atomic<int> bytes_got = 0;
}  // namespace

// Comes before the library's function of this name, and counts what it is asked to fetch.
extern "C" int PMPI_Get(void* origin, int count, MPI_Datatype type, int target, MPI_Aint displacement, int target_count,
                        MPI_Datatype target_type, MPI_Win window) {
  static const auto get = reinterpret_cast<decltype(&PMPI_Get)>(dlsym(RTLD_NEXT, "PMPI_Get"));
  int size = 0;
  MPI_Type_size(type, &size);
  bytes_got += count * size;
  return get(origin, count, type, target, displacement, target_count, target_type, window);
}

namespace pmembb::test {
namespace {

constexpr int kTurn = 4000;
constexpr int kFirstBlock = 4096;
constexpr int kLastBytes = 64;

std::string host() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return name;
}

std::string pool_file() {
  return fmt::format("{}/pmembb-{}-{}.pool", std::getenv("OMPI_MCA_io_pmembb_path"), getuid(), host());
}

int ranks_on_this_node() {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  const int ranks = rank_count(node);
  MPI_Comm_free(&node);
  return ranks;
}

// Each test starts with a closed file whose ranks wrote it in turns.
class Log : public testing::Test {
 protected:
  void SetUp() override {
    File file(test_path());
    file.interleave(kTurn);
    file.write(0, share_of(content_, kTurn));
    ok(MPI_File_sync(file));
    file.close();
    barrier();
    bytes_got = 0;
  }

  void expect_nothing_drained() const {
    const Bytes expected = content_.substr(0, kFirstBlock) + zeros(content_.size() - kFirstBlock - kLastBytes) +
                           content_.substr(content_.size() - kLastBytes);
    EXPECT_TRUE(same(read_real_file(test_path()), expected));
  }

  const Bytes content_ = noise(std::hash<std::string>()(test_path()), 100 * kTurn * rank_count());
  const int ranks_elsewhere_ = rank_count() - ranks_on_this_node();
};

TEST_F(Log, HoldsTheDataUntilTheDrain) {
  expect_nothing_drained();
  const Bytes pool = read_real_file(pool_file());
  const Bytes mine = share_of(content_, kTurn);
  for (const int turn : {3, 50, 99}) EXPECT_NE(pool.find(mine.substr(turn * kTurn + 1000, 32)), Bytes::npos);
  if (ranks_elsewhere_ > 0) {
    EXPECT_EQ(pool.find(share_of(content_, kTurn, next_rank()).substr(50 * kTurn, 32)), Bytes::npos);
  }
  expect_after_job(test_path(), content_);
}

TEST_F(Log, OfAnotherNodeIsReadWithoutADrainAndWithoutItsRanks) {
  File file(test_path(), MPI_MODE_RDONLY, MPI_COMM_SELF);
  EXPECT_TRUE(same(file.read(0, content_.size()), content_));
  EXPECT_EQ(bytes_got, 0);  // without a NIC, a get would wait for the other rank
  barrier();
  expect_nothing_drained();
}

TEST_F(Log, IsDrainedByAggregatorsThatGetTheOtherNodesShare) {
  File file(test_path());
  file.set_hints({{"pmembb_flush", "wait"}});
  EXPECT_TRUE(same(read_real_file(test_path()), content_));
  const int crossing = 100 * kTurn * ranks_elsewhere_;  // whichever node aggregates a stretch, it lacks this much of it
  EXPECT_GE(sum_over_ranks(bytes_got), crossing * 9 / 10);
}

}  // namespace
}  // namespace pmembb::test
