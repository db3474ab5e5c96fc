#include "fcoll/job.hpp"

#include "base/host.hpp"

namespace pmembb {
namespace {

std::unique_ptr<Pool> open_pool(const Communicator& world, const Settings& settings, std::string_view path_setting,
                                bool create) {
  PoolOptions options{settings.path, settings.size, 0, static_cast<uint32_t>(world.rank()), create};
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

Cluster join_nodes(Communicator world, Pool& pool, const Settings& settings, Mailbox::Completed completed) {
  // A pool that only stages bursts must not take a quarter of the node's memory, as pinning it would.
  uint64_t chosen = !settings.path.empty() || settings.size != 0 || settings.drain != DrainMode::kSync;
  world.reduce({&chosen, 1}, MPI_MAX);
  using enum Cluster::Rdma;
  return {std::move(world), pool, completed, settings.require_rdma ? kRequired : chosen != 0 ? kIfPossible : kNever};
}

}  // namespace

Job::Job(Communicator world, const Settings& settings, Mailbox::Completed completed, std::string_view path_setting,
         bool create)
    : settings_(settings),
      pool_(open_pool(world, settings, path_setting, create)),
      cluster_(join_nodes(std::move(world), *pool_, settings, completed)),
      files_(*pool_, settings.report != ReportFormat::kOff,
             cluster_.spans_nodes() ? RealFile::Writers::kSeveralNodes : RealFile::Writers::kThisNode),
      service_(*pool_, cluster_, files_),
      self_(cluster_),
      bursts_(*pool_, settings.path, cluster_.ranks_on(cluster_.node()).size(), cluster_.spans_nodes()) {
  if (settings.size != 0 && round_down(settings.size, kPage) != pool_->geometry().size) {
    size_notice_ = fmt::format("io_pmembb_size is not applied: the pool {} is in use or holds data, and keeps its {}",
                               quote(pool_->file().path()), format_bytes(pool_->geometry().size));
  }
  if (settings_.path.empty()) settings_.path = kDefaultPoolDirectory;
  settings_.size = pool_->geometry().size;
}

uint64_t Job::next_open_id() {
  constexpr uint64_t kRanks = 1 << 20;
  last_open_id_.raise(round_down(pool_->clock().now(), kRanks));
  return last_open_id_.add(kRanks) + cluster_.world().rank();
}

std::vector<std::string> Job::notices() const {
  std::vector<std::string> lines;
  if (!size_notice_.empty()) lines.push_back(size_notice_);
  if (!cluster_.notice().empty()) lines.push_back(cluster_.notice());
  return lines;
}

std::vector<HolderId> Job::local_holder_ids(const BufferedFile& file) {
  std::vector<HolderId> holder_ids;
  for (const FileLog& log : FileLog::all(*pool_)) {
    if (log.serves(file.real().id())) holder_ids.push_back({cluster_.node(), log.slot(), log.token()});
  }
  return holder_ids;
}

std::vector<HolderId> Job::holder_ids(const BufferedFile& file) {
  if (!pool_->knows_of_deferred_logs()) return {};
  std::vector<HolderId> holder_ids = local_holder_ids(file);
  std::erase_if(holder_ids, [&](const HolderId& holder_id) {
    return FileLog(*pool_, holder_id.slot, holder_id.token).holds_bursts();
  });
  std::ranges::sort(holder_ids);
  if (!cluster_.spans_nodes()) return holder_ids;
  file.real().status();  // Refreshes a client's cache of attributes.
  for (const Marks marks(file.real()); const Mark& mark : marks.holders()) {
    const auto node = cluster_.node_with(mark.pool);
    if (node) holder_ids.push_back({*node, mark.slot, mark.token});
  }
  std::ranges::sort(holder_ids);
  holder_ids.erase(std::unique(holder_ids.begin(), holder_ids.end()), holder_ids.end());
  return holder_ids;
}

void Job::require_reach(const BufferedFile& file) {
  const Marks marks(file.real());
  std::vector<Mark> unreachable = marks.holders();
  std::erase_if(unreachable, [&](const Mark& mark) { return cluster_.node_with(mark.pool).has_value(); });
  if (!unreachable.empty()) throw out_of_reach(file.real(), marks, unreachable);
}

std::vector<Holder> Job::holders(const Group& group, std::span<const HolderId> holder_ids) {
  std::vector<Holder> holders;
  for (const HolderId& holder_id : holder_ids)
    holders.push_back({cluster_.pool_of(group.contact(holder_id.node)), holder_id.slot, holder_id.token});
  return holders;
}

std::unique_ptr<FileIndex> Job::index(const Group& group, std::span<const HolderId> holder_ids, const Extent& scope) {
  auto index = std::make_unique<FileIndex>(*pool_);
  index->set_scope(scope);
  index->limit_patience();
  index->set_holders(holders(group, holder_ids));
  index->refresh(FileIndex::Poll::kAll);
  return index;
}

}  // namespace pmembb
