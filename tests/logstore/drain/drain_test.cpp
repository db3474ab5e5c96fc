#include <gmock/gmock.h>

#include "logstore/drain/node_drain.hpp"
#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

class DrainTest : public testing::Test {
 protected:
  Scratch scratch_;
  const std::string path_ = scratch_ / "file";
  Pool pool_{volatile_pool(scratch_.path(), 8 * kMiB)};
  std::shared_ptr<BufferedFile> file_ = buffered(pool_, path_);
  FileLog log_ = *file_->begin_writing(DrainMode::kBackground);
  Appender appender_{log_};
};

TEST_F(DrainTest, TouchesOnlyWrittenBytesAndEachOnce) {
  std::ofstream(path_) << "..........";
  ASSERT_TRUE(append(appender_, {1, 2, 4, 2}, "abcd"));
  ASSERT_TRUE(append(appender_, {5, 1}, "X"));
  drain_log(*file_, log_);
  EXPECT_EQ(contents_of(path_), ".ab..Xd...");
  EXPECT_EQ(file_->counters()[kBytesDrained], 4);
}

TEST_F(DrainTest, WriteBehindWaitsForTheNeighboursOfSmallPieces) {
  Appender other(log_);
  ASSERT_TRUE(append(appender_, {0, 256, 512, 4096}, std::string(kMiB, 'a')));
  ASSERT_TRUE(append(other, {256, 256, 512, 2048}, std::string(kMiB / 2, 'b')));
  drain_log(*file_, log_, {.dense_only = true});
  EXPECT_NEAR(file_->counters()[kBytesDrained], kMiB, 4 * kKiB);
  EXPECT_EQ(log_.unwritten_bytes(), 3 * kMiB / 2 - file_->counters()[kBytesDrained]);
}

TEST_F(DrainTest, ADeadHoldersFreezeDoesNotReturnOnceThereAreNewRecords) {
  {
    const DrainLock lock = DrainLock::take(log_);
    log_.freeze();
  }
  ASSERT_TRUE(append(appender_, {0, 4}, "abcd"));
  ASSERT_TRUE(pool_.locks().try_lock_drain(log_.name()));  // The next holder has got no further than this.
  EXPECT_EQ(log_.state(), LogState::kOpen);
}

TEST_F(DrainTest, AFailureKeepsTheLog) {
  struct FullDisk : RealFile {
    using RealFile::RealFile;
    void write(FileOffset /*offset*/, std::span<iovec> /*parts*/) override {
      throw Error::system("cannot write", "f", ENOSPC);
    }
  };
  BufferedFile full(pool_, std::make_unique<FullDisk>(Descriptor::open(path_, O_RDWR), path_),
                    std::make_shared<Counters>());
  ASSERT_TRUE(append(appender_, {0, 4}, "data"));
  EXPECT_THROW(drain_log(full, log_), Error);
  drain_log(*file_, log_);
  EXPECT_EQ(contents_of(path_), "data");
}

TEST_F(DrainTest, MarksComeAndGoWithTheLog) {
  EXPECT_THAT(Marks(file_->real()).logs(), testing::ElementsAre(log_.address()));
  EXPECT_THAT(Marks(file_->real()).location(log_.address()), testing::StartsWith(host_name() + ":"));
  log_.add_writers(-1);
  file_->remove_if_unused(log_);
  EXPECT_TRUE(Marks(file_->real()).logs().empty());
  EXPECT_FALSE(log_.exists());
}

}  // namespace
}  // namespace pmembb
