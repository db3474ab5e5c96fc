#include "fcoll/drain_stage.hpp"

#include <gtest/gtest.h>

namespace pmembb {
namespace {

using enum LogState;

TEST(InterruptedDrain, APreparedLogCommitsOnlyOnEvidenceOfItsOwnDrain) {
  const LogReport prepared{kPrepared, 7, true};
  const LogReport late{kFrozen, 0, true};
  EXPECT_TRUE(commits(prepared, std::vector<LogReport>{prepared, {kCommitted, 7}, late}));
  EXPECT_FALSE(commits(prepared, std::vector<LogReport>{prepared, {kCommitted, 8}}));
  EXPECT_FALSE(commits(prepared, std::vector{prepared, prepared}));
}

TEST(InterruptedDrain, OneOfFormat1CommitsIfNoLogWithRecordsHasMissedIt) {
  const LogReport prepared{kPrepared, 0, true};
  EXPECT_TRUE(commits(prepared, std::vector<LogReport>{prepared, {kFrozen, 0, false}, {kFreeing, 0, true}}));
  EXPECT_FALSE(commits(prepared, std::vector<LogReport>{prepared, {kFrozen, 0, true}}));
}

}  // namespace
}  // namespace pmembb
