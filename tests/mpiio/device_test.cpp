// Buffers in a device's memory. The device is the faulting one, or with --cuda=true a real GPU.
#include <absl/flags/flag.h>
#include <dlfcn.h>

#include <thread>

#include "bench/cuda.hpp"
#include "tests/mpiio/constructors.hpp"
#include "tests/mpiio/faulting_device.hpp"
#include "tests/mpiio/ways.hpp"

ABSL_FLAG(bool, cuda, false, "Use the first GPU");
ABSL_FLAG(std::string, faulting_device, "", "The library of the faulting device");

namespace pmembb::test {
namespace {

constexpr int kKiB = 1024;
constexpr int kMiB = 1024 * kKiB;
constexpr int kLong = 5 * kMiB + 12;  // More than the stage holds.

// One of them is the device.
const bench::Cuda* cuda = nullptr;
FaultingDevice* faulting = nullptr;

class Attachment : public testing::Environment {
  void SetUp() override {
    if (absl::GetFlag(FLAGS_cuda)) {
      cuda = new bench::Cuda;
      return;
    }
    void* library = dlopen(absl::GetFlag(FLAGS_faulting_device).c_str(), RTLD_NOW | RTLD_GLOBAL);
    ASSERT_NE(library, nullptr) << dlerror();
    faulting = reinterpret_cast<decltype(&attach_faulting_device)>(dlsym(library, "attach_faulting_device"))();
    if (faulting != nullptr) return;
    MPI_Finalize();
    std::exit(77);
  }
};
[[maybe_unused]] const auto* const kAttachment = testing::AddGlobalTestEnvironment(new Attachment);

class DeviceBytes {
 public:
  explicit DeviceBytes(const Bytes& content, bool managed = false)
      : size_(content.size()),
        data_(cuda == nullptr ? faulting->allocate(size_, managed)
              : managed       ? cuda->allocate_managed(size_)
                              : cuda->allocate(size_)) {
    copy(data_, content.data());
  }
  DeviceBytes(const DeviceBytes&) = delete;
  ~DeviceBytes() { cuda != nullptr ? cuda->release(data_) : faulting->release(data_); }

  char* data() const { return data_; }
  Bytes get() const {
    Bytes content = zeros(size_);
    copy(content.data(), data_);
    return content;
  }

 private:
  void copy(char* target, const char* source) const {
    cuda != nullptr ? cuda->copy(target, source, size_) : faulting->copy(target, source, size_);
  }

  const size_t size_;
  char* const data_;
};

MPI_Aint address_of(const char* memory) { return reinterpret_cast<MPI_Aint>(memory); }

std::string own_path() { return test_path(std::to_string(my_rank())); }

// Returns the bytes that the status counts.
template <typename Entry>
int counted(Entry entry, File& file, char* memory, int count, MPI_Datatype type) {
  MPI_Status status;
  ok(entry(file, 0, memory, count, type, &status));
  return count_in(status, MPI_BYTE);
}

// What MPI's own packing makes of a host buffer is the oracle.
Bytes packed(const char* memory, int count, MPI_Datatype type, bool external) {
  Bytes stream = zeros(count * size_of(type));
  MPI_Aint long_end = 0;
  int end = 0;
  ok(external ? MPI_Pack_external("external32", memory, count, type, stream.data(), stream.size(), &long_end)
              : MPI_Pack(memory, count, type, stream.data(), stream.size(), &end, MPI_COMM_SELF));
  return stream;
}

// Writes a datatype that reaches over `size` bytes, from `origin` on, and reads it into another buffer.
void expect_round_trip(int count, MPI_Datatype type, int size, int origin = 0) {
  const Bytes source = noise(my_rank(), size);
  const Bytes native = packed(&source[origin], count, type, false);
  const Bytes blank(size, '?');
  Bytes filled = blank;
  int end = 0;
  ok(MPI_Unpack(native.data(), native.size(), &end, &filled[origin], count, type, MPI_COMM_SELF));
  for (const auto& [managed, external] : {std::pair{false, false}, {false, true}, {true, false}}) {
    SCOPED_TRACE(fmt::format("managed {}, external32 {}", managed, external));
    File file(own_path(), kCreate | MPI_MODE_DELETE_ON_CLOSE, MPI_COMM_SELF);
    file.set_view(0, MPI_BYTE, MPI_BYTE, external ? "external32" : "native");
    const DeviceBytes written(source, managed);
    const DeviceBytes read(blank, managed);
    EXPECT_EQ(counted(MPI_File_write_at, file, written.data() + origin, count, type), std::ssize(native));
    EXPECT_TRUE(same(file.read(0, native.size() + 1), external ? packed(&source[origin], count, type, true) : native));
    EXPECT_EQ(counted(MPI_File_read_at, file, read.data() + origin, count, type), std::ssize(native));
    EXPECT_TRUE(same(read.get(), filled));
  }
}

using DeviceAccess = WayTest;

TEST_P(DeviceAccess, WritesAndReadsThroughAView) {
  constexpr int kPiece = 3 * 1000 * kInt;
  const Bytes stream = noise(1, rank_count() * kPiece);
  const Bytes own = stream.substr(my_rank() * kPiece, kPiece);
  File file(test_path());
  file.set_view(0, MPI_INT, comb(1000, 1500, MPI_INT));
  const DeviceBytes written(own);
  const DeviceBytes read(zeros(kPiece));
  ok(transfer_with(GetParam().write, file, 0, {written.data(), kPiece}, MPI_STATUS_IGNORE));
  ok(transfer_with(GetParam().read, file, 0, {read.data(), kPiece}, MPI_STATUS_IGNORE));
  EXPECT_TRUE(same(read.get(), own));
  file.close();

  Bytes expected;
  for (int block = 0; block < 3 * rank_count(); ++block)
    overwrite(expected, block * 1500 * kInt, stream.substr(block * 1000 * kInt, 1000 * kInt));
  expect_content(test_path(), expected);
}

INSTANTIATE_TEST_SUITE_P(, DeviceAccess, testing::ValuesIn(kWays), testing::PrintToStringParamName());

TEST(Device, LongBuffersInterleaveInTheFile) {
  constexpr int kRow = 47'008;
  const Bytes content = noise(1, rank_count() * 112 * kRow);
  const Bytes own = share_of(content, kRow);
  File file(test_path());
  file.interleave(kRow);
  const DeviceBytes written(own);
  const DeviceBytes read(zeros(own.size()));
  EXPECT_EQ(counted(MPI_File_write_at_all, file, written.data(), own.size(), MPI_BYTE), std::ssize(own));
  EXPECT_EQ(counted(MPI_File_read_at_all, file, read.data(), own.size(), MPI_BYTE), std::ssize(own));
  EXPECT_TRUE(same(read.get(), own));
  file.close();
  expect_content(test_path(), content);
}

TEST(DeviceTypes, LongAndContiguous) { expect_round_trip(kLong / kInt, MPI_INT, kLong + 3, 3); }

TEST(DeviceTypes, MorePiecesThanAllSlotsList) { expect_round_trip(1, vector_of(70'000, 1, 2), 70'000 * 2 * kInt); }

TEST(DeviceTypes, RowsNearAndFarApart) {
  expect_round_trip(1, vector_of(250, 5000, 5100), 250 * 5100 * kInt);
  expect_round_trip(1, vector_of(20, 3, 10'000), 20 * 10'000 * kInt);
}

TEST(DeviceTypes, GoingBackwards) {
  expect_round_trip(1, vector_of(100, 2, -3), 300 * kInt, 297 * kInt);
  expect_round_trip(50, resized(MPI_INT, 0, -8), 400, 392);
  expect_round_trip(30, indexed({2, 1, 3}, {5, 9, 0}), 30 * 10 * kInt);
}

TEST(DeviceTypes, StructsOfSeveralElements) {
  const Type record = struct_of({1, 3, 1}, {0, 8, 14}, {MPI_DOUBLE, MPI_SHORT, MPI_CHAR});
  expect_round_trip(1000, resized(record, 0, 24), 1000 * 24);
}

TEST(DeviceTypes, PiecesInSeveralAllocationsAndOnTheHost) {
  constexpr int kPart = 64 * kKiB;  // Devices place such allocations side by side.
  const Bytes content = noise(my_rank(), 5 * kPart);
  File file(own_path(), kCreate, MPI_COMM_SELF);
  const auto transfer = [&](auto entry, const Bytes& before, bool from_bottom) {
    const DeviceBytes first(before.substr(0, kPart));
    const DeviceBytes second(before.substr(kPart, kPart));
    Bytes host = before.substr(2 * kPart, kPart);
    const DeviceBytes managed(before.substr(3 * kPart, kPart), true);
    const DeviceBytes last(before.substr(4 * kPart));
    char* origin = from_bottom ? static_cast<char*>(MPI_BOTTOM) : second.data();
    Addresses places;
    for (const char* part : {first.data(), second.data(), host.data(), managed.data(), last.data()})
      places.push_back(address_of(part) - address_of(origin));
    const Type type = struct_of(Ints(5, kPart), places, Types(5, MPI_BYTE));
    EXPECT_EQ(counted(entry, file, origin, 1, type), 5 * kPart);
    return first.get() + second.get() + host + managed.get() + last.get();
  };
  for (const bool from_bottom : {true, false}) {
    ok(MPI_File_set_size(file, 0));
    transfer(MPI_File_write_at, content, from_bottom);
    EXPECT_TRUE(same(file.read(0, content.size()), content));
    EXPECT_TRUE(same(transfer(MPI_File_read_at, zeros(content.size()), from_bottom), content));
  }
}

TEST(Device, AReadPastTheEndLeavesTheRestOfTheBuffer) {
  const Bytes content = noise(1, kMiB + 1002);
  create_file(test_path(), content);
  File file(test_path(), MPI_MODE_RDONLY);
  const DeviceBytes bytes(Bytes(kLong, '?'));
  EXPECT_EQ(counted(MPI_File_read_at, file, bytes.data(), kLong, MPI_BYTE), std::ssize(content));
  EXPECT_TRUE(same(bytes.get(), content + Bytes(kLong - content.size(), '?')));

  file.set_view(kMiB, MPI_INT, MPI_INT, "external32");
  const DeviceBytes ints(Bytes(2000, '?'));
  EXPECT_EQ(counted(MPI_File_read_at, file, ints.data(), 500, MPI_INT), 1000);
  EXPECT_TRUE(same(packed(ints.get().data(), 500, MPI_INT, true), content.substr(kMiB, 1000) + Bytes(1000, '?')));
}

TEST(Threads, EachHasAStageOfItsOwn) {
  const auto work = [](File& file, const DeviceBytes& written, const DeviceBytes& read) {
    for (int round = 0; round < 3; ++round) {
      EXPECT_EQ(counted(MPI_File_write_at, file, written.data(), kLong, MPI_BYTE), kLong);
      EXPECT_EQ(counted(MPI_File_read_at, file, read.data(), kLong, MPI_BYTE), kLong);
    }
  };
  File one(own_path(), kCreate, MPI_COMM_SELF);
  File other(own_path() + "b", kCreate, MPI_COMM_SELF);
  const DeviceBytes written[] = {DeviceBytes(noise(1, kLong)), DeviceBytes(noise(2, kLong))};
  const DeviceBytes read[] = {DeviceBytes(zeros(kLong)), DeviceBytes(zeros(kLong))};
  std::thread thread([&] { work(other, written[1], read[1]); });
  work(one, written[0], read[0]);
  thread.join();
  for (const int index : {0, 1}) EXPECT_TRUE(same(read[index].get(), noise(index + 1, kLong)));
}

// What only the faulting device can show.
class Counted : public testing::Test {
 protected:
  static constexpr bool kQueuesCopies = OMPI_MAJOR_VERSION >= 5;

  void SetUp() override {
    if (faulting == nullptr) GTEST_SKIP();
  }

  // By how much a call raises one of the device's counts.
  template <typename Entry>
  uint64_t rise(uint64_t FaultingDevice::Counts::* count, Entry entry, char* memory, int size,
                MPI_Datatype type = MPI_BYTE) {
    const uint64_t before = faulting->counts().*count;
    EXPECT_EQ(counted(entry, file_, memory, size, type), size * size_of(type));
    return faulting->counts().*count - before;
  }

  File file_{own_path(), kCreate | MPI_MODE_DELETE_ON_CLOSE, MPI_COMM_SELF};
};
using Counts = FaultingDevice::Counts;

TEST_F(Counted, CopiesRunAheadOfTheHostInOneRing) {
  const DeviceBytes bytes(noise(1, kLong));
  EXPECT_EQ(rise(&Counts::copies_behind_another, MPI_File_write_at, bytes.data(), kLong), kQueuesCopies ? 5 : 0);
  EXPECT_EQ(rise(&Counts::copies_behind_another, MPI_File_read_at, bytes.data(), kLong), kQueuesCopies ? 5 : 0);
  EXPECT_GE(faulting->counts().pinnings, 1);
  EXPECT_EQ(rise(&Counts::pinnings, MPI_File_write_at, bytes.data(), kLong), 0);
}

TEST_F(Counted, AWriteFetchesSmallGapsWithItsPieces) {
  const DeviceBytes bytes(noise(1, 8000));
  EXPECT_EQ(rise(&Counts::copies, MPI_File_write_at, bytes.data(), 1, vector_of(1000, 1, 2)), 1);
}

TEST_F(Counted, OnlyLongManagedBuffersAreCopied) {
  const DeviceBytes bytes(noise(1, kMiB), true);
  EXPECT_EQ(rise(&Counts::copies, MPI_File_write_at, bytes.data(), kKiB), 0);
  EXPECT_EQ(rise(&Counts::copies, MPI_File_write_at, bytes.data(), kMiB), 1);
}

TEST_F(Counted, TheProcessesOwnMemoryIsNotLookedUp) {
  static char in_statics[256];
  char on_stack[256] = {};
  Bytes on_heap = zeros(256);
  const DeviceBytes managed(on_heap, true);
  for (char* memory : {in_statics, on_stack, on_heap.data(), managed.data()}) {
    const uint64_t before = faulting->lookups_of(memory);
    EXPECT_EQ(counted(MPI_File_write_at, file_, memory, 256, MPI_BYTE), 256);
    EXPECT_EQ(faulting->lookups_of(memory) - before, memory == managed.data() ? 1 : 0);
  }
}

TEST_F(Counted, AFailedCopyIsAnErrorAndLeavesNoneRunning) {
  if (!kQueuesCopies) GTEST_SKIP() << "Open MPI 4.1 ends the job";
  const Bytes content = noise(1, kLong);
  const DeviceBytes written(content);
  const DeviceBytes read(zeros(kLong));
  const auto fail_and_repeat = [&](auto entry, const DeviceBytes& bytes) {
    faulting->fail_copy_after(2);
    EXPECT_EQ(class_of(entry(file_, 0, bytes.data(), kLong, MPI_BYTE, MPI_STATUS_IGNORE)), MPI_ERR_IO);
    EXPECT_EQ(faulting->counts().queued, 0);
    EXPECT_EQ(counted(entry, file_, bytes.data(), kLong, MPI_BYTE), kLong);
  };
  fail_and_repeat(MPI_File_write_at, written);
  fail_and_repeat(MPI_File_read_at, read);
  EXPECT_TRUE(same(read.get(), content));
}

}  // namespace
}  // namespace pmembb::test
