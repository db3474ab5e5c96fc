// Every call that reads or writes: three ways to position, alone or together, blocking, nonblocking or split.
#include <cstring>
#include <vector>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

using Call = int (*)(MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Status*);

// Calls an entry point, with the offset if it takes one.
template <auto kEntry, typename... Rest>
int Enter(MPI_File file, [[maybe_unused]] MPI_Offset offset, void* data, int count, MPI_Datatype type, Rest... rest) {
  if constexpr (std::is_invocable_v<decltype(kEntry), MPI_File, MPI_Offset, void*, int, MPI_Datatype, Rest...>) {
    return kEntry(file, offset, data, count, type, rest...);
  } else {
    return kEntry(file, data, count, type, rest...);
  }
}

template <auto kEntry>
constexpr Call kBlocking = Enter<kEntry, MPI_Status*>;

template <auto kEntry>
int Nonblocking(MPI_File file, MPI_Offset offset, void* data, int count, MPI_Datatype type, MPI_Status* status) {
  MPI_Request request = MPI_REQUEST_NULL;
  const int code = Enter<kEntry>(file, offset, data, count, type, &request);
  return code != MPI_SUCCESS ? code : MPI_Wait(&request, status);
}

template <auto kBegin, auto kEnd>
int Split(MPI_File file, MPI_Offset offset, void* data, int count, MPI_Datatype type, MPI_Status* status) {
  const int code = Enter<kBegin>(file, offset, data, count, type);
  return code != MPI_SUCCESS ? code : kEnd(file, data, status);
}

enum Positioning { kExplicit, kIndividual, kShared, kOrdered };

struct Way {
  const char* name;
  Positioning positioning;
  Call write;
  Call read;
};

void PrintTo(const Way& way, std::ostream* out) { *out << way.name; }

const Way kWays[] = {
    {"At", kExplicit, kBlocking<MPI_File_write_at>, kBlocking<MPI_File_read_at>},
    {"AtAll", kExplicit, kBlocking<MPI_File_write_at_all>, kBlocking<MPI_File_read_at_all>},
    {"NonblockingAt", kExplicit, Nonblocking<MPI_File_iwrite_at>, Nonblocking<MPI_File_iread_at>},
    {"NonblockingAtAll", kExplicit, Nonblocking<MPI_File_iwrite_at_all>, Nonblocking<MPI_File_iread_at_all>},
    {"SplitAtAll", kExplicit, Split<MPI_File_write_at_all_begin, MPI_File_write_at_all_end>,
     Split<MPI_File_read_at_all_begin, MPI_File_read_at_all_end>},
    {"Individual", kIndividual, kBlocking<MPI_File_write>, kBlocking<MPI_File_read>},
    {"All", kIndividual, kBlocking<MPI_File_write_all>, kBlocking<MPI_File_read_all>},
    {"Nonblocking", kIndividual, Nonblocking<MPI_File_iwrite>, Nonblocking<MPI_File_iread>},
    {"NonblockingAll", kIndividual, Nonblocking<MPI_File_iwrite_all>, Nonblocking<MPI_File_iread_all>},
    {"SplitAll", kIndividual, Split<MPI_File_write_all_begin, MPI_File_write_all_end>,
     Split<MPI_File_read_all_begin, MPI_File_read_all_end>},
    {"Shared", kShared, kBlocking<MPI_File_write_shared>, kBlocking<MPI_File_read_shared>},
    {"NonblockingShared", kShared, Nonblocking<MPI_File_iwrite_shared>, Nonblocking<MPI_File_iread_shared>},
    {"Ordered", kOrdered, kBlocking<MPI_File_write_ordered>, kBlocking<MPI_File_read_ordered>},
    {"SplitOrdered", kOrdered, Split<MPI_File_write_ordered_begin, MPI_File_write_ordered_end>,
     Split<MPI_File_read_ordered_begin, MPI_File_read_ordered_end>},
};

constexpr int kInt = sizeof(int);

class Access : public testing::TestWithParam<Way> {
 protected:
  static bool UsesSharedPointer() { return GetParam().positioning >= kShared; }

  // The ranks transfer consecutive pieces of the view, whose etype is MPI_INT, from offset `first` on.
  static int Transfer(Call call, File& file, MPI_Offset first, Bytes& piece, MPI_Status* status) {
    const int count = piece.size() / kInt;
    const MPI_Offset offset = first + Rank() * count;
    if (GetParam().positioning == kIndividual) Ok(MPI_File_seek(file, offset, MPI_SEEK_SET));
    if (UsesSharedPointer()) Ok(MPI_File_seek_shared(file, first, MPI_SEEK_SET));
    int code = MPI_SUCCESS;
    const auto transfer = [&] { code = call(file, offset, piece.data(), count, MPI_INT, status); };
    GetParam().positioning == kShared ? InRankOrder(transfer) : transfer();
    Barrier();
    return code;
  }

  // Returns the count from a status that was full of rubbish before the call.
  static int CountedTransfer(Call call, File& file, MPI_Offset first, Bytes& piece) {
    MPI_Status status;
    std::memset(&status, 0x55, sizeof status);
    Ok(Transfer(call, file, first, piece, &status));
    return Count(status, MPI_INT);
  }

  static void ExpectPointersAfter(const File& file, MPI_Offset first, int count) {
    EXPECT_EQ(file.Position(), GetParam().positioning == kIndividual ? first + (Rank() + 1) * count : 0);
    EXPECT_EQ(file.SharedPosition(), UsesSharedPointer() ? first + Ranks() * count : 0);
    Barrier();
  }
};

TEST_P(Access, WritesAndReadsThrough512BlocksAndMovesOnlyItsOwnPointer) {
  constexpr int kDisplacement = 10;
  constexpr int kBlock = 3 * kInt;
  constexpr int kPeriod = 5 * kInt;
  constexpr int kPiece = 512 * kBlock;
  const Bytes stream = Pattern(1, Ranks() * kPiece);
  File file(Path());
  file.SetView(kDisplacement, MPI_INT, Comb(3, 5, MPI_INT));

  Bytes piece = stream.substr(Rank() * kPiece, kPiece);
  EXPECT_EQ(CountedTransfer(GetParam().write, file, 3, piece), kPiece / kInt);
  ExpectPointersAfter(file, 3, kPiece / kInt);

  // One int earlier, so that each rank starts in the middle of a block, and with an int that it did not write.
  piece.assign(kPiece, '?');
  EXPECT_EQ(CountedTransfer(GetParam().read, file, 2, piece), kPiece / kInt);
  EXPECT_TRUE(Same(piece, (Zeros(kInt) + stream).substr(Rank() * kPiece, kPiece)));
  ExpectPointersAfter(file, 2, kPiece / kInt);
  file.Close();

  Bytes expected;
  for (int block = 0; block < 512 * Ranks(); ++block) {
    Overwrite(expected, kDisplacement + (block + 1) * kPeriod, stream.substr(block * kBlock, kBlock));
  }
  ExpectContent(Path(), expected);
}

TEST_P(Access, CountsOnlyWhatExistsBeforeTheEndOfTheFile) {
  // The view shows 2 ints of every 4. The file ends after the first int of the last rank's second block.
  const int pairs = 5 * LastRank() + 1;
  const Bytes content = Pattern(2, (4 * pairs + 1) * kInt);
  CreateFile(Path(), content);
  Bytes stream;
  for (int pair = 0; pair <= pairs; ++pair) stream += content.substr(4 * pair * kInt, 2 * kInt);
  File file(Path(), MPI_MODE_RDONLY);
  file.SetView(0, MPI_INT, Comb(2, 4, MPI_INT));

  Bytes piece(10 * kInt, '?');
  const int count = CountedTransfer(GetParam().read, file, 0, piece);
  EXPECT_EQ(count, Rank() == LastRank() ? 3 : 10);
  EXPECT_TRUE(Same(piece.substr(0, count * kInt), stream.substr(Rank() * 10 * kInt, 10 * kInt)));
  EXPECT_EQ(CountedTransfer(GetParam().read, file, 1000, piece), 0);
}

TEST_P(Access, CountsZeroForNothingAndAcceptsStatusIgnore) {
  File file(Path());
  file.SetView(0, MPI_INT, MPI_INT);
  Bytes nothing;
  EXPECT_EQ(CountedTransfer(GetParam().write, file, 100, nothing), 0);
  EXPECT_EQ(CountedTransfer(GetParam().read, file, 100, nothing), 0);
  EXPECT_EQ(file.Size(), 0);
  Barrier();

  Bytes written = Pattern(Rank(), 8);
  Bytes read = Zeros(8);
  Ok(Transfer(GetParam().write, file, 0, written, MPI_STATUS_IGNORE));
  Ok(Transfer(GetParam().read, file, 0, read, MPI_STATUS_IGNORE));
  EXPECT_TRUE(Same(read, written));
}

TEST_P(Access, IsRefusedAgainstTheAccessMode) {
  const Bytes content = Pattern(3, 100);
  CreateFile(Path(), content);
  const auto attempt = [](Call call, int amode) {
    File file(Path(), amode);
    file.SetView(0, MPI_INT, MPI_INT);
    Bytes piece = Zeros(8);
    return ErrorClass(Transfer(call, file, 0, piece, MPI_STATUS_IGNORE));
  };
  const int refusal = attempt(GetParam().write, MPI_MODE_RDONLY);
  EXPECT_TRUE(refusal == MPI_ERR_READ_ONLY || refusal == MPI_ERR_ACCESS) << "error class " << refusal;
  EXPECT_EQ(attempt(GetParam().read, MPI_MODE_WRONLY), MPI_ERR_ACCESS);
  ExpectContent(Path(), content);
}

INSTANTIATE_TEST_SUITE_P(, Access, testing::ValuesIn(kWays), testing::PrintToStringParamName());

TEST(Collective, ReadOf100BytesFromAFileOf10Counts10) {
  CreateFile(Path(), "0123456789");
  EXPECT_EQ(File(Path(), MPI_MODE_RDONLY).ReadAll(0, 100), "0123456789");
}

TEST(Collective, RanksMayBringNothing) {
  const Bytes content = Pattern(1, 70'000);
  File file(Path());
  file.WriteAll(0, Rank() == LastRank() ? content : "");
  Barrier();
  EXPECT_TRUE(Same(file.ReadAll(0, Rank() == 0 ? content.size() : 0), Rank() == 0 ? content : ""));
  file.Close();
  ExpectContent(Path(), content);
}

TEST(Requests, ManyMayBeOutstandingAndOutliveTheirDatatype) {
  constexpr int kRequests = 40;
  constexpr int kLength = 300;
  const Bytes content = Pattern(1, Ranks() * kRequests * kLength);
  File file(Path());
  file.Interleave(kLength);
  const auto transfer = [&](auto alone, auto together, Bytes& data) {
    std::vector<MPI_Request> requests(kRequests, MPI_REQUEST_NULL);
    for (int i = 0; i < kRequests; ++i) {
      const Type block(MPI_Type_contiguous, kLength, MPI_BYTE);
      Ok((i < kRequests / 2 ? alone : together)(file, &data[i * kLength], 1, block, &requests[i]));
    }
    std::vector<MPI_Status> statuses(kRequests);
    for (int done = 0; done == 0;) Ok(MPI_Testall(kRequests, requests.data(), &done, statuses.data()));
    for (const auto& status : statuses) EXPECT_EQ(Count(status, MPI_BYTE), kLength);
  };

  Bytes written = Share(content, kLength);
  Bytes read = Zeros(written.size());
  transfer(MPI_File_iwrite, MPI_File_iwrite_all, written);
  Ok(MPI_File_seek(file, 0, MPI_SEEK_SET));
  transfer(MPI_File_iread, MPI_File_iread_all, read);
  EXPECT_TRUE(Same(read, written));
  file.Close();
  ExpectContent(Path(), content);
}

TEST(Requests, StartingACollectiveDoesNotWaitForTheOtherRanks) {
  File file(Path());
  const auto start_in_turn = [&](auto start, Bytes& data) {
    MPI_Request request = MPI_REQUEST_NULL;
    InRankOrder([&] { Ok(start(file, Rank() * 100, data.data(), 100, MPI_BYTE, &request)); });
    Ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
  };
  Bytes written = Pattern(Rank(), 100);
  Bytes read = Zeros(100);
  start_in_turn(MPI_File_iwrite_at_all, written);
  start_in_turn(MPI_File_iread_at_all, read);
  EXPECT_TRUE(Same(read, written));
}

}  // namespace
}  // namespace pmembb::test
