// Inputs that lose bytes, or read old ones, if nodes trust what their file system's clients have cached. Each runs in
// every drain mode. Under the `nfs` rig, the file is also read on the server.

#include <filesystem>
#include <thread>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

class CachedClients : public testing::TestWithParam<const char*> {
 protected:
  static File open(const std::string& path) {
    return File(path, kCreate, MPI_COMM_WORLD, {{"pmembb_drain", GetParam()}});
  }
  static int other_node() { return 1; }

  // Closes the file, and drains it if its mode has not.
  static void expect_whole(File& file, const std::string& path, const Bytes& expected) {
    file.close();
    if (GetParam() != std::string_view("sync")) File(path, MPI_MODE_RDWR).set_hints({{"pmembb_flush", "wait"}});
    barrier();
    const char* server = std::getenv("PFS_ON_SERVER");
    const std::string place =
        server != nullptr ? server + path.substr(std::string_view(std::getenv("PFS")).size()) : path;
    EXPECT_TRUE(same(read_real_file(place), expected));
    EXPECT_TRUE(same(File(path, MPI_MODE_RDONLY).read(0, std::ssize(expected) + 1), expected));
  }
};

TEST_P(CachedClients, NeighboursShareAPage) {
  for (const int piece : {100, 300'008}) {
    const std::string path = test_path(std::to_string(piece));
    File file = open(path);
    file.write(my_rank() * piece, noise(1, piece, my_rank() * piece));
    if (piece == 100) std::this_thread::sleep_for(std::chrono::milliseconds(500));
    expect_whole(file, path, noise(1, rank_count() * piece));
  }
}

TEST_P(CachedClients, OnlyTheSecondNodeWrites) {
  File file = open(test_path());
  if (my_rank() == other_node()) file.write(0, noise(1, 3000));
  ok(MPI_File_sync(file));
  expect_whole(file, test_path(), noise(1, 3000));
}

TEST_P(CachedClients, AReaderSeesWhatAnotherNodeWritesAfterItsRead) {
  File file = open(test_path());
  Bytes expected;
  for (int round = 0; round < 3; ++round) {
    on_rank(0, [&] { EXPECT_TRUE(same(file.read(0, 9000), expected)); });
    expected = noise(round, 2000 * (round + 1));
    on_rank(other_node(), [&] { file.write(0, expected); });
    if (round == 1) file.set_hints({{"pmembb_flush", "wait"}});
    ok(MPI_File_sync(file));
    barrier();
    ok(MPI_File_sync(file));
  }
  expect_whole(file, test_path(), expected);
}

TEST_P(CachedClients, ALargeWriteCoversAnotherNodesEarlierOne) {
  File file = open(test_path());
  on_rank(0, [&] { file.write(0, noise(1, 4 << 10)); });
  on_rank(other_node(), [&] { file.write(0, noise(2, 256 << 10)); });
  expect_whole(file, test_path(), noise(2, 256 << 10));
}

TEST_P(CachedClients, PosixReadsSeeAnotherNodesTruncation) {
  File file = open(test_path());
  on_rank(0, [&] { file.write(0, noise(1, 3000)); });
  file.set_hints({{"pmembb_flush", "wait"}});
  EXPECT_TRUE(same(read_real_file(test_path()), noise(1, 3000)));
  for (const int size : {0, 3000}) ok(MPI_File_set_size(file, size));
  EXPECT_TRUE(same(read_real_file(test_path()), Bytes(3000, '\0')));
  file.close();
}

// The new file may get the inode number of the old one.
TEST_P(CachedClients, ANameIsDeletedAndCreatedAgain) {
  for (int round = 0; round < 3; ++round) {
    File file = open(test_path());
    file.write(my_rank() * 1000, noise(round, 1000, my_rank() * 1000));
    if (round == 2) return expect_whole(file, test_path(), noise(round, rank_count() * 1000));
    file.close();
    on_rank(round, [] { ok(MPI_File_delete(test_path().c_str(), MPI_INFO_NULL)); });
  }
}

INSTANTIATE_TEST_SUITE_P(Modes, CachedClients, testing::Values("sync", "background", "manual", "keep"),
                         [](const auto& mode) { return std::string(mode.param); });

}  // namespace
}  // namespace pmembb::test
