// Individual and shared file pointers.
#include <algorithm>
#include <vector>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

void WriteWith(decltype(&MPI_File_write) write, File& file, const Bytes& data) {
  Ok(write(file, data.data(), data.size(), MPI_BYTE, MPI_STATUS_IGNORE));
}

Bytes ReadWith(decltype(&MPI_File_read) read, File& file, int size) {
  Bytes data(size, '?');
  Ok(read(file, data.data(), size, MPI_BYTE, MPI_STATUS_IGNORE));
  return data;
}

// Pieces of different lengths, rank 1's being empty.
Bytes PieceOf(int rank) { return Pattern(rank, rank == 1 ? 0 : 100 + 7 * rank); }

Bytes AllPieces() {
  Bytes all;
  for (int rank = 0; rank < Ranks(); ++rank) all += PieceOf(rank);
  return all;
}

TEST(Pointer, SeeksInEtypesOfTheView) {
  File file(Path());
  file.SetView(8, MPI_INT, Comb(2, 5, MPI_INT));  // ints at bytes 8, 12, 28, 32, 48, 52 ...
  const auto seek_both = [&](MPI_Offset offset, int whence, MPI_Offset expected) {
    Barrier();
    Ok(MPI_File_seek(file, offset, whence));
    Ok(MPI_File_seek_shared(file, offset, whence));
    EXPECT_EQ(file.Position(), expected);
    EXPECT_EQ(file.SharedPosition(), expected);
    Barrier();
  };
  seek_both(7, MPI_SEEK_SET, 7);
  seek_both(-3, MPI_SEEK_CUR, 4);
  seek_both(0, MPI_SEEK_END, 0);

  OnRank(LastRank(), [&] { file.Write(4, "last"); });
  seek_both(0, MPI_SEEK_END, 5);
  seek_both(-2, MPI_SEEK_END, 3);

  // The end is the first etype of the view that starts after the last byte of the file.
  for (const auto& [size, end] : {std::pair{4, 0}, {16, 2}, {20, 2}, {28, 2}, {32, 3}, {34, 4}}) {
    SCOPED_TRACE(testing::Message() << "in a file of " << size << " bytes");
    Ok(MPI_File_set_size(file, size));
    seek_both(0, MPI_SEEK_END, end);
  }
}

TEST(Pointer, ConvertsOffsetsToBytes) {
  File file(Path());
  file.SetView(8, MPI_INT, Comb(2, 5, MPI_INT));
  for (const auto& [offset, expected] :
       {std::pair<MPI_Offset, MPI_Offset>{0, 8}, {1, 12}, {2, 28}, {5, 52}, {2'000'000'000'001, 20'000'000'000'012}}) {
    MPI_Offset byte = -1;
    Ok(MPI_File_get_byte_offset(file, offset, &byte));
    EXPECT_EQ(byte, expected);
  }
}

TEST(Pointer, CannotGoBeforeTheStart) {
  File file(Path());
  Ok(MPI_File_seek(file, 5, MPI_SEEK_SET));
  Ok(MPI_File_seek_shared(file, 5, MPI_SEEK_SET));
  for (const int whence : {MPI_SEEK_SET, MPI_SEEK_CUR, MPI_SEEK_END}) {
    EXPECT_EQ(ErrorClass(MPI_File_seek(file, -6, whence)), MPI_ERR_ARG);
    EXPECT_EQ(ErrorClass(MPI_File_seek_shared(file, -6, whence)), MPI_ERR_ARG);
  }
  EXPECT_EQ(file.Position(), 5);
  EXPECT_EQ(file.SharedPosition(), 5);

  char byte = 0;
  EXPECT_EQ(ErrorClass(MPI_File_write_at(file, -1, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE)), MPI_ERR_ARG);
  EXPECT_EQ(ErrorClass(MPI_File_read_at(file, -1, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE)), MPI_ERR_ARG);
}

TEST(Pointer, RestartsAtZeroWithEachView) {
  File file(Path());
  WriteWith(MPI_File_write_ordered, file, PieceOf(Rank()));
  Ok(MPI_File_seek(file, AllPieces().size() + Rank(), MPI_SEEK_SET));
  WriteWith(MPI_File_write, file, "x");
  file.SetView(0, MPI_BYTE, MPI_BYTE);
  EXPECT_EQ(file.Position(), 0);
  EXPECT_EQ(file.SharedPosition(), 0);
  Barrier();
  EXPECT_TRUE(Same(ReadWith(MPI_File_read, file, AllPieces().size()), AllPieces()));
  EXPECT_TRUE(Same(ReadWith(MPI_File_read_ordered, file, PieceOf(Rank()).size()), PieceOf(Rank())));
}

TEST(Pointer, StartsAtTheEndInAppendMode) {
  const Bytes old = Pattern(9, 9000);
  CreateFile(Path(), old);
  File file(Path(), MPI_MODE_WRONLY | MPI_MODE_APPEND);
  EXPECT_EQ(file.Position(), std::ssize(old));
  EXPECT_EQ(file.SharedPosition(), std::ssize(old));
  Barrier();
  WriteWith(MPI_File_write_ordered, file, PieceOf(Rank()));
  OnRank(0, [&] { file.Write(0, "not O_APPEND"); });
  file.Close();
  ExpectContent(Path(), "not O_APPEND" + old.substr(12) + AllPieces());
}

TEST(SharedPointer, GivesRacingRanksDisjointPieces) {
  constexpr int kLength = 50;
  constexpr int kTurns = 20;
  File file(Path());
  for (int turn = 0; turn < kTurns; ++turn) {
    WriteWith(MPI_File_write_shared, file, Pattern(Rank() * kTurns + turn, kLength));
  }
  Barrier();
  const int total = Ranks() * kTurns * kLength;
  EXPECT_EQ(file.SharedPosition(), total);
  const Bytes content = file.Read(0, total + 1);
  for (int rank = 0; rank < Ranks(); ++rank) {
    std::size_t at = 0;
    for (int turn = 0; turn < kTurns; ++turn) at = content.find(Pattern(rank * kTurns + turn, kLength), at);
    EXPECT_NE(at, Bytes::npos) << "the pieces of rank " << rank << " are not all there, in order";
  }
  EXPECT_EQ(std::ssize(content), total);

  Barrier();
  Ok(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
  std::vector<int> times_read(Ranks() * kTurns);
  for (int turn = 0; turn < kTurns; ++turn) {
    const std::size_t at = content.find(ReadWith(MPI_File_read_shared, file, kLength));
    if (at != Bytes::npos) ++times_read[at / kLength];
  }
  MPI_Allreduce(MPI_IN_PLACE, times_read.data(), times_read.size(), MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_EQ(std::ranges::count(times_read, 1), std::ssize(times_read));
  file.Close();
  ExpectContent(Path(), content);
}

TEST(SharedPointer, BelongsToOneOpening) {
  File first(Path());
  File second(Path());
  File own(Path(), kCreate, MPI_COMM_SELF);
  WriteWith(MPI_File_write_ordered, first, PieceOf(Rank()));
  Barrier();
  EXPECT_TRUE(Same(ReadWith(MPI_File_read_shared, own, 10), AllPieces().substr(0, 10)));
  Barrier();
  EXPECT_EQ(first.SharedPosition(), std::ssize(AllPieces()));
  EXPECT_EQ(second.SharedPosition(), 0);
  EXPECT_EQ(own.SharedPosition(), 10);
}

TEST(SharedPointer, OrdersByRankInTheFilesCommunicator) {
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -Rank(), &reversed);
  const Bytes piece = PieceOf(Rank(reversed));
  File file(Path(), kCreate, reversed);
  MPI_Comm_free(&reversed);
  for (int round = 0; round < 3; ++round) WriteWith(MPI_File_write_ordered, file, piece);
  file.Close();
  ExpectContent(Path(), AllPieces() + AllPieces() + AllPieces());
}

TEST(SequentialMode, WritesInOrderAndStartsAViewWhereThePointerIs) {
  File file(Path(), MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_SEQUENTIAL);
  WriteWith(MPI_File_write_ordered, file, PieceOf(Rank()));
  file.SetView(MPI_DISPLACEMENT_CURRENT, MPI_BYTE, MPI_BYTE);
  WriteWith(MPI_File_write_ordered, file, PieceOf(Rank()));
  file.Close();
  ExpectContent(Path(), AllPieces() + AllPieces());
}

TEST(SequentialMode, RefusesRandomAccess) {
  File file(Path(), MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_SEQUENTIAL);
  EXPECT_EQ(ErrorClass(MPI_File_seek(file, 1, MPI_SEEK_SET)), MPI_ERR_UNSUPPORTED_OPERATION);
  EXPECT_EQ(ErrorClass(MPI_File_write_at(file, 1, "x", 1, MPI_BYTE, MPI_STATUS_IGNORE)), MPI_ERR_UNSUPPORTED_OPERATION);
  EXPECT_EQ(ErrorClass(MPI_File_set_size(file, 1)), MPI_ERR_UNSUPPORTED_OPERATION);
}

}  // namespace
}  // namespace pmembb::test
