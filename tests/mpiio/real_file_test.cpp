// Only written bytes are written: a late drain must not undo what POSIX calls did to the real file.
#include <filesystem>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

namespace fs = std::filesystem;

// Each test starts with a closed file. In the deferred modes, its data is still in the logs.
class AfterClose : public testing::Test {
 protected:
  void SetUp() override { create_file(test_path(), content_); }

  const Bytes content_ = noise(1, 60'000);
};

TEST_F(AfterClose, UnlinkIsFinal) {
  on_rank(0, [] { fs::remove(test_path()); });
  expect_absent_after_job(test_path());
}

TEST_F(AfterClose, ANewFileOfTheSameNameAndSizeIsLeftAlone) {
  const Bytes other = noise(2, content_.size());
  on_rank(last_rank(), [&] {
    fs::remove(test_path());
    write_real_file(test_path(), 0, other);
  });
  expect_content(test_path(), other);
}

TEST_F(AfterClose, AFileRenamedOverItIsLeftAlone) {
  on_rank(0, [] {
    write_real_file(test_path("-new"), 0, noise(2, 70'000));
    fs::rename(test_path("-new"), test_path());
  });
  expect_content(test_path(), noise(2, 70'000));
}

TEST_F(AfterClose, UnlinkAndAnotherCheckpointLeaveOnlyTheNewData) {
  on_rank(0, [] { fs::remove(test_path()); });
  create_file(test_path(), noise(2, 9000));
  ok(MPI_File_set_size(File(test_path()), 30'000));
  expect_content(test_path(), noise(2, 9000) + zeros(21'000));
}

TEST_F(AfterClose, TruncationClipsTheData) {
  on_rank(last_rank(), [] { fs::resize_file(test_path(), 20'500); });
  expect_content(test_path(), content_.substr(0, 20'500));
}

TEST_F(AfterClose, TruncationClipsTheDataOfAFileThatIsNeverReopened) {
  on_rank(0, [] { fs::resize_file(test_path(), 20'500); });
  expect_after_job(test_path(), content_.substr(0, 20'500));
}

TEST_F(AfterClose, TruncatedDataDoesNotComeBackWhenTheFileGrows) {
  on_rank(0, [] { fs::resize_file(test_path(), 0); });
  File file(test_path());
  on_rank(last_rank(), [&] { file.write(70'000, "end"); });
  file.close();
  expect_content(test_path(), zeros(70'000) + "end");
}

TEST_F(AfterClose, PaddingAndAppendingKeepTheData) {
  on_rank(0, [&] {
    fs::resize_file(test_path(), content_.size() + 100);
    write_real_file(test_path(), content_.size() + 100, "appended");
  });
  expect_content(test_path(), content_ + zeros(100) + "appended");
}

TEST_F(AfterClose, TheDataFollowsARename) {
  on_rank(0, [] { fs::rename(test_path(), test_path("-renamed")); });
  expect_content(test_path("-renamed"), content_);
  expect_absent_after_job(test_path());
}

TEST_F(AfterClose, TheDataFollowsAMoveToAnotherFolderWithoutReopening) {
  const std::string moved = test_path("-folder") + "/moved";
  on_rank(0, [&] {
    fs::create_directory(test_path("-folder"));
    fs::rename(test_path(), moved);
  });
  create_file(test_path(), "successor");
  expect_after_job(moved, content_);
  expect_content(test_path(), "successor");
}

TEST(WhileOpen, TheDataFollowsARename) {
  File file(test_path());
  file.write(my_rank() * 9000, noise(1, 4500, my_rank() * 9000));
  on_rank(0, [] { fs::rename(test_path(), test_path("-renamed")); });
  file.write(my_rank() * 9000 + 4500, noise(1, 4500, my_rank() * 9000 + 4500));
  file.close();
  expect_content(test_path("-renamed"), noise(1, 9000 * rank_count()));
  expect_absent_after_job(test_path());
}

TEST(WhileOpen, PosixWritesBesideOursSurvive) {
  // Of every 10 bytes, MPI-IO writes 7. POSIX writes the others before that, after it, and after close.
  constexpr int kPeriods = 600;
  const Bytes content = noise(1, kPeriods * 10);
  const auto write_column = [&](int column) {
    on_rank(last_rank(), [&] {
      for (std::size_t at = column; at < content.size(); at += 10)
        write_real_file(test_path(), at, content.substr(at, 1));
    });
  };
  Bytes share;
  for (int period = my_rank(); period < kPeriods; period += rank_count()) share += content.substr(period * 10 + 3, 7);

  File file(test_path());
  file.set_view(my_rank() * 10 + 3, MPI_BYTE, comb(7, rank_count() * 10));
  write_column(0);
  file.write_all(0, share);
  write_column(1);
  file.close();
  write_column(2);
  expect_content(test_path(), content);
}

TEST(Flush, AndSyncInSyncModeMakeTheRealFileWholeWhileItIsOpen) {
  File file(test_path());
  file.interleave(300);
  file.write(0, share_of(noise(1, 50'000), 300));
  file.set_hints({{"pmembb_flush", "start"}});
  file.write(0, share_of(noise(2, 40'000), 300));
  file.set_hints({{"pmembb_flush", "wait"}});
  EXPECT_TRUE(same(read_real_file(test_path()), noise(2, 40'000) + noise(1, 10'000, 40'000)));
  EXPECT_EQ(file.hint("pmembb_pending_bytes"), "0");
  barrier();

  file.write(0, share_of(noise(3, 60'000), 300));
  file.set_hints({{"pmembb_drain", "sync"}});
  ok(MPI_File_sync(file));
  EXPECT_TRUE(same(read_real_file(test_path()), noise(3, 60'000)));
}

TEST(Flush, LargerThanTheStagingBufferLandsEveryRound) {
  const Bytes content = noise(1, 1'500'001);
  File file(test_path(), kCreate, MPI_COMM_WORLD, {{"cb_buffer_size", "65536"}, {"cb_nodes", "1"}});
  file.interleave(999);
  file.write(0, share_of(content, 999));
  file.set_hints({{"pmembb_flush", "wait"}});
  EXPECT_TRUE(same(read_real_file(test_path()), content));
}

}  // namespace
}  // namespace pmembb::test
