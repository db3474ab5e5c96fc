#include "fcoll/job.hpp"

#include "base/host.hpp"
#include "base/rules.hpp"

namespace pmembb {
namespace {

constexpr uint64_t kRanks = 1 << 20;

std::unique_ptr<Pool> open_pool(const Communicator& world, const Settings& settings, std::string_view path_setting,
                                bool create) {
  PoolOptions options{settings.path, settings.size, 0, static_cast<uint32_t>(world.rank()), false, create};
  auto failure = failure_of([&] { options.job = random_word(); });
  // Not a broadcast: one more message in one direction than in the other puts Open MPI's shared-memory queues out of
  // step with their cache lines, and the program's barriers then take up to a fifth longer.
  world.reduce({&options.job, 1}, MPI_BXOR);
  std::unique_ptr<Pool> pool;
  if (!failure) failure = failure_of([&] { pool = std::make_unique<Pool>(options); });
  if (failure)
    failure = Error(failure->cause(), "{} is unusable on {}: {}", path_setting, host_name(), failure->what());
  world.share_failure(failure);
  return pool;
}

Cluster join_nodes(Communicator world, Pool& pool, const Settings& settings, const MpiLibrary& library) {
  // A pool that only stages bursts must not take a quarter of the node's memory, as pinning it would.
  uint64_t chosen =
      !settings.path.empty() || settings.size != 0 || settings.drain != DrainMode::kSync || may_defer(settings.rules);
  world.reduce({&chosen, 1}, MPI_MAX);
  using enum Cluster::Rdma;
  return {std::move(world), pool, library, settings.require_rdma ? kRequired : chosen != 0 ? kIfPossible : kNever};
}

}  // namespace

Job::Job(Communicator world, const Settings& settings, const MpiLibrary& library, std::string_view path_setting,
         bool create)
    : Job(settings, open_pool(world, settings, path_setting, create),
          [&](Pool& pool) { return join_nodes(std::move(world), pool, settings, library); }) {}

Job::Job(const AgentSetup& running)
    : Job({.path = running.pool_path},
          std::make_unique<Pool>(
              PoolOptions{.path = running.pool_path, .job = running.job, .rank = kRanks, .create = false}),
          [&](Pool& pool) { return Cluster(Directory::from_bytes(running.directory), pool); }) {}

Job::Job(const Settings& settings, std::unique_ptr<Pool> pool, const std::function<Cluster(Pool&)>& join)
    : settings_(settings),
      pool_(std::move(pool)),
      cluster_(join(*pool_)),
      files_(*pool_, settings.report != ReportFormat::kOff,
             cluster_.spans_nodes() ? RealFile::Writers::kSeveralNodes : RealFile::Writers::kThisNode),
      holders_(*pool_, cluster_.directory(), files_, cluster_.channel()),
      self_(cluster_),
      agent_(*pool_, cluster_.directory(), settings.path, settings.report != ReportFormat::kOff),
      background_(*pool_, cluster_.directory(), agent_, files_),
      bursts_(*pool_, agent_, cluster_.ranks_on(cluster_.node()).size(), cluster_.spans_nodes()) {
  if (Mailbox* mailbox = cluster_.mailbox()) {
    mailbox->on(Mailbox::kHolderCall, [this](std::string_view request) { return holders_.service().serve(request); });
  }
  holders_.while_waiting([this] { agent_.ask({AgentOrder::kAskNothing}); });  // It may be stopped, with the lock.
  if (settings.size != 0 && round_down(settings.size, kPage) != pool_->geometry().size) {
    size_notice_ = fmt::format("io_pmembb_size is not applied: the pool {} is in use or holds data, and keeps its {}",
                               quote(pool_->file().path()), format_bytes(pool_->geometry().size));
  }
  if (settings_.path.empty()) settings_.path = kDefaultPoolDirectory;
  settings_.size = pool_->geometry().size;
}

uint64_t Job::next_open_id() {
  last_open_id_.raise(round_down(pool_->clock().now(), kRanks));
  return last_open_id_.add(kRanks) + cluster_.world().rank();
}

bool Job::was_root_of(uint64_t open_id) const { return std::cmp_equal(open_id % kRanks, cluster_.world().rank()); }

void Job::start_agents_for_members() {
  if (!cluster_.spans_nodes() || !cluster_.leads_node() || !agent_.connect()) return;
  if (pool_->has_members()) agent_.tell({AgentOrder::kWatchMembers});
}

std::vector<std::string> Job::notices() const {
  std::vector<std::string> lines;
  if (!size_notice_.empty()) lines.push_back(size_notice_);
  if (!cluster_.notice().empty()) lines.push_back(cluster_.notice());
  return lines;
}

}  // namespace pmembb
