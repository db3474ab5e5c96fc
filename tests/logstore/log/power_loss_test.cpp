// Cuts the power at every persist point of a seeded workload, on a simulated medium that loses any subset of the cache
// lines that have not been flushed and fenced, beside a real file that loses any subset of its unsynced writes.

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <map>

#include "logstore/drain/reclaim.hpp"
#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

constexpr uint64_t kSpan = 24 * kKiB;
const Geometry kGeometry(kSmallestPool);

enum class Fault { kNone, kPayloadFlush, kRecordFlush, kSegmentFlush, kFileFlush, kEveryOtherFence, kRealFileSync };

using Image = std::vector<std::array<std::byte, kCacheLine>>;

class SimulatedMedium : public Medium {
 public:
  SimulatedMedium(Image& live, Fault fault, std::function<void(SimulatedMedium&)> at_persist_point)
      : Medium(std::as_writable_bytes(std::span(live)), MediumKind::kFsdax),
        live_(live),
        durable_(live),
        fault_(fault),
        at_persist_point_(std::move(at_persist_point)) {}

  void stream(std::byte* target, const std::byte* source, size_t size) override {
    std::copy_n(source, size, target);
    write_back(target, size);
  }

  void flush(const void* start, size_t size) override {
    const LogOffset offset{static_cast<uint64_t>(static_cast<const std::byte*>(start) - bytes().data())};
    const bool in_upper_half = static_cast<uint64_t>(offset) % kGeometry.segment_size >= kGeometry.segment_size / 2;
    const bool is_records = in_upper_half && size % sizeof(Record) == 0;
    const Fault part = offset >= kGeometry.segments  ? (is_records ? Fault::kRecordFlush : Fault::kPayloadFlush)
                       : offset >= kGeometry.entries ? Fault::kSegmentFlush
                                                     : Fault::kFileFlush;
    if (part != fault_ || offset < kGeometry.files) write_back(start, size);
  }

  void fence() override {
    if (fault_ == Fault::kEveryOtherFence && ++fences_ % 2 == 0) return;
    if (at_persist_point_) at_persist_point_(*this);
    for (const auto& [line, contents] : in_flight_) durable_[line] = contents;
    in_flight_.clear();
  }

  bool reserve(std::span<std::byte> /*page*/) override { return true; }
  void fault_in(std::span<std::byte> /*range*/) override {}

  std::vector<size_t> unsafe_lines() const {
    std::vector<size_t> lines;
    for (size_t line = 0; line < live_.size(); ++line) {
      if (std::memcmp(&live_[line], &durable_[line], kCacheLine) != 0) lines.push_back(line);
    }
    return lines;
  }

  // Each unsafe line arrives with a chance of `eighths` in eight, as it is now or as it was when it was flushed.
  void crash(Image& image, const std::vector<size_t>& unsafe, Dice& dice, uint64_t eighths) const {
    image = durable_;
    for (const size_t line : unsafe) {
      if (dice.below(8) >= eighths) continue;
      const auto flushed = in_flight_.find(line);
      image[line] = flushed != in_flight_.end() && dice.below(2) == 0 ? flushed->second : live_[line];
    }
  }

 private:
  void write_back(const void* start, size_t size) {
    const size_t first = static_cast<const std::byte*>(start) - bytes().data();
    for (size_t line = first / kCacheLine; line < divide_up(first + size, kCacheLine); ++line)
      in_flight_[line] = live_[line];
  }

  Image& live_;
  Image durable_;
  std::map<size_t, Image::value_type> in_flight_;
  Fault fault_;
  uint64_t fences_ = 0;
  std::function<void(SimulatedMedium&)> at_persist_point_;
};

class SimulatedFile : public RealFile {
 public:
  SimulatedFile(const std::string& path, Fault fault)
      : RealFile(Descriptor::open(path, O_RDWR | O_CREAT, 0600), path), fault_(fault) {}

  void write(FileOffset offset, std::span<iovec> parts) override {
    for (const iovec& part : parts) {
      unsynced_.emplace_back(offset, std::string(static_cast<char*>(part.iov_base), part.iov_len));
      offset += part.iov_len;
    }
  }
  void sync() override {
    if (fault_ == Fault::kRealFileSync) return;
    for (const auto& [offset, data] : std::exchange(unsynced_, {})) paint(durable_, {offset, data.size()}, data);
  }

  std::string after_crash(Dice& dice) const {
    std::string file = durable_;
    for (const auto& [offset, data] : unsynced_) {
      if (dice.below(2) == 0) paint(file, {offset, data.size()}, data);
    }
    return file;
  }

 private:
  Fault fault_;
  std::string durable_ = std::string(2 * kSpan, '\0');
  std::vector<std::pair<FileOffset, std::string>> unsynced_;
};

// Write number N fills its pattern with the byte N. With an even seed, overwritten records are reclaimed now and then.
class Workload {
 public:
  Workload(uint64_t seed, Fault fault) : seed_(seed), dice_(seed), fault_(fault) {
    for (const char* name : {"pool", "crashed", "crashed again"}) {
      std::ofstream(scratch_ / name).flush();
      chmod((scratch_ / name).c_str(), 0600);
    }
  }

  // Returns the first violation, if any.
  std::string run() {
    Image image(kSmallestPool / kCacheLine);
    Pool pool(options("pool", image, fault_, 1, [&](SimulatedMedium& medium) { crash_everywhere(medium); }));
    auto simulated = std::make_unique<SimulatedFile>(scratch_ / "file", fault_);
    real_ = simulated.get();
    BufferedFile file(pool, std::move(simulated), std::make_shared<Counters>());
    FileLog log = *file.begin_writing(DrainMode::kManual);
    std::array writers{Appender(log), Appender(log)};
    while (writes_.size() < 120 && violation_.empty()) {
      const Pattern pattern = writes_.emplace_back(dice_.pattern(kSpan));
      const std::string data(pattern.bytes(), static_cast<char>(writes_.size()));
      while (!append(writers.at(dice_.below(2)), pattern, data)) drain_log(file, log);
      paint(written_, pattern, data);
      if (dice_.below(4) == 0) {
        file.persist();
        synced_ = written_;
      }
      if (dice_.below(12) == 0) drain_log(file, log, {.range = {0, dice_.below(3 * kSpan)}});
      if (seed_ % 2 == 0 && dice_.below(8) == 0) reclaim_overwritten(log);
    }
    return violation_;
  }

  uint64_t crashes() const { return crashes_; }

 private:
  PoolOptions options(const char* name, Image& image, Fault fault, uint64_t boot,
                      const std::function<void(SimulatedMedium&)>& hook) {
    return {.path = scratch_ / name,
            .job = boot,
            .map = [&image, fault, hook](
                       const Descriptor&,
                       const std::string&) { return std::make_unique<SimulatedMedium>(image, fault, hook); },
            .boot = boot};
  }

  void crash_everywhere(const SimulatedMedium& medium) {
    const std::vector<size_t> unsafe = medium.unsafe_lines();
    for (const uint64_t eighths : {0, 1, 4, 4, 7, 8}) {
      medium.crash(crashed_, unsafe, dice_, eighths);
      const std::string real = real_ != nullptr ? real_->after_crash(dice_) : std::string(2 * kSpan, '\0');
      // Now and then, recovery itself loses power at each of its persist points.
      const auto again = [&](const SimulatedMedium& recovering) {
        recovering.crash(crashed_again_, recovering.unsafe_lines(), dice_, 4);
        recover(options("crashed again", crashed_again_, Fault::kNone, 3, nullptr), real);
      };
      recover(options("crashed", crashed_, Fault::kNone, 2, dice_.below(16) == 0 ? std::function(again) : nullptr),
              real);
    }
  }

  void recover(const PoolOptions& options, std::string file) {
    ++crashes_;
    const auto failure = failure_of([&] {
      Pool pool(options);
      pool.require_sound_tables();
      for (FileLog& log : FileLog::all(pool)) {
        log.recover();
        if (const auto damage = log.verify(UINT64_MAX, {}); !damage.empty()) throw damage_error("file", damage);
        file = overlaid(std::move(file), *index_of(log));
      }
      for (FileOffset offset = 0; offset < file.size(); ++offset) {
        if (file[offset] == synced_[offset]) continue;
        const auto found = static_cast<uint8_t>(file[offset]);
        if (found < static_cast<uint8_t>(synced_[offset])) throw Error(Cause::kIo, "synced byte {} is lost", offset);
        if (found > writes_.size() || !writes_[found - 1].touches(Extent{offset, offset + 1})) {
          throw Error(Cause::kIo, "byte {} was never written", offset);
        }
      }
    });
    if (failure && violation_.empty()) violation_ = fmt::format("after write {}: {}", writes_.size(), failure->what());
  }

  Scratch scratch_;
  uint64_t seed_;
  Dice dice_;
  Fault fault_;
  SimulatedFile* real_ = nullptr;
  Image crashed_;
  Image crashed_again_;
  std::vector<Pattern> writes_;
  std::string written_ = std::string(2 * kSpan, '\0');
  std::string synced_ = written_;
  uint64_t crashes_ = 0;
  std::string violation_;
};

TEST(PowerLoss, LosesNoSyncedByteAndInventsNone) {
  uint64_t crashes = 0;
  for (uint64_t seed = 1; crashes < 10'000; ++seed) {
    Workload workload(seed, Fault::kNone);
    ASSERT_EQ(workload.run(), "") << "seed " << seed;
    crashes += workload.crashes();
  }
  std::cout << crashes << " crash states\n";
}

TEST(PowerLoss, CatchesAMissingFlushOrFence) {
  for (const Fault fault : {Fault::kPayloadFlush, Fault::kRecordFlush, Fault::kSegmentFlush, Fault::kFileFlush,
                            Fault::kEveryOtherFence, Fault::kRealFileSync}) {
    EXPECT_NE(Workload(1, fault).run(), "") << "fault " << static_cast<int>(fault);
  }
}

}  // namespace
}  // namespace pmembb
