// Reads see writes: what HDF5, PnetCDF and netCDF do without MPI_File_sync; order, handles and paths.
#include <filesystem>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

namespace fs = std::filesystem;

TEST(Hdf5, SharesOutMetadataThatAnyRankLaterReadsOrRewrites) {
  constexpr int kEntries = 200;
  constexpr int kEntry = 1500;
  File file(Path());
  Bytes expected;
  for (int flush = 0; flush < 4; ++flush) {
    Barrier();
    for (int entry = flush; entry < kEntries; entry += 1 + flush % 2) {
      const Bytes data = Pattern(flush * kEntries + entry, kEntry - 100 * flush);
      if ((entry / 3 + flush) % Ranks() == Rank()) file.Write(entry * kEntry, data);
      Overwrite(expected, entry * kEntry, data);
    }
    Barrier();
    for (int entry = Rank(); entry < kEntries; entry += 7) {
      EXPECT_TRUE(Same(file.Read(entry * kEntry, kEntry), expected.substr(entry * kEntry, kEntry))) << entry;
    }
  }
  file.Close();
  ExpectContent(Path(), expected);
}

TEST(Hdf5, OverwritesTheFillValuesOfOneRank) {
  // The fills are large enough to bypass the log, and the data is not; then the other way round.
  for (const auto& [fill, turn] : {std::pair{300'000, 10'000}, {20'000, 300'000}}) {
    for (const int filler : {0, LastRank()}) {
      const std::string path = Path(std::to_string(fill + filler));
      Bytes expected(fill, 'f');
      File file(path);
      OnRank(filler, [&] { file.Write(0, expected); });
      file.Write(Rank() * turn + 1, Pattern(1, turn, Rank() * turn));
      file.Close();
      Overwrite(expected, 1, Pattern(1, Ranks() * turn));
      ExpectContent(path, expected);
    }
  }
}

TEST(Hdf5, ReadsTheSizeOnOneRankAndSetsItOnAll) {
  File file(Path());
  OnRank(LastRank(), [&] { file.Write(9000, "tail"); });
  MPI_Offset size = Rank() == 0 ? file.Size() : 0;
  MPI_Bcast(&size, 1, MPI_OFFSET, 0, MPI_COMM_WORLD);
  Ok(MPI_File_set_size(file, size));
  file.Close();
  ExpectContent(Path(), Zeros(9000) + "tail");
}

TEST(Hdf5, TruncatesOnCreationOnlyIfTheSizeIsNotZero) {
  CreateFile(Path(), Pattern(1, 50'000));
  File file(Path());
  if (Sum(Rank() == 0 && file.Size() > 0 ? 1 : 0) > 0) Ok(MPI_File_set_size(file, 0));
  OnRank(0, [&] { file.Write(10'000, "new"); });
  file.Close();
  ExpectContent(Path(), Zeros(10'000) + "new");
}

TEST(Pnetcdf, ReopensOnEachRankWhileTheCollectiveHandleStaysOpen) {
  Bytes expected = Pattern(1, 8000 * Ranks());
  File together(Path());
  together.WriteAll(Rank() * 8000, expected.substr(Rank() * 8000, 8000));
  Barrier();
  File alone(Path(), MPI_MODE_RDWR, MPI_COMM_SELF);
  EXPECT_TRUE(Same(alone.Read(0, expected.size()), expected));
  Barrier();
  alone.Write(NextRank() * 8000 + 100, "independent");
  alone.Close();
  Barrier();
  for (int rank = 0; rank < Ranks(); ++rank) Overwrite(expected, rank * 8000 + 100, "independent");
  EXPECT_TRUE(Same(together.ReadAll(0, expected.size()), expected));
  together.Close();
  ExpectContent(Path(), expected);
}

TEST(Pnetcdf, MovesAllDataWhenTheHeaderGrows) {
  constexpr int kChunk = 5000;
  constexpr int kRounds = 4;
  const Bytes data = Pattern(1, kRounds * Ranks() * kChunk);
  const Bytes header = Pattern(2, 777);
  CreateFile(Path(), data);
  File file(Path());
  for (int round = kRounds - 1; round >= 0; --round) {
    const int offset = (round * Ranks() + Rank()) * kChunk;
    const Bytes chunk = file.ReadAll(offset, kChunk);
    Sum(0);  // where PnetCDF agrees on the error code
    file.WriteAll(offset + header.size(), chunk);
    Sum(0);
  }
  if (Rank() == 0) file.Write(0, header);
  file.Close();
  ExpectContent(Path(), header + data);
}

TEST(Netcdf, FindsSignatureAndSizeWithPosixAfterClose) {
  const Bytes content = Pattern(1, 100'000);
  File file(Path());
  file.Interleave(500);
  file.Write(0, Share(content, 500));
  file.Close();
  const Bytes real = ReadRealFile(Path());
  EXPECT_EQ(real.size(), content.size());
  EXPECT_TRUE(Same(real.substr(0, 4096), content.substr(0, 4096)));
}

TEST(Ranks, WriteAlternatingInts) {
  const Bytes content = Pattern(1, 300 * Ranks() * sizeof(int));
  File file(Path());
  for (std::size_t at = Rank() * sizeof(int); at < content.size(); at += Ranks() * sizeof(int)) {
    file.Write(at, content.substr(at, sizeof(int)));
  }
  file.Close();
  ExpectContent(Path(), content);
}

TEST(Ranks, OverwriteACollectiveWriteIndependently) {
  Bytes expected = Pattern(1, 30'000);
  File file(Path());
  file.Interleave(100);
  file.WriteAll(0, Share(expected, 100));
  file.Write(0, "mine");
  Barrier();
  file.SetView(0, MPI_BYTE, MPI_BYTE);
  if (Rank() == LastRank()) file.Write(10'000, Pattern(2, 1000));
  file.Close();
  for (int rank = 0; rank < Ranks(); ++rank) Overwrite(expected, rank * 100, "mine");
  Overwrite(expected, 10'000, Pattern(2, 1000));
  ExpectContent(Path(), expected);
}

// The ranks overwrite each other's data in turns. `order` lets the next writer know that the last one has finished.
void ExpectLaterWritesToWin(const std::function<void(int from, int to)>& order) {
  constexpr int kTurns = 40;
  File file(Path());
  Bytes expected;
  for (int turn = 0; turn < kTurns; ++turn) {
    const Bytes data = Pattern(turn, 200);
    if (turn % Ranks() == Rank()) file.Write(5000 + turn * 100, data);
    Overwrite(expected, 5000 + turn * 100, data);
    order(turn % Ranks(), (turn + 1) % Ranks());
  }
  file.Close();
  ExpectContent(Path(), expected);
}

TEST(LaterWriteWins, AfterABarrier) {
  ExpectLaterWritesToWin([](int, int) { Barrier(); });
}

TEST(LaterWriteWins, AfterAMessage) {
  ExpectLaterWritesToWin([](int from, int to) {
    MPI_Sendrecv(nullptr, 0, MPI_BYTE, Rank() == from ? to : MPI_PROC_NULL, 0, nullptr, 0, MPI_BYTE,
                 Rank() == to ? from : MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
}

TEST(LaterWriteWins, AfterABroadcast) {
  ExpectLaterWritesToWin([](int from, int to) { MPI_Bcast(&to, 1, MPI_INT, from, MPI_COMM_WORLD); });
}

TEST(LaterWriteWins, AfterAReduction) {
  ExpectLaterWritesToWin([](int, int) { Sum(0); });
}

TEST(LaterWriteWins, WhenItReachesTheRealFileFirst) {
  File file(Path());
  OnRank(0, [&] { file.Write(0, Pattern(1, 20'000)); });
  OnRank(LastRank(), [] {
    File alone(Path(), MPI_MODE_RDWR, MPI_COMM_SELF, {{"pmembb_drain", "sync"}});
    alone.Write(10'000, Pattern(2, 5000));
    alone.Close();
    EXPECT_TRUE(Same(ReadRealFile(Path()).substr(10'000, 5000), Pattern(2, 5000)));
  });
  file.Close();
  ExpectContent(Path(), Pattern(1, 10'000) + Pattern(2, 5000) + Pattern(1, 5000, 15'000));
}

TEST(Handles, ThroughEveryPathReachTheSameData) {
  File original(Path());
  OnRank(0, [] {
    fs::create_symlink(Path(), Path("-symbolic"));
    fs::create_hard_link(Path(), Path("-hard"));
  });
  Bytes expected;
  for (const std::string& path : {Path("-symbolic"), Path("-hard"), "./" + fs::path(Path()).filename().string()}) {
    const Bytes data = Pattern(path.size(), 6000);
    OnRank(LastRank(), [&] { File(path, MPI_MODE_WRONLY, MPI_COMM_SELF).Write(expected.size() / 2, data); });
    Overwrite(expected, expected.size() / 2, data);
    EXPECT_TRUE(Same(original.Read(0, 20'000), expected)) << path;
    OnRank(0, [&] { original.Write(expected.size(), "more"); });
    expected += "more";
    EXPECT_TRUE(Same(File(path, MPI_MODE_RDONLY).Read(0, 20'000), expected)) << path;
  }
  original.Close();
  ExpectContent(Path(), expected);
}

TEST(Handles, ForReadingSeeAWriterThatOpensLater) {
  CreateFile(Path(), Pattern(1, 9000));
  File reader(Path(), MPI_MODE_RDONLY, MPI_COMM_SELF);
  EXPECT_TRUE(Same(reader.Read(0, 20'000), Pattern(1, 9000)));
  Barrier();
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, Rank() % 2, 0, &half);
  File writer(Path(), MPI_MODE_WRONLY, half);
  OnRank(LastRank(), [&] { writer.Write(5000, Pattern(2, 7000)); });
  EXPECT_EQ(reader.Size(), 12'000);
  EXPECT_TRUE(Same(reader.Read(0, 20'000), Pattern(1, 5000) + Pattern(2, 7000)));
  MPI_Comm_free(&half);
}

TEST(MpiConsistency, ShowsOwnWritesAtOnceAndOthersAfterSyncBarrierSync) {
  File file(Path(), kCreate, MPI_COMM_WORLD, {{"pmembb_consistency", "mpi"}});
  EXPECT_EQ(file.Hint("pmembb_consistency"), "mpi");
  const auto sync_barrier_sync = [&] {
    Ok(MPI_File_sync(file));
    Barrier();
    Ok(MPI_File_sync(file));
  };
  const int size = Ranks() * 6000;
  for (int round = 0; round < 2; ++round) {
    const int offset = (Rank() + round) % Ranks() * 6000;
    file.Write(offset, Pattern(round, 6000, offset));
    EXPECT_TRUE(Same(file.Read(offset, 6000), Pattern(round, 6000, offset)));
    sync_barrier_sync();
    EXPECT_TRUE(Same(file.Read(0, size + 1), Pattern(round, size)));
    sync_barrier_sync();
  }
  file.Close();
  ExpectContent(Path(), Pattern(1, size));
}

}  // namespace
}  // namespace pmembb::test
