// Every call that reads or writes.
#include <cstring>
#include <vector>

#include "tests/mpiio/ways.hpp"

namespace pmembb::test {
namespace {

class Access : public WayTest {
 protected:
  // Returns the count from a status that was full of rubbish before the call.
  static int counted_transfer(Call call, File& file, MPI_Offset first, Bytes& piece) {
    MPI_Status status;
    std::memset(&status, 0x55, sizeof status);
    ok(transfer_with(call, file, first, piece, &status));
    return count_in(status, MPI_INT);
  }

  static void expect_pointers_after(const File& file, MPI_Offset first, int count) {
    EXPECT_EQ(file.position(), GetParam().positioning == kIndividual ? first + (my_rank() + 1) * count : 0);
    EXPECT_EQ(file.shared_position(), uses_shared_pointer() ? first + rank_count() * count : 0);
    barrier();
  }
};

TEST_P(Access, WritesAndReadsThrough512BlocksAndMovesOnlyItsOwnPointer) {
  constexpr int kDisplacement = 10;
  constexpr int kBlock = 3 * kInt;
  constexpr int kPeriod = 5 * kInt;
  constexpr int kPiece = 512 * kBlock;
  const Bytes stream = noise(1, rank_count() * kPiece);
  File file(test_path());
  file.set_view(kDisplacement, MPI_INT, comb(3, 5, MPI_INT));

  Bytes piece = stream.substr(my_rank() * kPiece, kPiece);
  EXPECT_EQ(counted_transfer(GetParam().write, file, 3, piece), kPiece / kInt);
  expect_pointers_after(file, 3, kPiece / kInt);

  // One int earlier, so that each rank starts in the middle of a block, and with an int that it did not write.
  piece.assign(kPiece, '?');
  EXPECT_EQ(counted_transfer(GetParam().read, file, 2, piece), kPiece / kInt);
  EXPECT_TRUE(same(piece, (zeros(kInt) + stream).substr(my_rank() * kPiece, kPiece)));
  expect_pointers_after(file, 2, kPiece / kInt);
  file.close();

  Bytes expected;
  for (int block = 0; block < 512 * rank_count(); ++block) {
    overwrite(expected, kDisplacement + (block + 1) * kPeriod, stream.substr(block * kBlock, kBlock));
  }
  expect_content(test_path(), expected);
}

TEST_P(Access, CountsOnlyWhatExistsBeforeTheEndOfTheFile) {
  // The view shows 2 ints of every 4. The file ends after the first int of the last rank's second block.
  const int pairs = 5 * last_rank() + 1;
  const Bytes content = noise(2, (4 * pairs + 1) * kInt);
  create_file(test_path(), content);
  Bytes stream;
  for (int pair = 0; pair <= pairs; ++pair) stream += content.substr(4 * pair * kInt, 2 * kInt);
  File file(test_path(), MPI_MODE_RDONLY);
  file.set_view(0, MPI_INT, comb(2, 4, MPI_INT));

  Bytes piece(10 * kInt, '?');
  const int count = counted_transfer(GetParam().read, file, 0, piece);
  EXPECT_EQ(count, my_rank() == last_rank() ? 3 : 10);
  EXPECT_TRUE(same(piece.substr(0, count * kInt), stream.substr(my_rank() * 10 * kInt, 10 * kInt)));
  EXPECT_EQ(counted_transfer(GetParam().read, file, 1000, piece), 0);
}

TEST_P(Access, CountsZeroForNothingAndAcceptsStatusIgnore) {
  File file(test_path());
  file.set_view(0, MPI_INT, MPI_INT);
  Bytes nothing;
  EXPECT_EQ(counted_transfer(GetParam().write, file, 100, nothing), 0);
  EXPECT_EQ(counted_transfer(GetParam().read, file, 100, nothing), 0);
  EXPECT_EQ(file.size(), 0);
  barrier();

  Bytes written = noise(my_rank(), 8);
  Bytes read = zeros(8);
  ok(transfer_with(GetParam().write, file, 0, written, MPI_STATUS_IGNORE));
  ok(transfer_with(GetParam().read, file, 0, read, MPI_STATUS_IGNORE));
  EXPECT_TRUE(same(read, written));
}

TEST_P(Access, IsRefusedAgainstTheAccessMode) {
  const Bytes content = noise(3, 100);
  create_file(test_path(), content);
  const auto attempt = [](Call call, int amode) {
    File file(test_path(), amode);
    file.set_view(0, MPI_INT, MPI_INT);
    Bytes piece = zeros(8);
    return class_of(transfer_with(call, file, 0, piece, MPI_STATUS_IGNORE));
  };
  const int refusal = attempt(GetParam().write, MPI_MODE_RDONLY);
  EXPECT_TRUE(refusal == MPI_ERR_READ_ONLY || refusal == MPI_ERR_ACCESS) << "error class " << refusal;
  EXPECT_EQ(attempt(GetParam().read, MPI_MODE_WRONLY), MPI_ERR_ACCESS);
  expect_content(test_path(), content);
}

INSTANTIATE_TEST_SUITE_P(, Access, testing::ValuesIn(kWays), testing::PrintToStringParamName());

TEST(Collective, ReadOf100BytesFromAFileOf10Counts10) {
  create_file(test_path(), "0123456789");
  EXPECT_EQ(File(test_path(), MPI_MODE_RDONLY).read_all(0, 100), "0123456789");
}

TEST(Collective, RanksMayBringNothing) {
  const Bytes content = noise(1, 70'000);
  File file(test_path());
  file.write_all(0, my_rank() == last_rank() ? content : "");
  barrier();
  EXPECT_TRUE(same(file.read_all(0, my_rank() == 0 ? content.size() : 0), my_rank() == 0 ? content : ""));
  file.close();
  expect_content(test_path(), content);
}

TEST(Requests, ManyMayBeOutstandingAndOutliveTheirDatatype) {
  constexpr int kRequests = 40;
  constexpr int kLength = 300;
  const Bytes content = noise(1, rank_count() * kRequests * kLength);
  File file(test_path());
  file.interleave(kLength);
  const auto transfer = [&](auto alone, auto together, Bytes& data) {
    std::vector<MPI_Request> requests(kRequests, MPI_REQUEST_NULL);
    for (int i = 0; i < kRequests; ++i) {
      const Type block(MPI_Type_contiguous, kLength, MPI_BYTE);
      ok((i < kRequests / 2 ? alone : together)(file, &data[i * kLength], 1, block, &requests[i]));
    }
    std::vector<MPI_Status> statuses(kRequests);
    for (int done = 0; done == 0;) ok(MPI_Testall(kRequests, requests.data(), &done, statuses.data()));
    for (const auto& status : statuses) EXPECT_EQ(count_in(status, MPI_BYTE), kLength);
  };

  Bytes written = share_of(content, kLength);
  Bytes read = zeros(written.size());
  transfer(MPI_File_iwrite, MPI_File_iwrite_all, written);
  ok(MPI_File_seek(file, 0, MPI_SEEK_SET));
  transfer(MPI_File_iread, MPI_File_iread_all, read);
  EXPECT_TRUE(same(read, written));
  file.close();
  expect_content(test_path(), content);
}

TEST(Requests, StartingACollectiveDoesNotWaitForTheOtherRanks) {
  File file(test_path());
  const auto start_in_turn = [&](auto start, Bytes& data) {
    MPI_Request request = MPI_REQUEST_NULL;
    in_rank_order([&] { ok(start(file, my_rank() * 100, data.data(), 100, MPI_BYTE, &request)); });
    ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
  };
  Bytes written = noise(my_rank(), 100);
  Bytes read = zeros(100);
  start_in_turn(MPI_File_iwrite_at_all, written);
  start_in_turn(MPI_File_iread_at_all, read);
  EXPECT_TRUE(same(read, written));
}

}  // namespace
}  // namespace pmembb::test
