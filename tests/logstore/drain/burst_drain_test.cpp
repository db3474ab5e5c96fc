#include "logstore/drain/burst_drain.hpp"

#include <latch>
#include <thread>

#include "tests/logstore/burst_fixture.hpp"

namespace pmembb {
namespace {

// A real file that has a say before each write.
class WatchedFile : public RealFile {
 public:
  WatchedFile(const std::string& path, std::function<void()> before_write)
      : RealFile(Descriptor::open(path, O_RDWR), path), before_write_(std::move(before_write)) {}

  void write(FileOffset offset, std::span<iovec> parts) override {
    before_write_();
    RealFile::write(offset, parts);
  }

 private:
  std::function<void()> before_write_;
};

class BurstDrainTest : public BurstFixture {
 protected:
  BufferedFile watched(Pool& pool, std::function<void()> before_write) const {
    return {pool, std::make_shared<WatchedFile>(path_, std::move(before_write)), std::make_shared<Counters>()};
  }

  // Drains 8 MiB, during which a second rank asks for the same drain. `helpers_write` runs before each of its writes.
  // Returns how many bytes that rank wrote.
  uint64_t drain_with_a_helper(const std::function<void()>& helpers_write) {
    const std::string data = Dice(1).bytes(8 * kMiB);
    EXPECT_TRUE(append(appender_, {0, data.size()}, data));
    std::latch holder_writes(1);
    std::latch helper_writes(1);
    const auto open = [](std::latch& latch) {
      if (!latch.try_wait()) latch.count_down();
    };
    BufferedFile holder = watched(pool_, [&] {
      open(holder_writes);
      helper_writes.wait();
    });
    Pool helpers_pool(options_);
    BufferedFile helper = watched(helpers_pool, [&] {
      open(helper_writes);
      helpers_write();
    });
    std::jthread second_rank([&] {
      holder_writes.wait();
      drain_all_bursts(helper);
    });
    drain_all_bursts(holder);
    EXPECT_TRUE(contents_of(path_) == data);
    second_rank.join();
    EXPECT_TRUE(log_.segments().empty());
    return helper.counters()[kBytesDrained];
  }
};

TEST_F(BurstDrainTest, ARankThatWaitsForTheDrainHelpsWithIt) {
  EXPECT_GE(drain_with_a_helper([] {}), 2 * kMiB);
}

TEST_F(BurstDrainTest, AHelpersFailedBlockIsWrittenAgain) {
  EXPECT_EQ(drain_with_a_helper([] { throw Error::system("cannot write", "file", EIO); }), 0);
}

TEST_F(BurstDrainTest, AFailureKeepsTheLogAndIsRemembered) {
  BufferedFile full = watched(pool_, [] { throw Error::system("cannot write", "file", ENOSPC); });
  ASSERT_TRUE(append(appender_, {0, 4}, "data"));
  EXPECT_THROW(drain_all_bursts(full), Error);
  EXPECT_TRUE(full.failure().has_value());
  drain_all_bursts(*file_);
  EXPECT_EQ(contents_of(path_), "data");
}

TEST_F(BurstDrainTest, TheDensePartEndsWhereARankLagsBehind) {
  ASSERT_TRUE(append(appender_, {0, 256, 512, 4096}, std::string(kMiB, 'a')));
  log_.seal();
  EXPECT_EQ(dense_end(log_), 0);
  Appender other(log_);
  ASSERT_TRUE(append(other, {256, 256, 512, 2048}, std::string(kMiB / 2, 'b')));
  log_.seal();
  EXPECT_NEAR(dense_end(log_), kMiB, 4 * kKiB);
}

TEST_F(BurstDrainTest, LongPiecesNeedNoNeighbours) {
  const Pattern pattern{0, 64 * kKiB, kMiB, 4};
  ASSERT_TRUE(append(appender_, pattern, std::string(pattern.bytes(), 'a')));
  log_.seal();
  EXPECT_EQ(dense_end(log_), pattern.bounds().end);
}

}  // namespace
}  // namespace pmembb
