// Only written bytes are written: a late drain must not undo what POSIX calls did to the real file.
#include <filesystem>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

namespace fs = std::filesystem;

// Each test starts with a closed file. In the deferred modes, its data is still in the logs.
class AfterClose : public testing::Test {
 protected:
  void SetUp() override { CreateFile(Path(), content_); }

  const Bytes content_ = Pattern(1, 60'000);
};

TEST_F(AfterClose, UnlinkIsFinal) {
  OnRank(0, [] { fs::remove(Path()); });
  ExpectAbsentAfterJob(Path());
}

TEST_F(AfterClose, ANewFileOfTheSameNameAndSizeIsLeftAlone) {
  const Bytes other = Pattern(2, content_.size());
  OnRank(LastRank(), [&] {
    fs::remove(Path());
    WriteRealFile(Path(), 0, other);
  });
  ExpectContent(Path(), other);
}

TEST_F(AfterClose, AFileRenamedOverItIsLeftAlone) {
  OnRank(0, [] {
    WriteRealFile(Path("-new"), 0, Pattern(2, 70'000));
    fs::rename(Path("-new"), Path());
  });
  ExpectContent(Path(), Pattern(2, 70'000));
}

TEST_F(AfterClose, UnlinkAndAnotherCheckpointLeaveOnlyTheNewData) {
  OnRank(0, [] { fs::remove(Path()); });
  CreateFile(Path(), Pattern(2, 9000));
  Ok(MPI_File_set_size(File(Path()), 30'000));
  ExpectContent(Path(), Pattern(2, 9000) + Zeros(21'000));
}

TEST_F(AfterClose, TruncationClipsTheData) {
  OnRank(LastRank(), [] { fs::resize_file(Path(), 20'500); });
  ExpectContent(Path(), content_.substr(0, 20'500));
}

TEST_F(AfterClose, TruncationClipsTheDataOfAFileThatIsNeverReopened) {
  OnRank(0, [] { fs::resize_file(Path(), 20'500); });
  ExpectAfterJob(Path(), content_.substr(0, 20'500));
}

TEST_F(AfterClose, TruncatedDataDoesNotComeBackWhenTheFileGrows) {
  OnRank(0, [] { fs::resize_file(Path(), 0); });
  File file(Path());
  OnRank(LastRank(), [&] { file.Write(70'000, "end"); });
  file.Close();
  ExpectContent(Path(), Zeros(70'000) + "end");
}

TEST_F(AfterClose, PaddingAndAppendingKeepTheData) {
  OnRank(0, [&] {
    fs::resize_file(Path(), content_.size() + 100);
    WriteRealFile(Path(), content_.size() + 100, "appended");
  });
  ExpectContent(Path(), content_ + Zeros(100) + "appended");
}

TEST_F(AfterClose, TheDataFollowsARename) {
  OnRank(0, [] { fs::rename(Path(), Path("-renamed")); });
  ExpectContent(Path("-renamed"), content_);
  ExpectAbsentAfterJob(Path());
}

TEST_F(AfterClose, TheDataFollowsAMoveToAnotherFolderWithoutReopening) {
  const std::string moved = Path("-folder") + "/moved";
  OnRank(0, [&] {
    fs::create_directory(Path("-folder"));
    fs::rename(Path(), moved);
  });
  CreateFile(Path(), "successor");
  ExpectAfterJob(moved, content_);
  ExpectContent(Path(), "successor");
}

TEST(WhileOpen, TheDataFollowsARename) {
  File file(Path());
  file.Write(Rank() * 9000, Pattern(1, 4500, Rank() * 9000));
  OnRank(0, [] { fs::rename(Path(), Path("-renamed")); });
  file.Write(Rank() * 9000 + 4500, Pattern(1, 4500, Rank() * 9000 + 4500));
  file.Close();
  ExpectContent(Path("-renamed"), Pattern(1, 9000 * Ranks()));
  ExpectAbsentAfterJob(Path());
}

TEST(WhileOpen, PosixWritesBesideOursSurvive) {
  // Of every 10 bytes, MPI-IO writes 7. POSIX writes the others before that, after it, and after close.
  constexpr int kPeriods = 600;
  const Bytes content = Pattern(1, kPeriods * 10);
  const auto write_column = [&](int column) {
    OnRank(LastRank(), [&] {
      for (std::size_t at = column; at < content.size(); at += 10) WriteRealFile(Path(), at, content.substr(at, 1));
    });
  };
  Bytes share;
  for (int period = Rank(); period < kPeriods; period += Ranks()) share += content.substr(period * 10 + 3, 7);

  File file(Path());
  file.SetView(Rank() * 10 + 3, MPI_BYTE, Comb(7, Ranks() * 10));
  write_column(0);
  file.WriteAll(0, share);
  write_column(1);
  file.Close();
  write_column(2);
  ExpectContent(Path(), content);
}

TEST(Flush, AndSyncInSyncModeMakeTheRealFileWholeWhileItIsOpen) {
  File file(Path());
  file.Interleave(300);
  file.Write(0, Share(Pattern(1, 50'000), 300));
  file.SetHints({{"pmembb_flush", "start"}});
  file.Write(0, Share(Pattern(2, 40'000), 300));
  file.SetHints({{"pmembb_flush", "wait"}});
  EXPECT_TRUE(Same(ReadRealFile(Path()), Pattern(2, 40'000) + Pattern(1, 10'000, 40'000)));
  EXPECT_EQ(file.Hint("pmembb_pending_bytes"), "0");
  Barrier();

  file.Write(0, Share(Pattern(3, 60'000), 300));
  file.SetHints({{"pmembb_drain", "sync"}});
  Ok(MPI_File_sync(file));
  EXPECT_TRUE(Same(ReadRealFile(Path()), Pattern(3, 60'000)));
}

TEST(Flush, LargerThanTheStagingBufferLandsEveryRound) {
  const Bytes content = Pattern(1, 1'500'001);
  File file(Path(), kCreate, MPI_COMM_WORLD, {{"cb_buffer_size", "65536"}, {"cb_nodes", "1"}});
  file.Interleave(999);
  file.Write(0, Share(content, 999));
  file.SetHints({{"pmembb_flush", "wait"}});
  EXPECT_TRUE(Same(ReadRealFile(Path()), content));
}

}  // namespace
}  // namespace pmembb::test
