#include <gmock/gmock.h>
#include <sys/stat.h>

#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class PoolTest : public testing::Test {
 protected:
  std::string pool_file() { return Pool(volatile_pool(scratch_.path())).file().path(); }

  void expect_refused(const std::string& path, const std::string& file, const char* why) {
    const std::string before = contents_of(file);
    EXPECT_THAT([&] { const Pool pool(volatile_pool(path)); }, ThrowsMessage<Error>(HasSubstr(why)));
    EXPECT_TRUE(contents_of(file) == before);
  }

  static void overwrite(const std::string& file, size_t offset, std::string_view bytes) {
    std::fstream(file, std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(offset)) << bytes;
  }

  Scratch scratch_;
};

TEST_F(PoolTest, IsPrivateAndSharedBetweenJobs) {
  const Pool first(volatile_pool(scratch_.path()));
  const Pool second(volatile_pool(scratch_.path()));
  EXPECT_EQ(first.id(), second.id());
  EXPECT_TRUE(first.job_alive(second.job()));
  EXPECT_FALSE(first.job_alive(random_word()));
  EXPECT_EQ(std::filesystem::status(first.file().path()).permissions(), std::filesystem::perms{0600});
}

TEST_F(PoolTest, TakesANewSizeOnlyWhileEmpty) {
  pool_file();
  {
    Pool pool(volatile_pool(scratch_.path(), 2 * kMiB));
    EXPECT_EQ(pool.geometry().size, 2 * kMiB);
    buffered(pool, scratch_ / "file")->begin_writing(DrainMode::kKeep);
  }
  EXPECT_EQ(Pool(volatile_pool(scratch_.path(), 4 * kMiB)).geometry().size, 2 * kMiB);
}

TEST_F(PoolTest, ANewerFormatIsRefusedByName) {
  const std::string file = pool_file();
  overwrite(file, offsetof(PoolHeader, version), "\x07");
  expect_refused(scratch_.path(), file, "format 7");
}

TEST_F(PoolTest, ADamagedHeaderIsRefused) {
  const std::string file = pool_file();
  overwrite(file, offsetof(PoolHeader, size) + 3, "\x01");
  expect_refused(scratch_.path(), file, "damaged header");
  overwrite(file, 0, std::string(kPage, '\0'));
  expect_refused(scratch_.path(), file, "not a pmembb pool");
}

TEST_F(PoolTest, ADeviceIsFormattedOnlyIfItHoldsZeros) {
  const std::string device = scratch_ / "device";
  std::ofstream(device) << std::string(2 * kMiB - 1, '\0') << 'x';
  chmod(device.c_str(), 0600);
  expect_refused(device, device, "not a pmembb pool");
  overwrite(device, 2 * kMiB - 1, {"\0", 1});
  EXPECT_EQ(Pool(volatile_pool(device, 0)).geometry().size, 2 * kMiB);
}

TEST_F(PoolTest, PlantedLinksAreNotFollowed) {
  const std::string file = pool_file();
  const std::string victim = scratch_ / "victim";
  std::ofstream(victim).flush();
  chmod(victim.c_str(), 0600);
  std::filesystem::remove(file);
  std::filesystem::create_symlink(victim, file);
  expect_refused(scratch_.path(), victim, "symbolic links");
  std::filesystem::remove(file);
  std::filesystem::create_hard_link(victim, file);
  expect_refused(scratch_.path(), victim, "not a private file");
}

TEST_F(PoolTest, StampsExceedThoseOfEarlierJobsWhateverTheClocksSay) {
  Stamp last = 0;
  {
    Pool pool(volatile_pool(scratch_.path()));
    pool.clock().raise(pool.clock().now() + 3600 * kSecond);
    Appender appender(*buffered(pool, scratch_ / "file")->begin_writing(DrainMode::kKeep));
    ASSERT_TRUE(append(appender, {0, 1}, "x"));
    last = appender.log().segments()[0].record(0).stamp;
  }
  PoolOptions rebooted = volatile_pool(scratch_.path());
  rebooted.boot = 1;
  EXPECT_GT(Pool(rebooted).clock().now(), last);
}

TEST(Geometry, FitsEverySize) {
  for (uint64_t size = kSmallestPool; size < uint64_t{1} << 46; size = round_down(size * 9 / 8, kPage)) {
    const Geometry geometry(size);
    EXPECT_LE(geometry.entry(geometry.segment_count), geometry.backing) << size;
    EXPECT_LE(geometry.payload(geometry.segment_count), LogOffset{size}) << size;
    EXPECT_GE(geometry.segment_count * geometry.segment_size, size / 4 * 3) << size;
  }
}

}  // namespace
}  // namespace pmembb
