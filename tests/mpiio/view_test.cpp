// Views that are empty, overlapping or illegal, and data representations.
#include <absl/strings/escaping.h>

#include <array>
#include <complex>

#include "tests/mpiio/constructors.hpp"

namespace pmembb::test {
namespace {

Bytes from_hex(const std::string& digits) {
  Bytes bytes;
  for (size_t at = 0; at < digits.size(); at += 2) bytes += static_cast<char>(std::stoi(digits.substr(at, 2), {}, 16));
  return bytes;
}

TEST(View, MayBeEmptyOnSomeRanks) {
  const Type empty(MPI_Type_contiguous, 0, MPI_INT);
  File file(test_path());
  file.set_view(0, MPI_INT, my_rank() == 0 ? MPI_Datatype{empty} : MPI_INT);
  MPI_Offset byte = 0;
  MPI_File_get_byte_offset(file, 0, &byte);  // any answer will do
  const Bytes mine = my_rank() == 0 ? "" : noise(1, 8, (my_rank() - 1) * 8);
  file.write_all(my_rank() == 0 ? 0 : (my_rank() - 1) * 2, mine);
  ok(MPI_File_seek(file, 0, MPI_SEEK_END));
  MPI_Status status{};
  ok(MPI_File_write_all(file, nullptr, 5, empty, &status));
  EXPECT_EQ(count_in(status, MPI_BYTE), 0);
  file.close();
  expect_content(test_path(), noise(1, last_rank() * 8));
}

TEST(View, IsReturnedAfterItsTypesWereFreed) {
  File file(test_path());
  file.set_view(24, Type(MPI_Type_contiguous, 2, MPI_INT), comb(4, 10, MPI_INT), "internal");
  for (int time = 0; time < 2; ++time) {
    MPI_Offset displacement = 0;
    MPI_Datatype etype = MPI_DATATYPE_NULL;
    MPI_Datatype filetype = MPI_DATATYPE_NULL;
    char datarep[MPI_MAX_DATAREP_STRING] = {};
    ASSERT_EQ(MPI_File_get_view(file, &displacement, &etype, &filetype, datarep), MPI_SUCCESS);
    EXPECT_EQ(displacement, 24);
    EXPECT_EQ(size_of(etype), 8);
    EXPECT_EQ(size_of(filetype), 16);
    EXPECT_STREQ(datarep, "internal");
    MPI_Type_free(&etype);
    MPI_Type_free(&filetype);
  }
}

TEST(View, ThatIsIllegalIsRefusedAndTheOldOneStays) {
  File file(test_path());
  file.set_view(3, MPI_BYTE, MPI_BYTE);
  const auto attempt = [&](MPI_Offset displacement, MPI_Datatype filetype, const char* datarep = "native") {
    return class_of(MPI_File_set_view(file, displacement, MPI_INT, filetype, datarep, MPI_INFO_NULL));
  };
  EXPECT_EQ(attempt(-8, MPI_INT), MPI_ERR_ARG);
  EXPECT_EQ(attempt(0, MPI_INT, "ebcdic"), MPI_ERR_UNSUPPORTED_DATAREP);
  EXPECT_NE(attempt(MPI_DISPLACEMENT_CURRENT, MPI_INT), MPI_SUCCESS) << "not in sequential mode";
  EXPECT_NE(attempt(0, indexed({1, 1}, {4, 2})), MPI_SUCCESS) << "decreasing";
  EXPECT_NE(attempt(64, indexed({1, 1}, {-1, 2})), MPI_SUCCESS) << "negative";
  EXPECT_NE(attempt(0, indexed({1, 1, 1}, {0, 0, 1})), MPI_SUCCESS) << "overlapping blocks, in a file open for writing";
  EXPECT_NE(attempt(0, vector_of(3, 1, 2, MPI_SHORT)), MPI_SUCCESS) << "not made of etypes";
  on_rank(0, [&] { file.write(0, "old view"); });
  file.close();
  expect_content(test_path(), zeros(3) + "old view");
}

// PnetCDF makes such filetypes.
TEST(View, WhoseCopiesOverlapServesItsFirstCopyAndRefusesTheSecond) {
  File file(test_path());
  file.set_view(2, MPI_BYTE, comb(4, 2));
  on_rank(0, [&] { file.write(0, "once"); });
  EXPECT_EQ(file.read(0, 4), "once");
  EXPECT_EQ(class_of(MPI_File_write_at(file, 0, "twice", 5, MPI_BYTE, MPI_STATUS_IGNORE)), MPI_ERR_TYPE);
  file.close();
  expect_content(test_path(), zeros(2) + "once");
}

TEST(View, ThatIsIllegalOnOneRankHangsNobody) {
  const File file(test_path());
  const int code =
      MPI_File_set_view(file, my_rank() == last_rank() ? -8 : 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
  EXPECT_TRUE(my_rank() != last_rank() || class_of(code) == MPI_ERR_ARG);
}

TEST(View, MayOverlapItselfForReading) {
  create_file(test_path(), "abcdef");
  File file(test_path(), MPI_MODE_RDONLY);
  file.set_view(0, MPI_BYTE, comb(3, 2));
  EXPECT_EQ(file.read(0, 9), "abccdeef");
}

// Writes values through a view of their own type, checks that they come back, and returns the bytes of the file.
template <typename Value>
Bytes represent(const char* datarep, MPI_Datatype type, const std::vector<Value>& values) {
  File file(test_path(), kCreate | MPI_MODE_DELETE_ON_CLOSE);
  file.set_view(0, type, type, datarep);
  MPI_Status status{};
  on_rank(last_rank(), [&] {
    ok(MPI_File_write(file, values.data(), values.size(), type, &status));
    EXPECT_EQ(count_in(status, type), std::ssize(values));
    EXPECT_EQ(file.position(), std::ssize(values));
  });
  std::vector<Value> read(values.size() + 1);
  ok(MPI_File_read_at_all(file, 0, read.data(), read.size(), type, &status));
  EXPECT_EQ(count_in(status, type), std::ssize(values));
  read.pop_back();
  EXPECT_TRUE(read == values);
  file.set_view(0, MPI_BYTE, MPI_BYTE);
  const Bytes stored = file.read(0, 1000);
  file.close();
  barrier();
  return absl::BytesToHexString(stored);
}

struct Particle {
  short kind;
  double mass;
  bool operator==(const Particle&) const = default;
};

TEST(Representation, External32IsBigEndianWithTheStandardsSizes) {
  const char* const rep = "external32";
  EXPECT_EQ(represent<char>(rep, MPI_CHAR, {'a', 'b'}), "6162");
  EXPECT_EQ(represent<short>(rep, MPI_SHORT, {0x102, -2}), "0102fffe");
  EXPECT_EQ(represent<int>(rep, MPI_INT, {0x1020304, -2}), "01020304fffffffe");
  EXPECT_EQ(represent<long>(rep, MPI_LONG, {0x1020304, -2}), "01020304fffffffe");
  EXPECT_EQ(represent<unsigned long>(rep, MPI_UNSIGNED_LONG, {0xfffffffe}), "fffffffe");
  EXPECT_EQ(represent<long long>(rep, MPI_LONG_LONG, {0x102030405060708}), "0102030405060708");
  EXPECT_EQ(represent<float>(rep, MPI_FLOAT, {1.5}), "3fc00000");
  EXPECT_EQ(represent<double>(rep, MPI_DOUBLE, {-1.5}), "bff8000000000000");
  EXPECT_EQ(represent<long double>(rep, MPI_LONG_DOUBLE, {1.5}), "3fff8000000000000000000000000000");
  EXPECT_EQ(represent<std::complex<float>>(rep, MPI_C_FLOAT_COMPLEX, {{1.5, -2}}), "3fc00000c0000000");
}

TEST(Representation, External32ConvertsEachMemberOfAStruct) {
  const Types members = {MPI_SHORT, MPI_DOUBLE};
  const Type stored = resized(struct_of({1, 1}, {0, 2}, members), 0, 10);
  const Type in_memory = struct_of({1, 1}, {offsetof(Particle, kind), offsetof(Particle, mass)}, members);
  const std::array<Particle, 2> particles = {{{1, 1.5}, {2, -2}}};
  File file(test_path());
  file.set_view(0, stored, stored, "external32");
  on_rank(0, [&] { ok(MPI_File_write(file, particles.data(), 2, in_memory, MPI_STATUS_IGNORE)); });
  std::array<Particle, 2> read{};
  ok(MPI_File_read_at(file, 0, read.data(), 2, in_memory, MPI_STATUS_IGNORE));
  EXPECT_TRUE(read == particles);
  file.close();
  expect_content(test_path(), from_hex("00013ff80000000000000002c000000000000000"));
}

TEST(Representation, External32ScalesAPortableFiletype) {
  const Type filetype = vector_of(2, 1, 2, MPI_LONG);
  File file(test_path());
  const auto extent_in_file = [&](MPI_Datatype type) {
    MPI_Aint extent = 0;
    ok(MPI_File_get_type_extent(file, type, &extent));
    return extent;
  };
  EXPECT_EQ(extent_in_file(filetype), 3 * MPI_Aint{sizeof(long)});
  file.set_view(0, MPI_LONG, filetype, "external32");
  EXPECT_EQ(extent_in_file(MPI_LONG), 4);
  EXPECT_EQ(extent_in_file(filetype), 12);
  const std::array<long, 3> values = {1, 2, 3};
  on_rank(0, [&] { ok(MPI_File_write(file, values.data(), 3, MPI_LONG, MPI_STATUS_IGNORE)); });
  file.close();
  expect_content(test_path(), from_hex("00000001000000000000000200000003"));
}

TEST(Representation, InternalReadsBackWhatItWrote) {
  EXPECT_NE(represent<double>("internal", MPI_DOUBLE, {1.5, -2e300}), "");
  EXPECT_NE(represent<int>("internal", MPI_INT, {1, -2}), "");
}

}  // namespace
}  // namespace pmembb::test
