#include "fcoll/background_drain.hpp"

#include <gtest/gtest.h>

#include <thread>

#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

// Several threads write and drain at once. It runs under ThreadSanitizer too.
TEST(BackgroundDrain, LosesNothingOfThreadsThatWriteAndDrainBesideIt) {
  constexpr uint64_t kWriters = 3;
  constexpr uint64_t kRegion = 400 * kKiB;
  const Scratch scratch;
  Pool pool(volatile_pool(scratch.path(), 8 * kMiB));
  const std::shared_ptr<BufferedFile> file = buffered(pool, scratch / "file");
  FileLog log = *file->begin_writing(DrainMode::kBackground);
  const Directory directory({NodeRecord::of(pool)}, {}, "");
  FileTable files(pool, false);
  Channel channel(directory);
  Holders holders(pool, directory, files, channel);
  BackgroundDrain background(holders);
  const auto start = [&] {
    log.entry().background_requests.add(1);
    background.start(file, log, {BackgroundDrain::Goal::kFinish});
  };

  std::array<std::string, kWriters> models;
  std::vector<std::jthread> threads;
  threads.reserve(kWriters);
  for (uint64_t writer = 0; writer < kWriters; ++writer) {
    threads.emplace_back([&, writer] {
      Dice dice(writer);
      Appender appender(log);
      for (int step = 0; step < 1000; ++step) {
        Pattern pattern = dice.pattern(kRegion / 2);
        const std::string data = dice.bytes(pattern.bytes());
        paint(models.at(writer), pattern, data);
        pattern.start += writer * kRegion;
        while (!append(appender, pattern, data)) drain_log(*file, log);
        if (step % 50 == 0) start();
      }
    });
  }
  threads.clear();
  start();
  while (!log.segments().empty()) Pool::pause();
  const std::string real = contents_of(scratch / "file");
  for (uint64_t writer = 0; writer < kWriters; ++writer) {
    EXPECT_TRUE(real.substr(writer * kRegion, models.at(writer).size()) == models.at(writer)) << writer;
  }
}

}  // namespace
}  // namespace pmembb
