#include <gmock/gmock.h>

#include <cstring>

#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// tests/jobs/test_formats.py has a pool that format 1 itself wrote, with pending data.
class MigrationTest : public testing::Test {
 protected:
  PoolHeader header() const {
    PoolHeader header{};
    std::memcpy(&header, contents_of(file_).data(), sizeof header);
    return header;
  }

  void change_header(const std::function<void(PoolHeader&)>& change) const {
    PoolHeader changed = header();
    change(changed);
    changed.checksum = changed.expected_checksum();
    std::fstream(file_, std::ios::in | std::ios::out).write(reinterpret_cast<const char*>(&changed), sizeof changed);
  }

  void expect_refused(const char* why) const {
    const std::string before = contents_of(file_);
    EXPECT_THAT([&] { const Pool pool(options_); }, ThrowsMessage<Error>(HasSubstr(why)));
    EXPECT_TRUE(contents_of(file_) == before);
  }

  static void to_format_1(PoolHeader& header) {
    header.version = 1;
    header.shape = {};
  }

  Scratch scratch_;
  const PoolOptions options_ = volatile_pool(scratch_.path());
  const std::string file_ = Pool(options_).file().path();
};

TEST_F(MigrationTest, Format1BecomesFormat2InPlace) {
  const std::string before = contents_of(file_).substr(0, sizeof(PoolHeader));
  change_header(to_format_1);
  const Pool pool(options_);
  EXPECT_EQ(contents_of(file_).substr(0, sizeof(PoolHeader)), before);
}

TEST_F(MigrationTest, OneThatWasCutShortStartsAgain) {
  change_header([](PoolHeader& header) {
    to_format_1(header);
    header.shape.segment_size = 7;
    header.required_features = 7;
  });
  const Pool pool(options_);
  EXPECT_EQ(header().version, 2);
  EXPECT_EQ(header().shape.segment_size, 32 * kKiB);
  EXPECT_EQ(header().required_features, 0);
}

TEST_F(MigrationTest, APoolThatAnOlderJobUsesIsLeftAlone) {
  const Pool older(volatile_pool(scratch_.path()));
  change_header(to_format_1);
  expect_refused("another release");
}

TEST_F(MigrationTest, AnUnknownRequiredFeatureIsRefusedByName) {
  change_header([](PoolHeader& header) { header.required_features = uint64_t{1} << 63; });
  expect_refused("features (0x8000000000000000)");
}

TEST_F(MigrationTest, AnUnknownOptionalFeatureIsCleared) {
  change_header([](PoolHeader& header) { header.optional_features = uint64_t{1} << 63; });
  const Pool pool(options_);
  EXPECT_EQ(header().optional_features, 0);
}

}  // namespace
}  // namespace pmembb
