// All ranks write, read, sync, flush and reopen at once, with nothing to order them within a round. Each writes only
// its own cells of the files, and the cells change hands from round to round. The seed fixes the calls, but not their
// timing.
#include <absl/flags/flag.h>
#include <fmt/format.h>

#include <array>
#include <optional>

#include "tests/model/dice.hpp"
#include "tests/support/file.hpp"

ABSL_FLAG(int, seed, 1, "The seed of the first round; the others count up from it");
ABSL_FLAG(int, rounds, 12, "The number of rounds");

namespace pmembb::test {
namespace {

constexpr int kFiles = 2;
constexpr int kSize = 3 << 19;  // more than the smallest pool holds
constexpr int kSteps = 40;
constexpr const char* kModes[] = {"sync", "background", "manual", "keep"};

struct Step {
  enum Kind { kWrite, kRead, kSync, kFlush, kReopen } kind;
  int file;
  bool through_own_handle;
  int offset, length;
  int count;  // of writes, to the same place in each of the rank's following cells
};

class Round {
 public:
  explicit Round(int seed) : seed_(seed), cell_(64 << Dice(seed).below(13)), fresh_(noise(seed, kSize)) {}

  const Bytes& fresh() const { return fresh_; }
  int period() const { return cell_ * rank_count(); }

  std::vector<Step> steps_of(int rank) const {
    using enum Step::Kind;
    constexpr Step::Kind kMix[] = {kWrite, kWrite, kWrite, kWrite, kRead, kRead, kSync, kFlush, kReopen, kReopen};
    Dice dice(seed_ * 1000 + rank);
    std::vector<Step> steps(kSteps);
    for (Step& step : steps) {
      step = {dice.pick(kMix), dice.below(kFiles), dice.one_in(2), dice.below(kSize), dice.magnitude(19), 1};
      if (step.kind != kWrite) continue;
      const int cell_start = step.offset / period() * period() + (rank + seed_) % rank_count() * cell_;
      step.length = std::min(step.length, cell_);
      step.offset = cell_start + dice.below(cell_ - step.length + 1);
      const int room = kSize - step.offset - step.length;
      step.count = room < 0 ? 0 : std::min(dice.magnitude(7), room / period() + 1);
    }
    return steps;
  }

  void apply(const Step& step, Bytes& file) const {
    for (int i = 0; step.kind == Step::kWrite && i < step.count; ++i) {
      const int offset = step.offset + i * period();
      file.replace(offset, step.length, fresh_, offset, step.length);
    }
  }

 private:
  int seed_;
  int cell_;
  Bytes fresh_;
};

class CrowdedFile {
 public:
  explicit CrowdedFile(int number) : path_(test_path(std::to_string(number))), certain_(noise(number, kSize, kSize)) {
    create_file(path_, certain_);
    together_.emplace(path_);
    reading_.emplace(path_, MPI_MODE_RDONLY, MPI_COMM_SELF);
    own_.emplace(path_, MPI_MODE_RDWR, MPI_COMM_SELF);
  }

  void foresee(const Round& round, const Step& step) { round.apply(step, coming_); }
  void end_round() { certain_ = coming_; }

  void take(const Round& round, const Step& step) {
    File& file = step.through_own_handle ? *own_ : *together_;
    if (step.kind == Step::kWrite) {
      for (int i = 0, offset = step.offset; i < step.count; ++i, offset += round.period()) {
        file.write(offset, round.fresh().substr(offset, step.length));
      }
      round.apply(step, certain_);
    } else if (step.kind == Step::kRead) {
      File& reader = step.length % 3 == 0 ? *reading_ : file;
      expect_old_or_new(reader.read(step.offset, step.length), step.offset, step.length);
      EXPECT_EQ(reader.size(), kSize);
    } else if (step.kind == Step::kSync) {
      ok(MPI_File_sync(*own_));
    } else if (step.kind == Step::kFlush) {
      own_->set_hints({{"pmembb_flush", step.through_own_handle ? "wait" : "start"}});
    } else {
      const std::string mode = step.through_own_handle ? job_drain_mode() : kModes[step.offset % std::size(kModes)];
      own_.emplace(path_, MPI_MODE_RDWR, MPI_COMM_SELF, Hints{{"pmembb_drain", mode}});
    }
  }

  void finish() {
    own_.reset();
    barrier();
    together_->set_hints({{"pmembb_flush", "wait"}});
    together_.reset();
    expect_content(path_, certain_);
  }

 private:
  void expect_old_or_new(const Bytes& seen, int offset, int length) {
    Bytes allowed = certain_.substr(offset, length);
    for (std::size_t i = 0; i < std::min(seen.size(), allowed.size()); ++i) {
      if (seen[i] == coming_[offset + i]) allowed[i] = seen[i];
    }
    EXPECT_TRUE(same(seen, allowed)) << "in a read at " << offset;
  }

  std::string path_;
  Bytes certain_;            // after the earlier rounds, and this rank's writes so far
  Bytes coming_ = certain_;  // after this round
  std::optional<File> together_, own_, reading_;
};

TEST(Crowd, NeitherHangsNorReadsWhatWasOverwritten) {
  std::array<CrowdedFile, kFiles> files{CrowdedFile(0), CrowdedFile(1)};
  for (int i = 0; i < absl::GetFlag(FLAGS_rounds); ++i) {
    const Round round(absl::GetFlag(FLAGS_seed) + i);
    SCOPED_TRACE(fmt::format("seed {}", absl::GetFlag(FLAGS_seed) + i));
    for (int rank = 0; rank < rank_count(); ++rank) {
      for (const Step& step : round.steps_of(rank)) files.at(step.file).foresee(round, step);
    }
    barrier();
    renew_patience();
    for (const Step& step : round.steps_of(my_rank())) files.at(step.file).take(round, step);
    for (CrowdedFile& file : files) file.end_round();
  }
  for (CrowdedFile& file : files) file.finish();
}

}  // namespace
}  // namespace pmembb::test
