// pmembb-agent JOB PATH: finishes a job's bursts on one node when its ranks cannot. A rank starts it, with every signal
// blocked. It ends when the job has, and as the pool's last user it then removes an empty default pool.

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <filesystem>

#include "fcoll/agent_link.hpp"
#include "fcoll/dead_bursts.hpp"
#include "logstore/drain/burst_drain.hpp"
#include "logstore/drain/burst_timer.hpp"
#include "logstore/file/witness.hpp"

namespace pmembb {
namespace {

// A rank's own timer has not got to a burst of this age, so the rank may be stopped.
constexpr uint64_t kNeglected = BurstTimer::kLongestBurst + kSecond / 10;
constexpr int kTickMilliseconds = 150;
constexpr int kDyingTickMilliseconds = 2;

class Agent {
 public:
  Agent(uint64_t job, std::string pool_path) : job_(job), pool_path_(std::move(pool_path)) {}

  void run() {
    do {
      listen();
      if (!held_.empty()) look_after_logs();
    } while (!ranks_.empty() || pool().job_alive(job_));
    look_after_logs();
    // What is left is in doubt, or its descriptor never came, as when an earlier agent died with it.
    FileTable files(pool(), false);
    const auto left = [&](const FileLog& log) { return log.entry().job == job_ && !Witness(log).failed(); };
    DeadBursts(pool(), files, DeadBursts::Role::kAgent, left).finish_and_tell();
  }

 private:
  // Opened late, so that a job that logs nothing and ends cleanly has the pool to itself.
  Pool& pool() {
    if (!pool_) pool_.emplace(PoolOptions{.path = pool_path_, .job = agent_of(job_), .create = false});
    return *pool_;
  }

  // Waits for the ranks or for the next tick, and takes in all that has come.
  void listen() {
    const int patience = dying_ && ranks_.empty() ? kDyingTickMilliseconds : held_.empty() ? -1 : kTickMilliseconds;
    for (int timeout = patience;; timeout = 0) {
      std::vector<pollfd> sockets{{AgentLink::kListener, POLLIN}};
      for (const Descriptor& rank : ranks_) sockets.push_back({rank.get(), POLLIN});
      if (poll(sockets.data(), sockets.size(), timeout) <= 0) return;
      for (size_t index = ranks_.size(); index-- > 0;) {
        if (sockets[index + 1].revents != 0) hear(index);
      }
      if (sockets[0].revents == 0) continue;
      Descriptor rank(accept4(AgentLink::kListener, nullptr, nullptr, SOCK_CLOEXEC));
      if (!rank) return;
      if (is_own_user(rank)) ranks_.push_back(std::move(rank));
    }
  }

  void hear(size_t rank) {
    auto file = receive_from_rank(ranks_[rank]);
    if (!file) {
      ranks_.erase(ranks_.begin() + rank);
      dying_ = true;
    } else if (*file) {
      failure_of([&] {  // Without the descriptor, the file can still be found by its name.
        const std::string link = file->link();
        auto real = std::make_shared<RealFile>(std::move(*file), std::filesystem::read_symlink(link));
        const FileId id = real->id();
        held_.try_emplace(id, pool(), std::move(real), std::make_shared<Counters>());
      });
    }
  }

  // Drains what the ranks will not, and closes the files that have no burst log left.
  void look_after_logs() {
    std::map<FileId, BufferedFile> still_needed;
    for (const FileLog& log : FileLog::all(pool())) {
      const auto file = held_.find(log.id());
      if (!log.holds_bursts() || file == held_.end() || Witness(log).failed()) continue;
      if (auto failure = failure_of([&] { look_after(file->second, log); })) warn(failure->what());
    }
    for (const FileLog& log : FileLog::all(pool())) {
      if (log.holds_bursts() && !Witness(log).failed()) still_needed.insert(held_.extract(log.id()));
    }
    held_.swap(still_needed);
    if (pool().job_alive(job_)) trusted_at_ = nanoseconds();
  }

  void look_after(BufferedFile& file, FileLog log) {
    const bool dead = !log.in_use_by_running_job();
    if (!dead && (log.segments().empty() || (!dying_ && age_of(log) < kNeglected))) return;
    const auto lock = DrainLock::try_take(log, false);
    if (!lock || !log.exists()) return;
    if (dead) log.recover(false);
    const uint64_t before = file.counters()[kBytesDrained];
    // A log's own activity shows that its job was alive then, even if this process was asleep.
    const Stamp now = pool().clock().now();
    const uint64_t idle = now - std::min(now, Witness(log).last_activity());
    drain_witnessed(file, log, dead ? std::min(idle, nanoseconds() - trusted_at_) : 0);
    if (file.counters()[kBytesDrained] != before) trusted_at_ = nanoseconds();  // Working is not stalling.
  }

  const uint64_t job_;
  const std::string pool_path_;
  std::optional<Pool> pool_;
  std::vector<Descriptor> ranks_;
  std::map<FileId, BufferedFile> held_;
  bool dying_ = false;  // A rank has ended.
  // When the job was last known to be alive, so that whatever had happened to its files was its own doing.
  uint64_t trusted_at_ = nanoseconds();
};

// Lets go of what a rank has left open to its children, and makes room for the ranks' files.
void leave_the_rank_behind() {
  std::vector<int> inherited;
  for (const auto& item : std::filesystem::directory_iterator("/proc/self/fd")) {
    inherited.push_back(std::stoi(item.path().filename()));
  }
  for (const int number : inherited) {
    if (number > AgentLink::kListener) close(number);
  }
  std::filesystem::current_path("/");
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace
}  // namespace pmembb

int main(int argc, char** argv) {
  using namespace pmembb;
  if (argc != 3) {
    std::fputs("pmembb-agent is started by the ranks of a job, and not by hand\n", stderr);
    return EXIT_FAILURE;
  }
  const auto failure = failure_of([&] {
    leave_the_rank_behind();
    Agent(std::stoull(argv[1], nullptr, 16), argv[2]).run();
  });
  // A job that ends cleanly takes its default pool with it.
  if (!failure || failure->cause() == Cause::kNoSuchFile) return EXIT_SUCCESS;
  warn(fmt::format("the agent has given up: {}", failure->what()));
  return EXIT_FAILURE;
}
