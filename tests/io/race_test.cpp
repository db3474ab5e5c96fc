// Calls that run at the same time: ranks in atomic mode, and threads.
#include <thread>
#include <vector>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

TEST(AtomicMode, NeverMixesRacingWritesEvenThroughAView) {
  constexpr int kLength = 40'000;
  File file(Path());
  const auto atomicity = [&] {
    int flag = -1;
    Ok(MPI_File_get_atomicity(file, &flag));
    return flag;
  };
  EXPECT_EQ(atomicity(), 0);
  Ok(MPI_File_set_atomicity(file, 1));
  EXPECT_EQ(atomicity(), 1);
  file.SetView(0, MPI_BYTE, Comb(1000, 1500));
  Bytes seen;
  const auto expect_one_writer = [&] {
    seen = file.Read(0, kLength);
    EXPECT_TRUE(Same(seen, Bytes(kLength, seen[0])));
  };
  for (int round = 0; round < 25; ++round) {
    file.Write(0, Bytes(kLength, static_cast<char>(1 + round * Ranks() + Rank())));
    expect_one_writer();
  }
  Barrier();
  expect_one_writer();
  EXPECT_EQ(Sum(seen[0]), seen[0] * Ranks()) << "the ranks disagree on which write was the last";
  file.Close();
  Bytes expected;
  for (int block = 0; block < kLength / 1000; ++block) Overwrite(expected, block * 1500, Bytes(1000, seen[0]));
  ExpectContent(Path(), expected);
}

class Threads : public testing::Test {
 protected:
  static constexpr int kThreads = 3;

  void SetUp() override {
    int level = 0;
    MPI_Query_thread(&level);
    if (level != MPI_THREAD_MULTIPLE) GTEST_SKIP() << "needs --threads=true";
  }

  static void InThreads(const std::function<void(int)>& work) {
    std::vector<std::jthread> threads(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) threads[thread] = std::jthread(work, thread);
  }
};

TEST_F(Threads, ShareOneHandle) {
  constexpr int kLength = 700;
  const int writers = Ranks() * kThreads;
  const Bytes content = Pattern(1, 50 * writers * kLength);
  File file(Path());
  InThreads([&](int thread) {
    for (std::size_t at = (Rank() * kThreads + thread) * kLength; at < content.size(); at += writers * kLength) {
      file.Write(at, content.substr(at, kLength));
      EXPECT_TRUE(Same(file.Read(at, kLength), content.substr(at, kLength)));
    }
  });
  Barrier();
  InThreads([&](int) { EXPECT_TRUE(Same(file.Read(0, content.size()), content)); });
  file.Close();
  ExpectContent(Path(), content);
}

TEST_F(Threads, MakeCollectiveCallsOnDifferentFilesAtOnce) {
  std::vector<MPI_Comm> comms(kThreads);
  for (auto& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  InThreads([&](int thread) {
    for (int round = 0; round < 3; ++round) {
      const Bytes content = Pattern(thread + round, 40'000);
      File file(Path(std::to_string(thread)), kCreate, comms[thread]);
      file.Interleave(500);
      file.WriteAll(0, Share(content, 500));
      Ok(MPI_File_sync(file));
      EXPECT_TRUE(Same(file.ReadAll(0, content.size()), Share(content, 500)));
    }
  });
  for (int thread = 0; thread < kThreads; ++thread) {
    MPI_Comm_free(&comms[thread]);
    ExpectContent(Path(std::to_string(thread)), Pattern(thread + 2, 40'000));
  }
}

}  // namespace
}  // namespace pmembb::test
