#include "logstore/file/witness.hpp"

#include "tests/logstore/burst_fixture.hpp"

namespace pmembb {
namespace {

using std::chrono::hours;

// A job has written "head" to the file, has logged "tail", and has died.
class WitnessTest : public BurstFixture {
 protected:
  void write_and_log(FileOffset tail) {
    const auto* head = reinterpret_cast<const std::byte*>("head");
    file_->real().write(0, head, 4);
    witness_.observe(file_->real());
    witness_.add_sample({0, 4}, head);
    ASSERT_TRUE(append(appender_, {tail, 4}, "tail"));
    log_.seal();
    written_at_ = std::filesystem::last_write_time(path_);
  }

  void rewrite(std::string_view contents, hours later) {
    std::ofstream(path_) << contents;
    std::filesystem::last_write_time(path_, written_at_ + later);
  }

  bool unchanged() const { return witness_.proves_unchanged(file_->real()); }

  Witness witness_{log_};
  std::filesystem::file_time_type written_at_;
};

TEST_F(WitnessTest, ARenameOrAChangeOfModeIsNoChange) {
  write_and_log(2);
  std::filesystem::permissions(path_, std::filesystem::perms{0400});
  std::filesystem::rename(path_, scratch_ / "renamed");
  EXPECT_TRUE(unchanged());
}

TEST_F(WitnessTest, OtherBytesShowEvenUnderTheSameTime) {
  write_and_log(4);
  rewrite("heat", hours(0));
  EXPECT_FALSE(witness_.recognises(file_->real()));
  rewrite("hea", hours(0));
  EXPECT_FALSE(witness_.recognises(file_->real()));
  rewrite("head", hours(0));
  EXPECT_TRUE(unchanged());
}

TEST_F(WitnessTest, ARestoredBackupShowsByItsTime) {
  write_and_log(4);
  rewrite("head", hours(-1));
  EXPECT_FALSE(witness_.recognises(file_->real()));
}

TEST_F(WitnessTest, AfterATouchOnlyBytesPastTheEndAreSureToBeFree) {
  write_and_log(4);
  rewrite("head", hours(1));
  EXPECT_TRUE(unchanged());
  rewrite("headmore", hours(1));
  EXPECT_FALSE(unchanged());
}

TEST_F(WitnessTest, AfterATouchAnOverwriteIsInDoubt) {
  write_and_log(2);
  rewrite("head", hours(1));
  EXPECT_FALSE(unchanged());
}

TEST_F(WitnessTest, TheNodesOwnWriteOverASampleIsNoChange) {
  write_and_log(4);
  witness_.announce({3, 4});
  rewrite("heat", hours(0));
  EXPECT_TRUE(unchanged());
}

}  // namespace
}  // namespace pmembb
