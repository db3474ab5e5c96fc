#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "tests/logstore/scratch.hpp"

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

// A file has room for only so many attributes, some forty on ext4. The other marks go beside it.
TEST_F(MarksTest, ManyNodesAreAllFoundInWhateverOrderTheyLeave) {
  for (const bool first_to_come_leaves_first : {true, false}) {
    std::vector<Mark> marks;
    for (uint32_t node = 1; node <= 150; ++node) {
      ASSERT_TRUE(Marks::add(*file_, marks.emplace_back(Mark{node, node, node}), "/a/pool/of/some/length"));
    }
    while (!marks.empty()) {
      ASSERT_EQ(Marks(*file_).holders(), marks);
      const auto leaving = first_to_come_leaves_first ? marks.begin() : marks.end() - 1;
      EXPECT_EQ(Marks(*file_).location(*leaving), host_name() + ":/a/pool/of/some/length");
      Marks::remove(*file_, *leaving);
      marks.erase(leaving);
    }
    expect_no_trace();
  }
}

TEST_F(MarksTest, OneThatIsAcceptedIsFoundEvenIfOtherAttributesLeftItNoRoom) {
  const int number = file_->descriptor().get();
  fchmod(number, 0600);
  std::vector<std::string> others;
  while (others.size() < 400 && fsetxattr(number, fmt::format("user.{}", others.size()).c_str(), "", 0, 0) == 0) {
    others.push_back(fmt::format("user.{}", others.size()));
  }
  const bool accepted = Marks::add(*file_, {1, 2, 3}, "/pool");
  for (const std::string& name : others) fremovexattr(number, name.c_str());
  EXPECT_EQ(Marks(*file_).holders().size(), accepted ? 1 : 0);
  if (accepted) Marks::remove(*file_, {1, 2, 3});
  expect_no_trace();
}

}  // namespace
}  // namespace pmembb
