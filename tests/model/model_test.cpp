// Runs random episodes of MPI-IO calls, and compares every read, every size and the real file with a file in memory.
// Repeat a failure with the same job and `--seed SEED --episodes 1 --trace=true`.
#include <absl/flags/flag.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <memory>
#include <numeric>
#include <thread>

#include "tests/model/baton.hpp"
#include "tests/model/model_file.hpp"

ABSL_FLAG(int, seed, 1, "The seed of the first episode; the others count up from it");
ABSL_FLAG(int, episodes, 4, "The number of episodes, each on a file of its own");
ABSL_FLAG(int, steps, 400, "The number of random steps in an episode");
ABSL_FLAG(bool, trace, false, "Print every step");

namespace pmembb::test {
namespace {

constexpr int kMaxHandles = 4;
constexpr int kSpan = 1 << 20;  // transfers start below this byte, so that the file outgrows the smallest pool
constexpr const char* kModes[] = {"sync", "background", "manual", "keep"};

struct Handle {
  int number = 0;
  std::vector<int> members;  // ranks of the world
  int amode = 0;
  std::vector<View> views = std::vector<View>(rank_count());
  std::unique_ptr<File> file;  // null on the other ranks
};

class Episode {
 public:
  explicit Episode(int seed) : seed_(seed), dice_(seed), path_(test_path(std::to_string(seed))) {}

  void run() {
    on_rank(0, [&] { std::filesystem::create_symlink(path_, path_ + "-link"); });
    while (step_ < absl::GetFlag(FLAGS_steps)) {
      if (handles_.empty()) open();
      random_step(handles_[dice_.below(handles_.size())]);
    }
    if (handles_.empty()) open();
    if (hinted_modes_) flush(handles_.front(), "wait");  // it may be in `keep`, which the end of the job leaves alone
    close_all();
    take_step(all_ranks(), "reopen and read everything", [&] { expect_content(path_, model_.content()); });
  }

 private:
  void random_step(Handle& handle) {
    const int roll = dice_.below(1000);
    if (roll < 480) return write(handle, /*together=*/roll < 80);
    if (roll < 740) return read(handle, /*together=*/roll < 540);
    if (roll < 790) return check_size(handle);
    if (roll < 840) return set_view(handle);
    if (roll < 880) return handles_.size() < kMaxHandles ? open() : close(handle);
    if (roll < 910) return close(handle);
    if (roll < 930) return resize(handle);
    if (roll < 950) return sync(handle);
    if (roll < 960) return set_atomicity(handle);
    if (roll < 975) return set_mode(handle);
    if (roll < 987) return flush(handle, dice_.one_in(2) ? "start" : "wait");
    if (roll < 997) return compute();
    delete_file();
  }

  // The actors act, after everything that came before.
  void take_step(const std::vector<int>& actors, const std::string& what, const std::function<void()>& action) {
    const std::string order = baton_.pass_to(actors);
    description_ = fmt::format("seed {}, step {}: ranks {} {} [after {}]", seed_, ++step_, actors, what, order);
    if (absl::GetFlag(FLAGS_trace) && my_rank() == actors.front()) fmt::print(stderr, "{}\n", description_);
    if (std::ranges::count(actors, my_rank()) > 0) action();
    stop_on_failure();
  }

  void take_step(const Handle& handle, const std::string& what, const std::function<void(File&)>& action) {
    take_step(handle.members, fmt::format("{} on handle {}", what, handle.number), [&] { action(*handle.file); });
  }

  void stop_on_failure() const {
    if (!testing::Test::HasFailure()) return;
    fmt::print(stderr, "mismatch at {}\n", description_);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }

  static std::vector<int> all_ranks() {
    std::vector<int> ranks(rank_count());
    std::iota(ranks.begin(), ranks.end(), 0);
    return ranks;
  }

  void open() {
    Handle handle{.number = step_ + 1};
    const bool whole_world = dice_.one_in(2);
    handle.members = whole_world ? all_ranks() : dice_.sample_of(1 + dice_.below(rank_count()), rank_count());
    handle.amode = exists_ ? dice_.pick(std::array{MPI_MODE_RDONLY, MPI_MODE_WRONLY, MPI_MODE_RDWR, kCreate}) : kCreate;
    const std::string path = exists_ && dice_.one_in(3) ? path_ + "-link" : path_;
    Hints hints;
    if (may_hint_modes_ && dice_.one_in(3)) hints = mode_hint();
    exists_ = true;
    take_step(
        handle.members, fmt::format("open handle {} with amode {} and {}", handle.number, handle.amode, hints), [&] {
          const bool predefined = whole_world || handle.members.size() == 1;
          MPI_Comm comm = whole_world ? MPI_COMM_WORLD : predefined ? MPI_COMM_SELF : communicator(handle.members);
          handle.file = std::make_unique<File>(path, handle.amode, comm, hints);
          if (!predefined) MPI_Comm_free(&comm);
        });
    handles_.push_back(std::move(handle));
  }

  static MPI_Comm communicator(const std::vector<int>& members) {
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, members.size(), members.data(), &group);
    MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &comm);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return comm;
  }

  void close(Handle& handle) {
    take_step(handle, "close", [](File& file) { file.close(); });
    handles_.erase(handles_.begin() + (&handle - handles_.data()));
    if (handles_.empty() && job_drain_mode() == "sync" && !hinted_modes_) check_real_file();
  }

  void close_all() {
    while (!handles_.empty()) close(handles_.back());
  }

  void delete_file() {
    close_all();
    const bool posix = dice_.one_in(2);
    take_step({dice_.below(rank_count())}, posix ? "unlink" : "delete", [&] {
      posix ? static_cast<void>(std::filesystem::remove(path_)) : ok(MPI_File_delete(path_.c_str(), MPI_INFO_NULL));
    });
    model_.resize(0);
    exists_ = false;
  }

  void set_view(Handle& handle) {
    const bool interleaved = dice_.one_in(3);
    const int turn = dice_.magnitude(14);
    for (int place = 0; const int rank : handle.members) {
      View& view = handle.views[rank];
      view = interleaved ? View{place++ * turn, {0}, {turn}, turn * rank_count()} : random_view();
    }
    const View& view = handle.views[my_rank()];
    take_step(handle,
              fmt::format("set views, on rank {} of {} bytes at {} in every {} from {},", my_rank(), view.lengths,
                          view.starts, view.period, view.displacement),
              [&](File& file) { file.set_view(view.displacement, MPI_BYTE, view.filetype()); });
  }

  View random_view() {
    if (dice_.one_in(3)) return {.displacement = dice_.magnitude(12)};
    View view{dice_.magnitude(12), {}, {}, 0};
    for (int blocks = 1 + dice_.below(4); blocks > 0; --blocks) {
      view.lengths.push_back(dice_.magnitude(13));
      view.starts.push_back(view.period + dice_.below(2 * view.lengths.back()));
      view.period = view.starts.back() + view.lengths.back() + dice_.below(2) * dice_.below(view.lengths.back());
    }
    return view;
  }

  // Where one rank transfers how much. Most transfers come near the one before, for order matters only where they meet.
  std::pair<int, int> random_range(const View& view) {
    if (dice_.one_in(12)) focus_ = dice_.one_in(4) ? 0 : dice_.below(kSpan);
    const int size = dice_.one_in(30) ? 0 : dice_.one_in(25) ? 200'000 + dice_.below(200'000) : dice_.magnitude(15);
    const long most = 1000L * view.tile_bytes();  // so that tiny blocks do not take all the time
    return {view.offset_near(focus_ + dice_.magnitude(13) - 1), std::min<long>(size, most)};
  }

  std::vector<int> pick_actors(const Handle& handle, bool together) {
    return together ? handle.members : std::vector{dice_.pick(handle.members)};
  }

  void write(Handle& handle, bool together) {
    if (handle.amode == MPI_MODE_RDONLY) return;
    const std::vector<int> actors = pick_actors(handle, together);
    std::vector<std::pair<int, int>> ranges;
    int offset = 0;
    Bytes data;
    for (const int rank : actors) {
      const auto [start, size] = ranges.emplace_back(random_range(handle.views[rank]));
      Bytes written = model_.write(handle.views[rank], start, size, step_ + 1);
      if (rank == my_rank()) std::tie(offset, data) = std::pair(start, std::move(written));
    }
    take_step(actors,
              fmt::format("write{} (offset, size) {} on handle {}", together ? "_all" : "", ranges, handle.number),
              [&] { together ? handle.file->write_all(offset, data) : handle.file->write(offset, data); });
  }

  void read(Handle& handle, bool together) {
    if (handle.amode == MPI_MODE_WRONLY) return;
    const std::vector<int> actors = pick_actors(handle, together);
    std::vector<std::pair<int, int>> ranges;
    std::pair<int, int> mine;
    for (const int rank : actors) {
      ranges.push_back(random_range(handle.views[rank]));
      if (rank == my_rank()) mine = ranges.back();
    }
    take_step(actors,
              fmt::format("read{} (offset, size) {} on handle {}", together ? "_all" : "", ranges, handle.number), [&] {
                const auto [offset, size] = mine;
                const Bytes data = together ? handle.file->read_all(offset, size) : handle.file->read(offset, size);
                EXPECT_TRUE(model_.check(handle.views[my_rank()], offset, size, data));
              });
  }

  void check_size(Handle& handle) {
    take_step(pick_actors(handle, /*together=*/false), fmt::format("get the size on handle {}", handle.number),
              [&] { EXPECT_EQ(handle.file->size(), std::ssize(model_.content())); });
  }

  void check_real_file() {
    take_step({dice_.below(rank_count())}, "read the real file", [&] {
      // GlusterFS's client answers POSIX from a cache that can be a second behind. A read through pmembb renews it.
      if (std::getenv("PFS") != nullptr) File(path_, MPI_MODE_RDONLY, MPI_COMM_SELF).read(0, 1);
      EXPECT_TRUE(model_.check({}, 0, model_.content().size(), read_real_file(path_)));
    });
  }

  void resize(Handle& handle) {
    if (handle.amode == MPI_MODE_RDONLY) return;
    const std::size_t size = dice_.one_in(6) ? 0 : focus_ + dice_.magnitude(17);
    const bool preallocate = dice_.one_in(4);
    model_.resize(preallocate ? std::max(size, model_.content().size()) : size);
    take_step(handle, fmt::format("{} {}", preallocate ? "preallocate" : "set the size to", size),
              [&](File& file) { ok((preallocate ? MPI_File_preallocate : MPI_File_set_size)(file, size)); });
  }

  void sync(Handle& handle) {
    if (handle.amode != MPI_MODE_RDONLY) take_step(handle, "sync", [](File& file) { ok(MPI_File_sync(file)); });
  }

  void set_atomicity(Handle& handle) {
    const int flag = dice_.one_in(3) ? 1 : 0;
    take_step(handle, fmt::format("set atomicity {}", flag),
              [&](File& file) { ok(MPI_File_set_atomicity(file, flag)); });
  }

  Hints mode_hint() {
    hinted_modes_ = true;
    return {{"pmembb_drain", dice_.pick(kModes)}};
  }

  void set_mode(Handle& handle) {
    if (!may_hint_modes_) return;
    const Hints hints = mode_hint();
    take_step(handle, fmt::format("set {}", hints), [&](File& file) { file.set_hints(hints); });
  }

  void flush(Handle& handle, const std::string& command) {
    take_step(handle, "flush=" + command, [&](File& file) { file.set_hints({{"pmembb_flush", command}}); });
    if (command == "wait") check_real_file();
  }

  // Lets clocks drift, and a drain in the background get ahead.
  void compute() {
    take_step({dice_.below(rank_count())}, "compute",
              [] { std::this_thread::sleep_for(std::chrono::milliseconds(10)); });
  }

  const int seed_;
  const bool may_hint_modes_ = seed_ % 2 == 0;  // the other episodes stay in the job's mode
  Dice dice_;
  Baton baton_{dice_};
  const std::string path_;
  ModelFile model_{seed_};
  std::vector<Handle> handles_;
  bool exists_ = false;
  bool hinted_modes_ = false;
  int focus_ = 0;
  int step_ = 0;
  std::string description_;
};

TEST(Model, AgreesWithEveryEpisode) {
  for (int i = 0; i < absl::GetFlag(FLAGS_episodes); ++i) {
    renew_patience();
    Episode(absl::GetFlag(FLAGS_seed) + i).run();
  }
}

}  // namespace
}  // namespace pmembb::test
