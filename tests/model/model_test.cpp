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
  std::vector<View> views = std::vector<View>(Ranks());
  std::unique_ptr<File> file;  // null on the other ranks
};

class Episode {
 public:
  explicit Episode(int seed) : seed_(seed), dice_(seed), path_(Path(std::to_string(seed))) {}

  void Run() {
    OnRank(0, [&] { std::filesystem::create_symlink(path_, path_ + "-link"); });
    while (step_ < absl::GetFlag(FLAGS_steps)) {
      if (handles_.empty()) Open();
      RandomStep(handles_[dice_.Below(handles_.size())]);
    }
    if (handles_.empty()) Open();
    if (hinted_modes_) Flush(handles_.front(), "wait");  // it may be in `keep`, which the end of the job leaves alone
    CloseAll();
    Step(AllRanks(), "reopen and read everything", [&] { ExpectContent(path_, model_.content()); });
  }

 private:
  void RandomStep(Handle& handle) {
    const int roll = dice_.Below(1000);
    if (roll < 480) return Write(handle, /*together=*/roll < 80);
    if (roll < 740) return Read(handle, /*together=*/roll < 540);
    if (roll < 790) return CheckSize(handle);
    if (roll < 840) return SetView(handle);
    if (roll < 880) return handles_.size() < kMaxHandles ? Open() : Close(handle);
    if (roll < 910) return Close(handle);
    if (roll < 930) return Resize(handle);
    if (roll < 950) return Sync(handle);
    if (roll < 960) return SetAtomicity(handle);
    if (roll < 975) return SetMode(handle);
    if (roll < 987) return Flush(handle, dice_.OneIn(2) ? "start" : "wait");
    if (roll < 997) return Compute();
    Delete();
  }

  // The actors act, after everything that came before.
  void Step(const std::vector<int>& actors, const std::string& what, const std::function<void()>& action) {
    const std::string order = baton_.PassTo(actors);
    description_ = fmt::format("seed {}, step {}: ranks {} {} [after {}]", seed_, ++step_, actors, what, order);
    if (absl::GetFlag(FLAGS_trace) && Rank() == actors.front()) fmt::print(stderr, "{}\n", description_);
    if (std::ranges::count(actors, Rank()) > 0) action();
    StopOnFailure();
  }

  void Step(const Handle& handle, const std::string& what, const std::function<void(File&)>& action) {
    Step(handle.members, fmt::format("{} on handle {}", what, handle.number), [&] { action(*handle.file); });
  }

  void StopOnFailure() const {
    if (!testing::Test::HasFailure()) return;
    fmt::print(stderr, "mismatch at {}\n", description_);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }

  static std::vector<int> AllRanks() {
    std::vector<int> ranks(Ranks());
    std::iota(ranks.begin(), ranks.end(), 0);
    return ranks;
  }

  void Open() {
    Handle handle{.number = step_ + 1};
    const bool whole_world = dice_.OneIn(2);
    handle.members = whole_world ? AllRanks() : dice_.Sample(1 + dice_.Below(Ranks()), Ranks());
    handle.amode = exists_ ? dice_.Pick(std::array{MPI_MODE_RDONLY, MPI_MODE_WRONLY, MPI_MODE_RDWR, kCreate}) : kCreate;
    const std::string path = exists_ && dice_.OneIn(3) ? path_ + "-link" : path_;
    Hints hints;
    if (may_hint_modes_ && dice_.OneIn(3)) hints = ModeHint();
    exists_ = true;
    Step(handle.members, fmt::format("open handle {} with amode {} and {}", handle.number, handle.amode, hints), [&] {
      const bool predefined = whole_world || handle.members.size() == 1;
      MPI_Comm comm = whole_world ? MPI_COMM_WORLD : predefined ? MPI_COMM_SELF : Communicator(handle.members);
      handle.file = std::make_unique<File>(path, handle.amode, comm, hints);
      if (!predefined) MPI_Comm_free(&comm);
    });
    handles_.push_back(std::move(handle));
  }

  static MPI_Comm Communicator(const std::vector<int>& members) {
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

  void Close(Handle& handle) {
    Step(handle, "close", [](File& file) { file.Close(); });
    handles_.erase(handles_.begin() + (&handle - handles_.data()));
    if (handles_.empty() && JobDrainMode() == "sync" && !hinted_modes_) CheckRealFile();
  }

  void CloseAll() {
    while (!handles_.empty()) Close(handles_.back());
  }

  void Delete() {
    CloseAll();
    const bool posix = dice_.OneIn(2);
    Step({dice_.Below(Ranks())}, posix ? "unlink" : "delete", [&] {
      posix ? static_cast<void>(std::filesystem::remove(path_)) : Ok(MPI_File_delete(path_.c_str(), MPI_INFO_NULL));
    });
    model_.Resize(0);
    exists_ = false;
  }

  void SetView(Handle& handle) {
    const bool interleaved = dice_.OneIn(3);
    const int turn = dice_.Magnitude(14);
    for (int place = 0; const int rank : handle.members) {
      View& view = handle.views[rank];
      view = interleaved ? View{place++ * turn, {0}, {turn}, turn * Ranks()} : RandomView();
    }
    const View& view = handle.views[Rank()];
    Step(handle,
         fmt::format("set views, on rank {} of {} bytes at {} in every {} from {},", Rank(), view.lengths, view.starts,
                     view.period, view.displacement),
         [&](File& file) { file.SetView(view.displacement, MPI_BYTE, view.Filetype()); });
  }

  View RandomView() {
    if (dice_.OneIn(3)) return {.displacement = dice_.Magnitude(12)};
    View view{dice_.Magnitude(12), {}, {}, 0};
    for (int blocks = 1 + dice_.Below(4); blocks > 0; --blocks) {
      view.lengths.push_back(dice_.Magnitude(13));
      view.starts.push_back(view.period + dice_.Below(2 * view.lengths.back()));
      view.period = view.starts.back() + view.lengths.back() + dice_.Below(2) * dice_.Below(view.lengths.back());
    }
    return view;
  }

  // Where one rank transfers how much. Most transfers come near the one before, for order matters only where they meet.
  std::pair<int, int> RandomRange(const View& view) {
    if (dice_.OneIn(12)) focus_ = dice_.OneIn(4) ? 0 : dice_.Below(kSpan);
    const int size = dice_.OneIn(30) ? 0 : dice_.OneIn(25) ? 200'000 + dice_.Below(200'000) : dice_.Magnitude(15);
    const long most = 1000L * view.TileBytes();  // so that tiny blocks do not take all the time
    return {view.OffsetNear(focus_ + dice_.Magnitude(13) - 1), std::min<long>(size, most)};
  }

  std::vector<int> Actors(const Handle& handle, bool together) {
    return together ? handle.members : std::vector{dice_.Pick(handle.members)};
  }

  void Write(Handle& handle, bool together) {
    if (handle.amode == MPI_MODE_RDONLY) return;
    const std::vector<int> actors = Actors(handle, together);
    std::vector<std::pair<int, int>> ranges;
    int offset = 0;
    Bytes data;
    for (const int rank : actors) {
      const auto [start, size] = ranges.emplace_back(RandomRange(handle.views[rank]));
      Bytes written = model_.Write(handle.views[rank], start, size, step_ + 1);
      if (rank == Rank()) std::tie(offset, data) = std::pair(start, std::move(written));
    }
    Step(actors, fmt::format("write{} (offset, size) {} on handle {}", together ? "_all" : "", ranges, handle.number),
         [&] { together ? handle.file->WriteAll(offset, data) : handle.file->Write(offset, data); });
  }

  void Read(Handle& handle, bool together) {
    if (handle.amode == MPI_MODE_WRONLY) return;
    const std::vector<int> actors = Actors(handle, together);
    std::vector<std::pair<int, int>> ranges;
    std::pair<int, int> mine;
    for (const int rank : actors) {
      ranges.push_back(RandomRange(handle.views[rank]));
      if (rank == Rank()) mine = ranges.back();
    }
    Step(actors, fmt::format("read{} (offset, size) {} on handle {}", together ? "_all" : "", ranges, handle.number),
         [&] {
           const auto [offset, size] = mine;
           const Bytes data = together ? handle.file->ReadAll(offset, size) : handle.file->Read(offset, size);
           EXPECT_TRUE(model_.Check(handle.views[Rank()], offset, size, data));
         });
  }

  void CheckSize(Handle& handle) {
    Step(Actors(handle, /*together=*/false), fmt::format("get the size on handle {}", handle.number),
         [&] { EXPECT_EQ(handle.file->Size(), std::ssize(model_.content())); });
  }

  void CheckRealFile() {
    Step({dice_.Below(Ranks())}, "read the real file",
         [&] { EXPECT_TRUE(model_.Check({}, 0, model_.content().size(), ReadRealFile(path_))); });
  }

  void Resize(Handle& handle) {
    if (handle.amode == MPI_MODE_RDONLY) return;
    const std::size_t size = dice_.OneIn(6) ? 0 : focus_ + dice_.Magnitude(17);
    const bool preallocate = dice_.OneIn(4);
    model_.Resize(preallocate ? std::max(size, model_.content().size()) : size);
    Step(handle, fmt::format("{} {}", preallocate ? "preallocate" : "set the size to", size),
         [&](File& file) { Ok((preallocate ? MPI_File_preallocate : MPI_File_set_size)(file, size)); });
  }

  void Sync(Handle& handle) {
    if (handle.amode != MPI_MODE_RDONLY) Step(handle, "sync", [](File& file) { Ok(MPI_File_sync(file)); });
  }

  void SetAtomicity(Handle& handle) {
    const int flag = dice_.OneIn(3) ? 1 : 0;
    Step(handle, fmt::format("set atomicity {}", flag), [&](File& file) { Ok(MPI_File_set_atomicity(file, flag)); });
  }

  Hints ModeHint() {
    hinted_modes_ = true;
    return {{"pmembb_drain", dice_.Pick(kModes)}};
  }

  void SetMode(Handle& handle) {
    if (!may_hint_modes_) return;
    const Hints hints = ModeHint();
    Step(handle, fmt::format("set {}", hints), [&](File& file) { file.SetHints(hints); });
  }

  void Flush(Handle& handle, const std::string& command) {
    Step(handle, "flush=" + command, [&](File& file) { file.SetHints({{"pmembb_flush", command}}); });
    if (command == "wait") CheckRealFile();
  }

  // Lets clocks drift, and a drain in the background get ahead.
  void Compute() {
    Step({dice_.Below(Ranks())}, "compute", [] { std::this_thread::sleep_for(std::chrono::milliseconds(10)); });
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
  for (int i = 0; i < absl::GetFlag(FLAGS_episodes); ++i) Episode(absl::GetFlag(FLAGS_seed) + i).Run();
}

}  // namespace
}  // namespace pmembb::test
