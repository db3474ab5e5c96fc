// Datatypes in views and in memory. MPI_Pack and MPI_Unpack say what a type means.
#include <array>

#include "tests/mpiio/constructors.hpp"

namespace pmembb::test {
namespace {

struct Shape {
  const char* name;
  Type (*make)();
};

void PrintTo(const Shape& shape, std::ostream* out) { *out << shape.name; }

constexpr int kBlock = MPI_DISTRIBUTE_BLOCK;
constexpr int kCyclic = MPI_DISTRIBUTE_CYCLIC;
constexpr int kDefault = MPI_DISTRIBUTE_DFLT_DARG;

const Shape kFiletypes[] = {
    {"Dup", [] { return Type(MPI_Type_dup, vector_of(3, 1, 2)); }},
    {"Contiguous", [] { return Type(MPI_Type_contiguous, 7, MPI_INT); }},
    {"Vector", [] { return vector_of(5, 3, 7); }},
    {"Hvector", [] { return Type(MPI_Type_create_hvector, 4, 2, 20, MPI_INT); }},
    {"IndexedWithEmptyBlocks", [] { return indexed({0, 2, 1, 0, 3}, {0, 1, 3, 5, 9}); }},
    {"Hindexed", [] { return Type(MPI_Type_create_hindexed, 2, Ints{3, 1}.data(), Addresses{8, 40}.data(), MPI_INT); }},
    {"IndexedBlock", [] { return Type(MPI_Type_create_indexed_block, 3, 2, Ints{1, 4, 11}.data(), MPI_INT); }},
    {"HindexedBlock", [] { return Type(MPI_Type_create_hindexed_block, 2, 3, Addresses{0, 36}.data(), MPI_INT); }},
    {"Struct", [] { return struct_of({3, 1, 2}, {0, 8, 24}, {MPI_CHAR, MPI_DOUBLE, vector_of(2, 1, 3, MPI_SHORT)}); }},
    {"StructWithEmptyMember", [] { return struct_of({1, 4, 2}, {0, 8, 12}, {MPI_INT, vector_of(0, 1, 2), MPI_INT}); }},
    {"PairWithAHole", [] { return Type(MPI_Type_contiguous, 3, MPI_SHORT_INT); }},
    {"PairWithPadding", [] { return Type(MPI_Type_dup, MPI_DOUBLE_INT); }},
    {"SubarrayC", [] { return subarray_of({4, 5, 6}, {2, 3, 4}, {1, 2, 1}, MPI_ORDER_C); }},
    {"SubarrayFortran", [] { return subarray_of({4, 5, 6}, {4, 2, 3}, {0, 1, 3}, MPI_ORDER_FORTRAN); }},
    {"DarrayBlock", [] { return darray(5, {7, 11}, {kBlock, kBlock}, {kDefault, kDefault}, MPI_ORDER_C); }},
    {"DarrayCyclic", [] { return darray(4, {9, 17}, {kCyclic, kCyclic}, {kDefault, 4}, MPI_ORDER_C); }},
    {"DarrayFortran", [] { return darray(1, {9, 10}, {kCyclic, kBlock}, {2, 4}, MPI_ORDER_FORTRAN); }},
    {"ResizedLonger", [] { return resized(vector_of(2, 1, 2), 0, 100); }},
    {"ResizedWithLowerBound", [] { return resized(indexed({2}, {5}), 8, 40); }},
    {"Nested",
     [] { return vector_of(3, 2, 3, subarray_of({3, 3}, {2, 1}, {1, 1}, MPI_ORDER_C, indexed({1, 2}, {0, 2}))); }},
    {"FortranReal",
     [] {
       MPI_Datatype real = MPI_DATATYPE_NULL;
       MPI_Type_create_f90_real(10, MPI_UNDEFINED, &real);
       return vector_of(3, 1, 2, real);
     }},
};

const Shape kMemoryOnlyTypes[] = {
    {"Backwards", [] { return vector_of(5, 2, -3); }},
    {"Shuffled", [] { return indexed({1, 3, 2}, {9, -4, 2}); }},
    {"Transposing", [] { return resized(vector_of(4, 1, 8), 0, sizeof(int)); }},
    {"NegativeExtent", [] { return resized(vector_of(2, 1, 2), 0, -16); }},
};

constexpr int kTiles = 5;

void unpack(const Bytes& stream, char* origin, MPI_Datatype type) {
  int position = 0;
  MPI_Unpack(stream.data(), stream.size(), &position, origin, kTiles, type, MPI_COMM_SELF);
}

constexpr int kRoom = 8192;  // for kTiles of any shape

class InView : public testing::TestWithParam<Shape> {};
class InMemory : public testing::TestWithParam<Shape> {};

TEST_P(InView, SelectsExactlyItsBytes) {
  const Type type = GetParam().make();
  const int size = kTiles * size_of(type);
  Bytes expected = noise(99, rank_count() * kRoom);
  File file(test_path());
  on_rank(0, [&] { file.write(0, expected); });
  for (int rank = 0; rank < rank_count(); ++rank) unpack(noise(rank, size), &expected[rank * kRoom + 3], type);

  // Parts start and end in the middle of tiles and of blocks.
  const Bytes stream = noise(my_rank(), size);
  const int cut = size / 3 + 1;
  file.set_view(my_rank() * kRoom + 3, MPI_BYTE, type);
  file.write(cut, stream.substr(cut));
  file.write_all(0, stream.substr(0, cut));
  barrier();
  file.set_view(next_rank() * kRoom + 3, MPI_BYTE, type);
  EXPECT_TRUE(same(file.read(0, cut + 2) + file.read_all(cut + 2, size - cut - 2), noise(next_rank(), size)));
  file.close();
  expect_content(test_path(), expected);
}

TEST_P(InMemory, GathersAndScattersExactlyItsBytes) {
  const Type type = GetParam().make();
  const int size = kTiles * size_of(type);
  const Bytes content = noise(1, rank_count() * size);
  const auto memory_with = [&](const Bytes& stream) {
    Bytes memory = noise(99, 2 * kRoom);
    unpack(stream, &memory[kRoom], type);
    return memory;
  };
  File file(test_path());
  file.interleave(1);
  MPI_Status status{};
  ok(MPI_File_write_all(file, &memory_with(share_of(content, 1))[kRoom], kTiles, type, &status));
  EXPECT_EQ(count_in(status, type), kTiles);
  barrier();

  file.set_view(0, MPI_BYTE, MPI_BYTE);
  Bytes memory = memory_with(zeros(size));
  ok(MPI_File_read_at(file, next_rank() * size, &memory[kRoom], kTiles, type, &status));
  EXPECT_EQ(count_in(status, type), kTiles);
  EXPECT_TRUE(same(memory, memory_with(content.substr(next_rank() * size, size))));
  file.close();
  expect_content(test_path(), content);
}

INSTANTIATE_TEST_SUITE_P(, InView, testing::ValuesIn(kFiletypes), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Ascending, InMemory, testing::ValuesIn(kFiletypes), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Unordered, InMemory, testing::ValuesIn(kMemoryOnlyTypes), testing::PrintToStringParamName());

TEST(Memory, MayBeAddressedFromBottom) {
  Bytes first = noise(my_rank(), 40);
  Bytes second = noise(my_rank(), 60, 40);
  Addresses places(2);
  MPI_Get_address(first.data(), &places[0]);
  MPI_Get_address(second.data(), &places[1]);
  const Type both = struct_of({40, 60}, places, {MPI_BYTE, MPI_BYTE});
  File file(test_path());
  ok(MPI_File_write_at_all(file, my_rank() * 100, MPI_BOTTOM, 1, both, MPI_STATUS_IGNORE));
  barrier();
  ok(MPI_File_read_at(file, next_rank() * 100, MPI_BOTTOM, 1, both, MPI_STATUS_IGNORE));
  EXPECT_TRUE(same(first + second, noise(next_rank(), 100)));
}

TEST(Memory, AShortReadCountsElementsOfAPartialItem) {
  create_file(test_path(), noise(1, 5 * sizeof(int)));
  const File file(test_path(), MPI_MODE_RDONLY);
  const Type triple = vector_of(3, 1, 2);
  std::array<int, 10> memory{};
  MPI_Status status{};
  ok(MPI_File_read(file, memory.data(), 2, triple, &status));
  EXPECT_EQ(count_in(status, triple), MPI_UNDEFINED);
  int elements = 0;
  MPI_Get_elements(&status, triple, &elements);
  EXPECT_EQ(elements, 5);
  EXPECT_NE(memory[7], 0);
  EXPECT_EQ(memory[9], 0);
}

}  // namespace
}  // namespace pmembb::test
