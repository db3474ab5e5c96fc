#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "tests/logstore/scratch.hpp"

namespace {
bool attributes_are_full = false;
}

// How much room a file has depends on its file system, so the tests decide.
extern "C" int fsetxattr(int file, const char* name, const void* value, size_t size, int flags) noexcept {
  errno = ENOSPC;
  return attributes_are_full ? -1 : static_cast<int>(syscall(SYS_fsetxattr, file, name, value, size, flags));
}

namespace pmembb {
namespace {

class MarksTest : public testing::Test {
 protected:
  void expect_no_trace() const {
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch_.path()), {}), 1);
    std::string names(4 * kPage, '\0');
    flistxattr(file_->descriptor().get(), names.data(), names.size());
    EXPECT_EQ(names.find("pmembb"), std::string::npos);
  }

  Scratch scratch_;
  const std::unique_ptr<RealFile> file_ = RealFile::open(scratch_ / "file", O_WRONLY | O_CREAT, 0400);
};

TEST_F(MarksTest, ANoteThatComesAfterTheLastMarkHasGoneDoesNotStay) {
  Marks::renew_note(*file_, Marks::Activity::kOfPosix);
  expect_no_trace();
}

// A file has room for only so many attributes, some forty on ext4. The other marks go beside it.
TEST_F(MarksTest, ManyNodesAreAllFoundInWhateverOrderTheyLeave) {
  for (const bool first_to_come_leaves_first : {true, false}) {
    std::vector<LogAddress> marks;
    for (uint32_t node = 1; node <= 150; ++node) {
      ASSERT_TRUE(Marks::add(*file_, marks.emplace_back(LogAddress{node, node, node}), "/a/pool/of/some/length"));
    }
    while (!marks.empty()) {
      ASSERT_EQ(Marks(*file_).logs(), marks);
      const auto leaving = first_to_come_leaves_first ? marks.begin() : marks.end() - 1;
      EXPECT_EQ(Marks(*file_).location(*leaving), "/a/pool/of/some/length");
      Marks::remove(*file_, *leaving);
      marks.erase(leaving);
    }
    expect_no_trace();
  }
}

// No attribute would lead to the folder.
TEST_F(MarksTest, OneIsRefusedIfOtherAttributesLeaveNoRoomAtAll) {
  attributes_are_full = true;
  EXPECT_FALSE(Marks::add(*file_, {1, 2, 3}, "/pool"));
  attributes_are_full = false;
  expect_no_trace();
}

TEST_F(MarksTest, AFolderThatCannotBeReadIsAnError) {
  ASSERT_TRUE(Marks::add(*file_, {1, 2, 3}, "/pool"));
  attributes_are_full = true;
  ASSERT_TRUE(Marks::add(*file_, {4, 5, 6}, "/pool"));
  attributes_are_full = false;
  EXPECT_EQ(Marks(*file_).logs().size(), 2);

  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{0, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  const auto failure = failure_of([&] { Marks marks(*file_); });
  setrlimit(RLIMIT_NOFILE, &usual);
  ASSERT_TRUE(failure);
  EXPECT_THAT(failure->what(), testing::HasSubstr("Too many open files"));
}

}  // namespace
}  // namespace pmembb
