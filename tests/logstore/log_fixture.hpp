#pragma once

#include <gtest/gtest.h>

#include "tests/logstore/scratch.hpp"

namespace pmembb {

// An empty log of one file, in a pool of its own.
class LogFixture : public testing::Test {
 protected:
  Scratch scratch_;
  Pool pool_{volatile_pool(scratch_.path(), 64 * kMiB)};
  std::shared_ptr<BufferedFile> file_ = buffered(pool_, scratch_ / "file");
  FileLog log_ = *file_->begin_writing(DrainMode::kManual);
};

}  // namespace pmembb
