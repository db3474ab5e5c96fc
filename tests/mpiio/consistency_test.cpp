// Reads see writes: what HDF5, PnetCDF and netCDF do without MPI_File_sync; order, handles and paths.
#include <filesystem>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

namespace fs = std::filesystem;

TEST(Hdf5, SharesOutMetadataThatAnyRankLaterReadsOrRewrites) {
  constexpr int kEntries = 200;
  constexpr int kEntry = 1500;
  File file(test_path());
  Bytes expected;
  for (int flush = 0; flush < 4; ++flush) {
    barrier();
    for (int entry = flush; entry < kEntries; entry += 1 + flush % 2) {
      const Bytes data = noise(flush * kEntries + entry, kEntry - 100 * flush);
      if ((entry / 3 + flush) % rank_count() == my_rank()) file.write(entry * kEntry, data);
      overwrite(expected, entry * kEntry, data);
    }
    barrier();
    for (int entry = my_rank(); entry < kEntries; entry += 7) {
      EXPECT_TRUE(same(file.read(entry * kEntry, kEntry), expected.substr(entry * kEntry, kEntry))) << entry;
    }
  }
  file.close();
  expect_content(test_path(), expected);
}

TEST(Hdf5, OverwritesTheFillValuesOfOneRank) {
  // The fills are large enough to bypass the log, and the data is not; then the other way round.
  for (const auto& [fill, turn] : {std::pair{300'000, 10'000}, {20'000, 300'000}}) {
    for (const int filler : {0, last_rank()}) {
      const std::string path = test_path(std::to_string(fill + filler));
      Bytes expected(fill, 'f');
      File file(path);
      on_rank(filler, [&] { file.write(0, expected); });
      file.write(my_rank() * turn + 1, noise(1, turn, my_rank() * turn));
      file.close();
      overwrite(expected, 1, noise(1, rank_count() * turn));
      expect_content(path, expected);
    }
  }
}

TEST(Hdf5, ReadsTheSizeOnOneRankAndSetsItOnAll) {
  File file(test_path());
  on_rank(last_rank(), [&] { file.write(9000, "tail"); });
  MPI_Offset size = my_rank() == 0 ? file.size() : 0;
  MPI_Bcast(&size, 1, MPI_OFFSET, 0, MPI_COMM_WORLD);
  ok(MPI_File_set_size(file, size));
  file.close();
  expect_content(test_path(), zeros(9000) + "tail");
}

TEST(Hdf5, TruncatesOnCreationOnlyIfTheSizeIsNotZero) {
  create_file(test_path(), noise(1, 50'000));
  File file(test_path());
  if (sum_over_ranks(my_rank() == 0 && file.size() > 0 ? 1 : 0) > 0) ok(MPI_File_set_size(file, 0));
  on_rank(0, [&] { file.write(10'000, "new"); });
  file.close();
  expect_content(test_path(), zeros(10'000) + "new");
}

TEST(Pnetcdf, ReopensOnEachRankWhileTheCollectiveHandleStaysOpen) {
  Bytes expected = noise(1, 8000 * rank_count());
  File together(test_path());
  together.write_all(my_rank() * 8000, expected.substr(my_rank() * 8000, 8000));
  barrier();
  File alone(test_path(), MPI_MODE_RDWR, MPI_COMM_SELF);
  EXPECT_TRUE(same(alone.read(0, expected.size()), expected));
  barrier();
  alone.write(next_rank() * 8000 + 100, "independent");
  alone.close();
  barrier();
  for (int rank = 0; rank < rank_count(); ++rank) overwrite(expected, rank * 8000 + 100, "independent");
  EXPECT_TRUE(same(together.read_all(0, expected.size()), expected));
  together.close();
  expect_content(test_path(), expected);
}

TEST(Pnetcdf, MovesAllDataWhenTheHeaderGrows) {
  constexpr int kChunk = 5000;
  constexpr int kRounds = 4;
  const Bytes data = noise(1, kRounds * rank_count() * kChunk);
  const Bytes header = noise(2, 777);
  create_file(test_path(), data);
  File file(test_path());
  for (int round = kRounds - 1; round >= 0; --round) {
    const int offset = (round * rank_count() + my_rank()) * kChunk;
    const Bytes chunk = file.read_all(offset, kChunk);
    sum_over_ranks(0);  // where PnetCDF agrees on the error code
    file.write_all(offset + header.size(), chunk);
    sum_over_ranks(0);
  }
  if (my_rank() == 0) file.write(0, header);
  file.close();
  expect_content(test_path(), header + data);
}

TEST(Pnetcdf, FindsTheSignatureWithPosixAfterTheFirstSync) {
  File file(test_path());
  on_rank(last_rank(), [&] { file.write(0, "CDF1"); });
  ok(MPI_File_sync(file));
  on_rank(0, [&] { EXPECT_EQ(read_real_file(test_path()), "CDF1"); });
}

TEST(Netcdf, FindsSignatureAndSizeWithPosixAfterClose) {
  const Bytes content = noise(1, 100'000);
  File file(test_path());
  file.interleave(500);
  file.write(0, share_of(content, 500));
  file.close();
  const Bytes real = read_real_file(test_path());
  EXPECT_EQ(real.size(), content.size());
  EXPECT_TRUE(same(real.substr(0, 4096), content.substr(0, 4096)));
}

TEST(Ranks, WriteAlternatingInts) {
  const Bytes content = noise(1, 300 * rank_count() * sizeof(int));
  File file(test_path());
  for (std::size_t at = my_rank() * sizeof(int); at < content.size(); at += rank_count() * sizeof(int)) {
    file.write(at, content.substr(at, sizeof(int)));
  }
  file.close();
  expect_content(test_path(), content);
}

TEST(Ranks, OverwriteACollectiveWriteIndependently) {
  Bytes expected = noise(1, 30'000);
  File file(test_path());
  file.interleave(100);
  file.write_all(0, share_of(expected, 100));
  file.write(0, "mine");
  barrier();
  file.set_view(0, MPI_BYTE, MPI_BYTE);
  if (my_rank() == last_rank()) file.write(10'000, noise(2, 1000));
  file.close();
  for (int rank = 0; rank < rank_count(); ++rank) overwrite(expected, rank * 100, "mine");
  overwrite(expected, 10'000, noise(2, 1000));
  expect_content(test_path(), expected);
}

// The ranks overwrite each other's data in turns. `order` lets the next writer know that the last one has finished.
void expect_later_writes_to_win(const std::function<void(int from, int to)>& order) {
  constexpr int kTurns = 40;
  File file(test_path());
  Bytes expected;
  for (int turn = 0; turn < kTurns; ++turn) {
    const Bytes data = noise(turn, 200);
    if (turn % rank_count() == my_rank()) file.write(5000 + turn * 100, data);
    overwrite(expected, 5000 + turn * 100, data);
    order(turn % rank_count(), (turn + 1) % rank_count());
  }
  file.close();
  expect_content(test_path(), expected);
}

TEST(LaterWriteWins, AfterABarrier) {
  expect_later_writes_to_win([](int, int) { barrier(); });
}

TEST(LaterWriteWins, AfterAMessage) {
  expect_later_writes_to_win([](int from, int to) {
    MPI_Sendrecv(nullptr, 0, MPI_BYTE, my_rank() == from ? to : MPI_PROC_NULL, 0, nullptr, 0, MPI_BYTE,
                 my_rank() == to ? from : MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
}

TEST(LaterWriteWins, AfterABroadcast) {
  expect_later_writes_to_win([](int from, int to) { MPI_Bcast(&to, 1, MPI_INT, from, MPI_COMM_WORLD); });
}

TEST(LaterWriteWins, AfterAReduction) {
  expect_later_writes_to_win([](int, int) { sum_over_ranks(0); });
}

TEST(LaterWriteWins, WhenItReachesTheRealFileFirst) {
  File file(test_path());
  on_rank(0, [&] { file.write(0, noise(1, 20'000)); });
  on_rank(last_rank(), [] {
    File alone(test_path(), MPI_MODE_RDWR, MPI_COMM_SELF, {{"pmembb_drain", "sync"}});
    alone.write(10'000, noise(2, 5000));
    alone.close();
    EXPECT_TRUE(same(read_real_file(test_path()).substr(10'000, 5000), noise(2, 5000)));
  });
  file.close();
  expect_content(test_path(), noise(1, 10'000) + noise(2, 5000) + noise(1, 5000, 15'000));
}

TEST(Handles, ThroughEveryPathReachTheSameData) {
  File original(test_path());
  on_rank(0, [] {
    fs::create_symlink(test_path(), test_path("-symbolic"));
    fs::create_hard_link(test_path(), test_path("-hard"));
  });
  Bytes expected;
  for (const std::string& path :
       {test_path("-symbolic"), test_path("-hard"), "./" + fs::path(test_path()).filename().string()}) {
    const Bytes data = noise(path.size(), 6000);
    on_rank(last_rank(), [&] { File(path, MPI_MODE_WRONLY, MPI_COMM_SELF).write(expected.size() / 2, data); });
    overwrite(expected, expected.size() / 2, data);
    EXPECT_TRUE(same(original.read(0, 20'000), expected)) << path;
    on_rank(0, [&] { original.write(expected.size(), "more"); });
    expected += "more";
    EXPECT_TRUE(same(File(path, MPI_MODE_RDONLY).read(0, 20'000), expected)) << path;
  }
  original.close();
  expect_content(test_path(), expected);
}

TEST(Handles, ForReadingSeeAWriterThatOpensLater) {
  create_file(test_path(), noise(1, 9000));
  File reader(test_path(), MPI_MODE_RDONLY, MPI_COMM_SELF);
  EXPECT_TRUE(same(reader.read(0, 20'000), noise(1, 9000)));
  barrier();
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, my_rank() % 2, 0, &half);
  File writer(test_path(), MPI_MODE_WRONLY, half);
  on_rank(last_rank(), [&] { writer.write(5000, noise(2, 7000)); });
  EXPECT_EQ(reader.size(), 12'000);
  EXPECT_TRUE(same(reader.read(0, 20'000), noise(1, 5000) + noise(2, 7000)));
  MPI_Comm_free(&half);
}

// A client of a distributed file system caches most stubbornly what it has written itself.
TEST(Handles, ForReadingSeeWhatAnotherNodeHasDrainedSince) {
  for (const int first_size : {0, 9000, 300'000}) {
    const std::string path = test_path(std::to_string(first_size));
    const auto rewrite = [&](const Bytes& content) {
      File writer(path, kCreate, MPI_COMM_SELF, {{"pmembb_drain", "sync"}});
      writer.write(0, noise(1, 500));
      ok(MPI_File_set_size(writer, 0));
      writer.write(0, content);
    };
    on_rank(0, [&] { rewrite(noise(1, first_size)); });
    File reader(path, MPI_MODE_RDONLY, MPI_COMM_SELF);
    EXPECT_TRUE(same(reader.read(0, 500'000), noise(1, first_size)));
    for (const int size : {first_size + 3000, first_size + 2999, 0, 100}) {
      on_rank(last_rank(), [&] { rewrite(noise(size, size)); });
      EXPECT_EQ(reader.size(), size);
      EXPECT_TRUE(same(reader.read(0, 500'000), noise(size, size)));
    }
  }
}

TEST(MpiConsistency, ShowsOwnWritesAtOnceAndOthersAfterSyncBarrierSync) {
  File file(test_path(), kCreate, MPI_COMM_WORLD, {{"pmembb_consistency", "mpi"}});
  EXPECT_EQ(file.hint("pmembb_consistency"), "mpi");
  const auto sync_barrier_sync = [&] {
    ok(MPI_File_sync(file));
    barrier();
    ok(MPI_File_sync(file));
  };
  const int size = rank_count() * 6000;
  for (int round = 0; round < 2; ++round) {
    const int offset = (my_rank() + round) % rank_count() * 6000;
    file.write(offset, noise(round, 6000, offset));
    EXPECT_TRUE(same(file.read(offset, 6000), noise(round, 6000, offset)));
    sync_barrier_sync();
    EXPECT_TRUE(same(file.read(0, size + 1), noise(round, size)));
    sync_barrier_sync();
  }
  file.close();
  expect_content(test_path(), noise(1, size));
}

}  // namespace
}  // namespace pmembb::test
