// Datatypes in views and in memory, and data representations. MPI_Pack and MPI_Unpack say what a type means.
#include <absl/cleanup/cleanup.h>
#include <absl/strings/escaping.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <complex>
#include <vector>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

using Ints = std::vector<int>;
using Addresses = std::vector<MPI_Aint>;
using Types = std::vector<MPI_Datatype>;

Type Indexed(const Ints& lengths, const Ints& places, MPI_Datatype element = MPI_INT) {
  return Type(MPI_Type_indexed, lengths.size(), lengths.data(), places.data(), element);
}

Type Struct(const Ints& lengths, const Addresses& places, const Types& types) {
  return Type(MPI_Type_create_struct, lengths.size(), lengths.data(), places.data(), types.data());
}

Type Subarray(const Ints& sizes, const Ints& part, const Ints& start, int order, MPI_Datatype element = MPI_INT) {
  return Type(MPI_Type_create_subarray, sizes.size(), sizes.data(), part.data(), start.data(), order, element);
}

// What one process of a grid of 2 x 3 has.
Type Darray(int process, const Ints& sizes, const Ints& distributions, const Ints& blocks, int order) {
  return Type(MPI_Type_create_darray, 6, process, 2, sizes.data(), distributions.data(), blocks.data(),
              Ints{2, 3}.data(), order, MPI_INT);
}

Type Vector(int count, int length, int stride, MPI_Datatype element = MPI_INT) {
  return Type(MPI_Type_vector, count, length, stride, element);
}

Type Resized(MPI_Datatype type, MPI_Aint lower_bound, MPI_Aint extent) {
  return Type(MPI_Type_create_resized, type, lower_bound, extent);
}

struct Shape {
  const char* name;
  Type (*make)();
};

void PrintTo(const Shape& shape, std::ostream* out) { *out << shape.name; }

constexpr int kBlock = MPI_DISTRIBUTE_BLOCK;
constexpr int kCyclic = MPI_DISTRIBUTE_CYCLIC;
constexpr int kDefault = MPI_DISTRIBUTE_DFLT_DARG;

const Shape kFiletypes[] = {
    {"Dup", [] { return Type(MPI_Type_dup, Vector(3, 1, 2)); }},
    {"Contiguous", [] { return Type(MPI_Type_contiguous, 7, MPI_INT); }},
    {"Vector", [] { return Vector(5, 3, 7); }},
    {"Hvector", [] { return Type(MPI_Type_create_hvector, 4, 2, 20, MPI_INT); }},
    {"IndexedWithEmptyBlocks", [] { return Indexed({0, 2, 1, 0, 3}, {0, 1, 3, 5, 9}); }},
    {"Hindexed", [] { return Type(MPI_Type_create_hindexed, 2, Ints{3, 1}.data(), Addresses{8, 40}.data(), MPI_INT); }},
    {"IndexedBlock", [] { return Type(MPI_Type_create_indexed_block, 3, 2, Ints{1, 4, 11}.data(), MPI_INT); }},
    {"HindexedBlock", [] { return Type(MPI_Type_create_hindexed_block, 2, 3, Addresses{0, 36}.data(), MPI_INT); }},
    {"Struct", [] { return Struct({3, 1, 2}, {0, 8, 24}, {MPI_CHAR, MPI_DOUBLE, Vector(2, 1, 3, MPI_SHORT)}); }},
    {"StructWithEmptyMember", [] { return Struct({1, 4, 2}, {0, 8, 12}, {MPI_INT, Vector(0, 1, 2), MPI_INT}); }},
    {"PairWithAHole", [] { return Type(MPI_Type_contiguous, 3, MPI_SHORT_INT); }},
    {"PairWithPadding", [] { return Type(MPI_Type_dup, MPI_DOUBLE_INT); }},
    {"SubarrayC", [] { return Subarray({4, 5, 6}, {2, 3, 4}, {1, 2, 1}, MPI_ORDER_C); }},
    {"SubarrayFortran", [] { return Subarray({4, 5, 6}, {4, 2, 3}, {0, 1, 3}, MPI_ORDER_FORTRAN); }},
    {"DarrayBlock", [] { return Darray(5, {7, 11}, {kBlock, kBlock}, {kDefault, kDefault}, MPI_ORDER_C); }},
    {"DarrayCyclic", [] { return Darray(4, {9, 17}, {kCyclic, kCyclic}, {kDefault, 4}, MPI_ORDER_C); }},
    {"DarrayFortran", [] { return Darray(1, {9, 10}, {kCyclic, kBlock}, {2, 4}, MPI_ORDER_FORTRAN); }},
    {"ResizedLonger", [] { return Resized(Vector(2, 1, 2), 0, 100); }},
    {"ResizedWithLowerBound", [] { return Resized(Indexed({2}, {5}), 8, 40); }},
    {"Nested", [] { return Vector(3, 2, 3, Subarray({3, 3}, {2, 1}, {1, 1}, MPI_ORDER_C, Indexed({1, 2}, {0, 2}))); }},
    {"FortranReal",
     [] {
       MPI_Datatype real = MPI_DATATYPE_NULL;
       MPI_Type_create_f90_real(10, MPI_UNDEFINED, &real);
       return Vector(3, 1, 2, real);
     }},
};

const Shape kMemoryOnlyTypes[] = {
    {"Backwards", [] { return Vector(5, 2, -3); }},
    {"Shuffled", [] { return Indexed({1, 3, 2}, {9, -4, 2}); }},
    {"Transposing", [] { return Resized(Vector(4, 1, 8), 0, sizeof(int)); }},
    {"NegativeExtent", [] { return Resized(Vector(2, 1, 2), 0, -16); }},
};

constexpr int kTiles = 5;

int SizeOf(MPI_Datatype type) {
  int size = 0;
  MPI_Type_size(type, &size);
  return size;
}

void Unpack(const Bytes& stream, char* origin, MPI_Datatype type) {
  int position = 0;
  MPI_Unpack(stream.data(), stream.size(), &position, origin, kTiles, type, MPI_COMM_SELF);
}

constexpr int kRoom = 8192;  // for kTiles of any shape

class InView : public testing::TestWithParam<Shape> {};
class InMemory : public testing::TestWithParam<Shape> {};

TEST_P(InView, SelectsExactlyItsBytes) {
  const Type type = GetParam().make();
  const int size = kTiles * SizeOf(type);
  Bytes expected = Pattern(99, Ranks() * kRoom);
  File file(Path());
  OnRank(0, [&] { file.Write(0, expected); });
  for (int rank = 0; rank < Ranks(); ++rank) Unpack(Pattern(rank, size), &expected[rank * kRoom + 3], type);

  // Parts start and end in the middle of tiles and of blocks.
  const Bytes stream = Pattern(Rank(), size);
  const int cut = size / 3 + 1;
  file.SetView(Rank() * kRoom + 3, MPI_BYTE, type);
  file.Write(cut, stream.substr(cut));
  file.WriteAll(0, stream.substr(0, cut));
  Barrier();
  file.SetView(NextRank() * kRoom + 3, MPI_BYTE, type);
  EXPECT_TRUE(Same(file.Read(0, cut + 2) + file.ReadAll(cut + 2, size - cut - 2), Pattern(NextRank(), size)));
  file.Close();
  ExpectContent(Path(), expected);
}

TEST_P(InMemory, GathersAndScattersExactlyItsBytes) {
  const Type type = GetParam().make();
  const int size = kTiles * SizeOf(type);
  const Bytes content = Pattern(1, Ranks() * size);
  const auto memory_with = [&](const Bytes& stream) {
    Bytes memory = Pattern(99, 2 * kRoom);
    Unpack(stream, &memory[kRoom], type);
    return memory;
  };
  File file(Path());
  file.Interleave(1);
  MPI_Status status{};
  Ok(MPI_File_write_all(file, &memory_with(Share(content, 1))[kRoom], kTiles, type, &status));
  EXPECT_EQ(Count(status, type), kTiles);
  Barrier();

  file.SetView(0, MPI_BYTE, MPI_BYTE);
  Bytes memory = memory_with(Zeros(size));
  Ok(MPI_File_read_at(file, NextRank() * size, &memory[kRoom], kTiles, type, &status));
  EXPECT_EQ(Count(status, type), kTiles);
  EXPECT_TRUE(Same(memory, memory_with(content.substr(NextRank() * size, size))));
  file.Close();
  ExpectContent(Path(), content);
}

INSTANTIATE_TEST_SUITE_P(, InView, testing::ValuesIn(kFiletypes), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Ascending, InMemory, testing::ValuesIn(kFiletypes), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Unordered, InMemory, testing::ValuesIn(kMemoryOnlyTypes), testing::PrintToStringParamName());

TEST(Memory, MayBeAddressedFromBottom) {
  Bytes first = Pattern(Rank(), 40);
  Bytes second = Pattern(Rank(), 60, 40);
  Addresses places(2);
  MPI_Get_address(first.data(), &places[0]);
  MPI_Get_address(second.data(), &places[1]);
  const Type both = Struct({40, 60}, places, {MPI_BYTE, MPI_BYTE});
  File file(Path());
  Ok(MPI_File_write_at_all(file, Rank() * 100, MPI_BOTTOM, 1, both, MPI_STATUS_IGNORE));
  Barrier();
  Ok(MPI_File_read_at(file, NextRank() * 100, MPI_BOTTOM, 1, both, MPI_STATUS_IGNORE));
  EXPECT_TRUE(Same(first + second, Pattern(NextRank(), 100)));
}

TEST(Memory, AShortReadCountsElementsOfAPartialItem) {
  CreateFile(Path(), Pattern(1, 5 * sizeof(int)));
  const File file(Path(), MPI_MODE_RDONLY);
  const Type triple = Vector(3, 1, 2);
  std::array<int, 10> memory{};
  MPI_Status status{};
  Ok(MPI_File_read(file, memory.data(), 2, triple, &status));
  EXPECT_EQ(Count(status, triple), MPI_UNDEFINED);
  int elements = 0;
  MPI_Get_elements(&status, triple, &elements);
  EXPECT_EQ(elements, 5);
  EXPECT_NE(memory[7], 0);
  EXPECT_EQ(memory[9], 0);
}

TEST(View, MayBeEmptyOnSomeRanks) {
  const Type empty(MPI_Type_contiguous, 0, MPI_INT);
  File file(Path());
  file.SetView(0, MPI_INT, Rank() == 0 ? MPI_Datatype{empty} : MPI_INT);
  MPI_Offset byte = 0;
  MPI_File_get_byte_offset(file, 0, &byte);  // any answer will do
  const Bytes mine = Rank() == 0 ? "" : Pattern(1, 8, (Rank() - 1) * 8);
  file.WriteAll(Rank() == 0 ? 0 : (Rank() - 1) * 2, mine);
  Ok(MPI_File_seek(file, 0, MPI_SEEK_END));
  MPI_Status status{};
  Ok(MPI_File_write_all(file, nullptr, 5, empty, &status));
  EXPECT_EQ(Count(status, MPI_BYTE), 0);
  file.Close();
  ExpectContent(Path(), Pattern(1, LastRank() * 8));
}

TEST(View, IsReturnedAfterItsTypesWereFreed) {
  File file(Path());
  file.SetView(24, Type(MPI_Type_contiguous, 2, MPI_INT), Comb(4, 10, MPI_INT), "internal");
  for (int time = 0; time < 2; ++time) {
    MPI_Offset displacement = 0;
    MPI_Datatype etype = MPI_DATATYPE_NULL;
    MPI_Datatype filetype = MPI_DATATYPE_NULL;
    char datarep[MPI_MAX_DATAREP_STRING] = {};
    ASSERT_EQ(MPI_File_get_view(file, &displacement, &etype, &filetype, datarep), MPI_SUCCESS);
    EXPECT_EQ(displacement, 24);
    EXPECT_EQ(SizeOf(etype), 8);
    EXPECT_EQ(SizeOf(filetype), 16);
    EXPECT_STREQ(datarep, "internal");
    MPI_Type_free(&etype);
    MPI_Type_free(&filetype);
  }
}

TEST(View, ThatIsIllegalIsRefusedAndTheOldOneStays) {
  File file(Path());
  file.SetView(3, MPI_BYTE, MPI_BYTE);
  const auto attempt = [&](MPI_Offset displacement, MPI_Datatype filetype, const char* datarep = "native") {
    return ErrorClass(MPI_File_set_view(file, displacement, MPI_INT, filetype, datarep, MPI_INFO_NULL));
  };
  EXPECT_EQ(attempt(-8, MPI_INT), MPI_ERR_ARG);
  EXPECT_EQ(attempt(0, MPI_INT, "ebcdic"), MPI_ERR_UNSUPPORTED_DATAREP);
  EXPECT_NE(attempt(MPI_DISPLACEMENT_CURRENT, MPI_INT), MPI_SUCCESS) << "not in sequential mode";
  EXPECT_NE(attempt(0, Indexed({1, 1}, {4, 2})), MPI_SUCCESS) << "decreasing";
  EXPECT_NE(attempt(64, Indexed({1, 1}, {-1, 2})), MPI_SUCCESS) << "negative";
  EXPECT_NE(attempt(0, Indexed({1, 1, 1}, {0, 0, 1})), MPI_SUCCESS) << "overlapping, in a file open for writing";
  EXPECT_NE(attempt(0, Vector(3, 1, 2, MPI_SHORT)), MPI_SUCCESS) << "not made of etypes";
  OnRank(0, [&] { file.Write(0, "old view"); });
  file.Close();
  ExpectContent(Path(), Zeros(3) + "old view");
}

TEST(View, ThatIsIllegalOnOneRankHangsNobody) {
  const File file(Path());
  const int code = MPI_File_set_view(file, Rank() == LastRank() ? -8 : 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
  EXPECT_TRUE(Rank() != LastRank() || ErrorClass(code) == MPI_ERR_ARG);
}

TEST(View, MayOverlapItselfForReading) {
  CreateFile(Path(), "abcdef");
  File file(Path(), MPI_MODE_RDONLY);
  file.SetView(0, MPI_BYTE, Indexed({1, 1, 1}, {0, 0, 2}, MPI_BYTE));
  EXPECT_EQ(file.Read(0, 9), "aacddf");
}

constexpr int kBillion = 1'000'000'000;

// While the result lives, the process can allocate only a small part of what a list of a billion blocks takes.
auto LimitMemory() {
  rlimit old{};
  getrlimit(RLIMIT_DATA, &old);
  const Bytes status = ReadRealFile("/proc/self/status");
  const rlim_t used = std::stoull(status.substr(status.find("VmData:") + 7)) * 1024;
  const rlimit tight{.rlim_cur = used + (256 << 20), .rlim_max = old.rlim_max};
  EXPECT_EQ(setrlimit(RLIMIT_DATA, &tight), 0);
  return absl::Cleanup([old] { setrlimit(RLIMIT_DATA, &old); });
}

TEST(BillionBlocks, InAViewTakeLittleMemory) {
  const auto limit = LimitMemory();
  const auto write_near_the_end = [](const Type& type, MPI_Offset last_byte) {
    File file(Path(), kCreate | MPI_MODE_DELETE_ON_CLOSE);
    file.SetView(0, MPI_BYTE, type);
    file.WriteAll(kBillion - (Rank() + 1) * 100, Pattern(Rank(), 100));
    Barrier();
    EXPECT_TRUE(Same(file.Read(kBillion - (NextRank() + 1) * 100, 100), Pattern(NextRank(), 100)));
    EXPECT_EQ(file.Size(), last_byte + 1);
  };
  write_near_the_end(Vector(kBillion, 1, 3, MPI_BYTE), 3LL * (kBillion - 1));
  Barrier();
  write_near_the_end(Subarray({100'000, 10'001, 2}, {100'000, 10'000, 1}, {0, 1, 1}, MPI_ORDER_C, MPI_BYTE),
                     100'000LL * 10'001 * 2 - 1);
}

TEST(BillionBlocks, InMemoryTakeLittleMore) {
  CreateFile(Path(), "abc");
  const File file(Path(), MPI_MODE_RDONLY);
  const std::size_t span = 2UL * kBillion;
  void* memory = mmap(nullptr, span, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const auto limit = LimitMemory();
  Ok(MPI_File_read(file, memory, 1, Vector(kBillion, 1, 2, MPI_BYTE), MPI_STATUS_IGNORE));
  EXPECT_EQ(Bytes(static_cast<char*>(memory), 6), Bytes("a\0b\0c\0", 6));
  munmap(memory, span);
}

// Writes values through a view of their own type, checks that they come back, and returns the bytes of the file.
template <typename Value>
Bytes Represent(const char* datarep, MPI_Datatype type, const std::vector<Value>& values) {
  File file(Path(), kCreate | MPI_MODE_DELETE_ON_CLOSE);
  file.SetView(0, type, type, datarep);
  MPI_Status status{};
  OnRank(LastRank(), [&] {
    Ok(MPI_File_write(file, values.data(), values.size(), type, &status));
    EXPECT_EQ(Count(status, type), std::ssize(values));
    EXPECT_EQ(file.Position(), std::ssize(values));
  });
  std::vector<Value> read(values.size() + 1);
  Ok(MPI_File_read_at_all(file, 0, read.data(), read.size(), type, &status));
  EXPECT_EQ(Count(status, type), std::ssize(values));
  read.pop_back();
  EXPECT_TRUE(read == values);
  file.SetView(0, MPI_BYTE, MPI_BYTE);
  const Bytes stored = file.Read(0, 1000);
  file.Close();
  Barrier();
  return absl::BytesToHexString(stored);
}

struct Particle {
  short kind;
  double mass;
  bool operator==(const Particle&) const = default;
};

TEST(Representation, External32IsBigEndianWithTheStandardsSizes) {
  const char* const rep = "external32";
  EXPECT_EQ(Represent<char>(rep, MPI_CHAR, {'a', 'b'}), "6162");
  EXPECT_EQ(Represent<short>(rep, MPI_SHORT, {0x102, -2}), "0102fffe");
  EXPECT_EQ(Represent<int>(rep, MPI_INT, {0x1020304, -2}), "01020304fffffffe");
  EXPECT_EQ(Represent<long>(rep, MPI_LONG, {0x1020304, -2}), "01020304fffffffe");
  EXPECT_EQ(Represent<unsigned long>(rep, MPI_UNSIGNED_LONG, {0xfffffffe}), "fffffffe");
  EXPECT_EQ(Represent<long long>(rep, MPI_LONG_LONG, {0x102030405060708}), "0102030405060708");
  EXPECT_EQ(Represent<float>(rep, MPI_FLOAT, {1.5}), "3fc00000");
  EXPECT_EQ(Represent<double>(rep, MPI_DOUBLE, {-1.5}), "bff8000000000000");
  EXPECT_EQ(Represent<long double>(rep, MPI_LONG_DOUBLE, {1.5}), "3fff8000000000000000000000000000");
  EXPECT_EQ(Represent<std::complex<float>>(rep, MPI_C_FLOAT_COMPLEX, {{1.5, -2}}), "3fc00000c0000000");
}

TEST(Representation, External32ConvertsEachMemberOfAStruct) {
  const Types members = {MPI_SHORT, MPI_DOUBLE};
  const Type stored = Resized(Struct({1, 1}, {0, 2}, members), 0, 10);
  const Type in_memory = Struct({1, 1}, {offsetof(Particle, kind), offsetof(Particle, mass)}, members);
  const std::array<Particle, 2> particles = {{{1, 1.5}, {2, -2}}};
  File file(Path());
  file.SetView(0, stored, stored, "external32");
  OnRank(0, [&] { Ok(MPI_File_write(file, particles.data(), 2, in_memory, MPI_STATUS_IGNORE)); });
  std::array<Particle, 2> read{};
  Ok(MPI_File_read_at(file, 0, read.data(), 2, in_memory, MPI_STATUS_IGNORE));
  EXPECT_TRUE(read == particles);
  file.Close();
  ExpectContent(Path(), absl::HexStringToBytes("00013ff80000000000000002c000000000000000"));
}

TEST(Representation, External32ScalesAPortableFiletype) {
  const Type filetype = Vector(2, 1, 2, MPI_LONG);
  File file(Path());
  const auto extent_in_file = [&](MPI_Datatype type) {
    MPI_Aint extent = 0;
    Ok(MPI_File_get_type_extent(file, type, &extent));
    return extent;
  };
  EXPECT_EQ(extent_in_file(filetype), 3 * MPI_Aint{sizeof(long)});
  file.SetView(0, MPI_LONG, filetype, "external32");
  EXPECT_EQ(extent_in_file(MPI_LONG), 4);
  EXPECT_EQ(extent_in_file(filetype), 12);
  const std::array<long, 3> values = {1, 2, 3};
  OnRank(0, [&] { Ok(MPI_File_write(file, values.data(), 3, MPI_LONG, MPI_STATUS_IGNORE)); });
  file.Close();
  ExpectContent(Path(), absl::HexStringToBytes("00000001000000000000000200000003"));
}

TEST(Representation, InternalReadsBackWhatItWrote) {
  EXPECT_NE(Represent<double>("internal", MPI_DOUBLE, {1.5, -2e300}), "");
  EXPECT_NE(Represent<int>("internal", MPI_INT, {1, -2}), "");
}

}  // namespace
}  // namespace pmembb::test
