#pragma once

#include <gtest/gtest.h>

#include "tests/logstore/scratch.hpp"

namespace pmembb {

// An empty burst log of one file, in a pool of its own.
class BurstFixture : public testing::Test {
 protected:
  BurstFixture() { log_.add_writers(1); }

  Scratch scratch_;
  const std::string path_ = scratch_ / "file";
  const PoolOptions options_ = volatile_pool(scratch_.path(), 512 * kMiB);
  Pool pool_{options_};
  std::shared_ptr<BufferedFile> file_ = buffered(pool_, path_);
  FileLog log_ = *FileLog::find_or_create(pool_, file_->real().id(), path_, 0, LogKind::kBurst);
  Appender appender_{log_};
};

}  // namespace pmembb
