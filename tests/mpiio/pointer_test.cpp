// Individual and shared file pointers.
#include <algorithm>
#include <vector>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

void write_with(decltype(&MPI_File_write) write, File& file, const Bytes& data) {
  ok(write(file, data.data(), data.size(), MPI_BYTE, MPI_STATUS_IGNORE));
}

Bytes read_with(decltype(&MPI_File_read) read, File& file, int size) {
  Bytes data(size, '?');
  ok(read(file, data.data(), size, MPI_BYTE, MPI_STATUS_IGNORE));
  return data;
}

// Pieces of different lengths, rank 1's being empty.
Bytes piece_of(int rank) { return noise(rank, rank == 1 ? 0 : 100 + 7 * rank); }

Bytes all_pieces() {
  Bytes all;
  for (int rank = 0; rank < rank_count(); ++rank) all += piece_of(rank);
  return all;
}

TEST(Pointer, SeeksInEtypesOfTheView) {
  File file(test_path());
  file.set_view(8, MPI_INT, comb(2, 5, MPI_INT));  // ints at bytes 8, 12, 28, 32, 48, 52 ...
  const auto seek_both = [&](MPI_Offset offset, int whence, MPI_Offset expected) {
    barrier();
    ok(MPI_File_seek(file, offset, whence));
    ok(MPI_File_seek_shared(file, offset, whence));
    EXPECT_EQ(file.position(), expected);
    EXPECT_EQ(file.shared_position(), expected);
    barrier();
  };
  seek_both(7, MPI_SEEK_SET, 7);
  seek_both(-3, MPI_SEEK_CUR, 4);
  seek_both(0, MPI_SEEK_END, 0);

  on_rank(last_rank(), [&] { file.write(4, "last"); });
  seek_both(0, MPI_SEEK_END, 5);
  seek_both(-2, MPI_SEEK_END, 3);

  // The end is the first etype of the view that starts after the last byte of the file.
  for (const auto& [size, end] : {std::pair{4, 0}, {16, 2}, {20, 2}, {28, 2}, {32, 3}, {34, 4}}) {
    SCOPED_TRACE(testing::Message() << "in a file of " << size << " bytes");
    ok(MPI_File_set_size(file, size));
    seek_both(0, MPI_SEEK_END, end);
  }
}

TEST(Pointer, ConvertsOffsetsToBytes) {
  File file(test_path());
  file.set_view(8, MPI_INT, comb(2, 5, MPI_INT));
  for (const auto& [offset, expected] :
       {std::pair<MPI_Offset, MPI_Offset>{0, 8}, {1, 12}, {2, 28}, {5, 52}, {2'000'000'000'001, 20'000'000'000'012}}) {
    MPI_Offset byte = -1;
    ok(MPI_File_get_byte_offset(file, offset, &byte));
    EXPECT_EQ(byte, expected);
  }
}

TEST(Pointer, CannotGoBeforeTheStart) {
  File file(test_path());
  ok(MPI_File_seek(file, 5, MPI_SEEK_SET));
  ok(MPI_File_seek_shared(file, 5, MPI_SEEK_SET));
  for (const int whence : {MPI_SEEK_SET, MPI_SEEK_CUR, MPI_SEEK_END}) {
    EXPECT_EQ(class_of(MPI_File_seek(file, -6, whence)), MPI_ERR_ARG);
    EXPECT_EQ(class_of(MPI_File_seek_shared(file, -6, whence)), MPI_ERR_ARG);
  }
  EXPECT_EQ(file.position(), 5);
  EXPECT_EQ(file.shared_position(), 5);

  char byte = 0;
  EXPECT_EQ(class_of(MPI_File_write_at(file, -1, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE)), MPI_ERR_ARG);
  EXPECT_EQ(class_of(MPI_File_read_at(file, -1, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE)), MPI_ERR_ARG);
}

TEST(Pointer, RestartsAtZeroWithEachView) {
  File file(test_path());
  write_with(MPI_File_write_ordered, file, piece_of(my_rank()));
  ok(MPI_File_seek(file, all_pieces().size() + my_rank(), MPI_SEEK_SET));
  write_with(MPI_File_write, file, "x");
  file.set_view(0, MPI_BYTE, MPI_BYTE);
  EXPECT_EQ(file.position(), 0);
  EXPECT_EQ(file.shared_position(), 0);
  barrier();
  EXPECT_TRUE(same(read_with(MPI_File_read, file, all_pieces().size()), all_pieces()));
  EXPECT_TRUE(same(read_with(MPI_File_read_ordered, file, piece_of(my_rank()).size()), piece_of(my_rank())));
}

TEST(Pointer, StartsAtTheEndInAppendMode) {
  const Bytes old = noise(9, 9000);
  create_file(test_path(), old);
  File file(test_path(), MPI_MODE_WRONLY | MPI_MODE_APPEND);
  EXPECT_EQ(file.position(), std::ssize(old));
  EXPECT_EQ(file.shared_position(), std::ssize(old));
  barrier();
  write_with(MPI_File_write_ordered, file, piece_of(my_rank()));
  on_rank(0, [&] { file.write(0, "not O_APPEND"); });
  file.close();
  expect_content(test_path(), "not O_APPEND" + old.substr(12) + all_pieces());
}

TEST(SharedPointer, GivesRacingRanksDisjointPieces) {
  constexpr int kLength = 50;
  constexpr int kTurns = 20;
  File file(test_path());
  for (int turn = 0; turn < kTurns; ++turn) {
    write_with(MPI_File_write_shared, file, noise(my_rank() * kTurns + turn, kLength));
  }
  barrier();
  const int total = rank_count() * kTurns * kLength;
  EXPECT_EQ(file.shared_position(), total);
  const Bytes content = file.read(0, total + 1);
  for (int rank = 0; rank < rank_count(); ++rank) {
    std::size_t at = 0;
    for (int turn = 0; turn < kTurns; ++turn) at = content.find(noise(rank * kTurns + turn, kLength), at);
    EXPECT_NE(at, Bytes::npos) << "the pieces of rank " << rank << " are not all there, in order";
  }
  EXPECT_EQ(std::ssize(content), total);

  barrier();
  ok(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
  std::vector<int> times_read(rank_count() * kTurns);
  for (int turn = 0; turn < kTurns; ++turn) {
    const std::size_t at = content.find(read_with(MPI_File_read_shared, file, kLength));
    if (at != Bytes::npos) ++times_read[at / kLength];
  }
  MPI_Allreduce(MPI_IN_PLACE, times_read.data(), times_read.size(), MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_EQ(std::ranges::count(times_read, 1), std::ssize(times_read));
  file.close();
  expect_content(test_path(), content);
}

TEST(SharedPointer, BelongsToOneOpening) {
  File first(test_path());
  File second(test_path());
  File own(test_path(), kCreate, MPI_COMM_SELF);
  write_with(MPI_File_write_ordered, first, piece_of(my_rank()));
  barrier();
  EXPECT_TRUE(same(read_with(MPI_File_read_shared, own, 10), all_pieces().substr(0, 10)));
  barrier();
  EXPECT_EQ(first.shared_position(), std::ssize(all_pieces()));
  EXPECT_EQ(second.shared_position(), 0);
  EXPECT_EQ(own.shared_position(), 10);
}

TEST(SharedPointer, OrdersByRankInTheFilesCommunicator) {
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -my_rank(), &reversed);
  const Bytes piece = piece_of(my_rank(reversed));
  File file(test_path(), kCreate, reversed);
  MPI_Comm_free(&reversed);
  for (int round = 0; round < 3; ++round) write_with(MPI_File_write_ordered, file, piece);
  file.close();
  expect_content(test_path(), all_pieces() + all_pieces() + all_pieces());
}

TEST(SequentialMode, WritesInOrderAndStartsAViewWhereThePointerIs) {
  File file(test_path(), MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_SEQUENTIAL);
  write_with(MPI_File_write_ordered, file, piece_of(my_rank()));
  file.set_view(MPI_DISPLACEMENT_CURRENT, MPI_BYTE, MPI_BYTE);
  write_with(MPI_File_write_ordered, file, piece_of(my_rank()));
  file.close();
  expect_content(test_path(), all_pieces() + all_pieces());
}

TEST(SequentialMode, RefusesRandomAccess) {
  File file(test_path(), MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_SEQUENTIAL);
  EXPECT_EQ(class_of(MPI_File_seek(file, 1, MPI_SEEK_SET)), MPI_ERR_UNSUPPORTED_OPERATION);
  EXPECT_EQ(class_of(MPI_File_write_at(file, 1, "x", 1, MPI_BYTE, MPI_STATUS_IGNORE)), MPI_ERR_UNSUPPORTED_OPERATION);
  EXPECT_EQ(class_of(MPI_File_set_size(file, 1)), MPI_ERR_UNSUPPORTED_OPERATION);
}

}  // namespace
}  // namespace pmembb::test
