// Calls that run at the same time: ranks in atomic mode, and threads.
#include <thread>
#include <vector>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

TEST(AtomicMode, NeverMixesRacingWritesEvenThroughAView) {
  constexpr int kLength = 40'000;
  File file(test_path());
  const auto atomicity = [&] {
    int flag = -1;
    ok(MPI_File_get_atomicity(file, &flag));
    return flag;
  };
  EXPECT_EQ(atomicity(), 0);
  ok(MPI_File_set_atomicity(file, 1));
  EXPECT_EQ(atomicity(), 1);
  file.set_view(0, MPI_BYTE, comb(1000, 1500));
  Bytes seen;
  const auto expect_one_writer = [&] {
    seen = file.read(0, kLength);
    EXPECT_TRUE(same(seen, Bytes(kLength, seen[0])));
  };
  for (int round = 0; round < 25; ++round) {
    file.write(0, Bytes(kLength, static_cast<char>(1 + round * rank_count() + my_rank())));
    expect_one_writer();
  }
  barrier();
  expect_one_writer();
  EXPECT_EQ(sum_over_ranks(seen[0]), seen[0] * rank_count()) << "the ranks disagree on which write was the last";
  file.close();
  Bytes expected;
  for (int block = 0; block < kLength / 1000; ++block) overwrite(expected, block * 1500, Bytes(1000, seen[0]));
  expect_content(test_path(), expected);
}

TEST(OwnHandles, CloseWhileOtherRanksWaitToWrite) {
  Bytes expected = noise(1, 100 * rank_count());
  File together(test_path());
  for (int round = 0; round < 20; ++round) {
    together.write_all(my_rank() * 100, expected.substr(my_rank() * 100, 100));
    barrier();
    File alone(test_path(), MPI_MODE_RDWR, MPI_COMM_SELF);
    alone.write(next_rank() * 100, Bytes(10, 'x'));
    alone.close();
    barrier();
  }
  together.close();
  for (int rank = 0; rank < rank_count(); ++rank) overwrite(expected, rank * 100, Bytes(10, 'x'));
  expect_content(test_path(), expected);
}

class Threads : public testing::Test {
 protected:
  static constexpr int kThreads = 3;

  void SetUp() override {
    int level = 0;
    MPI_Query_thread(&level);
    ASSERT_EQ(level, MPI_THREAD_MULTIPLE) << "needs --threads=true";
  }

  static void in_threads(const std::function<void(int)>& work) {
    std::vector<std::jthread> threads(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) threads[thread] = std::jthread(work, thread);
  }
};

TEST_F(Threads, ShareOneHandle) {
  constexpr int kLength = 700;
  const int writers = rank_count() * kThreads;
  const Bytes content = noise(1, 50 * writers * kLength);
  File file(test_path());
  in_threads([&](int thread) {
    for (std::size_t at = (my_rank() * kThreads + thread) * kLength; at < content.size(); at += writers * kLength) {
      file.write(at, content.substr(at, kLength));
      EXPECT_TRUE(same(file.read(at, kLength), content.substr(at, kLength)));
    }
  });
  barrier();
  in_threads([&](int) { EXPECT_TRUE(same(file.read(0, content.size()), content)); });
  file.close();
  expect_content(test_path(), content);
}

TEST_F(Threads, MakeCollectiveCallsOnDifferentFilesAtOnce) {
  std::vector<MPI_Comm> comms(kThreads);
  for (auto& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  in_threads([&](int thread) {
    for (int round = 0; round < 3; ++round) {
      const Bytes content = noise(thread + round, 40'000);
      File file(test_path(std::to_string(thread)), kCreate, comms[thread]);
      file.interleave(500);
      file.write_all(0, share_of(content, 500));
      ok(MPI_File_sync(file));
      EXPECT_TRUE(same(file.read_all(0, content.size()), share_of(content, 500)));
    }
  });
  for (int thread = 0; thread < kThreads; ++thread) {
    MPI_Comm_free(&comms[thread]);
    expect_content(test_path(std::to_string(thread)), noise(thread + 2, 40'000));
  }
}

}  // namespace
}  // namespace pmembb::test
