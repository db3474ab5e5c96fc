#include "rma/cluster.hpp"

#include "base/host.hpp"
#include "rma/verbs_probe.hpp"

namespace pmembb {
namespace {

class PoolOfRank : public RemotePool {
 public:
  PoolOfRank(Transport& transport, int rank, const Geometry& geometry)
      : transport_(transport), rank_(rank), geometry_(geometry) {}

  const Geometry& geometry() const override { return geometry_; }
  void get(uint64_t token, LogOffset offset, void* target, size_t size) override {
    transport_.get(rank_, {token, offset, size}, target);
  }
  void wait() override { transport_.wait(rank_); }

 private:
  Transport& transport_;
  int rank_;
  const Geometry& geometry_;
};

}  // namespace

Cluster::Cluster(Communicator world, Pool& pool, const MpiLibrary& library, Rdma rdma)
    : world_(std::move(world)), pool_(pool), rdma_(rdma), orders_unseen_(library.orders_unseen) {
  std::vector<uint64_t> pools(world_.size(), pool.id());
  if (world_.size() > 1) check(PMPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, pools.data(), 1, MPI_UINT64_T, world_.get()));
  std::map<uint64_t, uint32_t> node_with;
  for (int rank = 0; rank < world_.size(); ++rank) {
    const auto [place, added] = node_with.try_emplace(pools[rank], ranks_on_.size());
    if (added) ranks_on_.emplace_back();
    ranks_on_[place->second].push_back(rank);
    node_of_.push_back(place->second);
  }
  directory_ = spans_nodes() ? exchange_records(library) : Directory({NodeRecord::of(pool)}, {}, "");
  channel_.emplace(*directory_);
  if (!spans_nodes()) return;
  mailbox_ = std::make_unique<Mailbox>(Communicator::split(world_.get()), library.completed);
  mailbox_->on(Mailbox::kPoolAccess, [&pool](std::string_view message) {
    // A copy, since the NIC may be unable to send from the pool.
    std::string reply;
    for (size_t first = 0; first < message.size(); first += sizeof(PoolAccess))
      reply += serve_access(pool, object_from<PoolAccess>(message.substr(first))).view();
    return reply;
  });
  causal_order_ = std::make_unique<CausalOrder>(world_, *mailbox_, pool, node(), ranks_on_.size());
  messages_ = make_message_transport(*mailbox_);
  if (rdma == Rdma::kRequired) connect(world_);  // The job must not start without.
}

Cluster::Cluster(Directory directory, Pool& pool)
    : pool_(pool),
      rdma_(Rdma::kNever),
      orders_unseen_(nullptr),
      ranks_on_(directory.size()),
      node_of_{directory.own_node()},
      directory_(std::move(directory)) {
  ranks_on_[node()].push_back(world_.rank());
  channel_.emplace(*directory_);
}

// Each word is zero on all ranks but one, so one reduction tells everybody everything.
Directory Cluster::exchange_records(const MpiLibrary& library) {
  const Interfaces interfaces = library.interfaces();
  std::vector<NodeRecord> records(ranks_on_.size() + 1);
  if (leads_node()) reserved_port_ = reserve_port(interfaces, records[node()] = NodeRecord::of(pool_));
  // One more record carries the key.
  NodeRecord& spare = records.back();
  const auto failure =
      failure_of([&] { spare = world_.rank() == 0 ? NodeRecord{random_word(), random_word()} : spare; });
  world_.reduce({reinterpret_cast<uint64_t*>(records.data()), records.size() * sizeof spare / sizeof(uint64_t)},
                MPI_BXOR);
  const Directory::Key key{spare.pool, spare.pool_size};
  if (key == Directory::Key{}) world_.throw_from(0, failure);
  records.pop_back();
  return {std::move(records), {.own_node = node(), .key = key}, interfaces.devices};
}

bool Cluster::connect(const Communicator& all) {
  // A window is also a risk that the stock component does not take: an osc component that is set up wrongly can crash.
  if (rdma_ == Rdma::kNever || !spans_nodes()) return false;
  // Threads may be opening files on two communicators at once, and come here in a different order on each rank.
  const bool claimed = !connecting_.exchange(true);
  uint64_t contested = claimed ? 0 : 1;
  all.reduce({&contested, 1}, MPI_MAX);
  if (contested != 0 && claimed) connecting_ = false;
  if (contested == 0) make_window(Communicator::split(all.get(), true, world_.rank()));
  return contested == 0;
}

void Cluster::make_window(const Communicator& world) {
  // The lowest rank with a given trouble speaks for all.
  const auto first_trouble = [&](const std::string& mine) {
    const auto failure = failure_of(
        [&] { world.share_failure(mine.empty() ? std::nullopt : std::optional(Error(Cause::kIo, "{}", mine))); });
    return failure ? std::string(failure->what()) : "";
  };
  const bool leads = leads_node();
  VerbsProbe probe = leads ? probe_verbs(pool_.medium().bytes()) : VerbsProbe{};
  uint64_t any_nic = probe.nic.empty() ? 0 : 1;
  world.reduce({&any_nic, 1}, MPI_MAX);
  if (const auto failure = any_nic != 0 ? failure_of([&] { pool_.note_pages_pinned(); }) : std::nullopt) {
    probe.problem = failure->what();
  }
  std::string trouble = first_trouble(probe.problem.empty() ? ""
                                                            : fmt::format("{} on {} cannot register the pool: {}",
                                                                          probe.nic, host_name(), probe.problem));
  const std::string no_nic =
      first_trouble(leads && probe.nic.empty() ? host_name() + " has no active RDMA device" : "");
  directory_->set_has_nics(trouble.empty() && no_nic.empty());

  if (trouble.empty()) {
    std::vector<int> leaders;
    leaders.reserve(node_of_.size());
    for (const uint32_t node : node_of_) leaders.push_back(ranks_on(node).front());
    window_ = pmembb::make_window(world, pool_, std::move(leaders), no_nic.empty());
    window_ready_ = window_ != nullptr;
    if (!window_) trouble = "Open MPI can make no window with these osc components at this thread level";
  }

  if (rdma_ == Rdma::kRequired && transport_name() != "rdma") {
    const std::string reason = !no_nic.empty()    ? no_nic
                               : !trouble.empty() ? trouble
                                                  : "Open MPI chose the osc component pt2pt; try --mca osc ucx";
    throw Error(Cause::kBadSetting, "io_pmembb_require_rdma is true, but {}", reason);
  }
  if (!trouble.empty()) notice_ = trouble + "; nodes will exchange data by messages";
}

RemotePool* Cluster::pool_of(int rank) {
  if (node_of(rank) == node()) return nullptr;
  const std::lock_guard lock(mutex_);
  Transport& transport = this->transport();
  auto& pool = remote_pools_[{&transport, rank}];
  if (!pool) pool = std::make_unique<PoolOfRank>(transport, rank, directory_->geometry(node_of(rank)));
  return pool.get();
}

uint64_t Cluster::add_to_cell(int rank, LogOffset offset, int64_t amount) {
  const uint32_t owner = node_of(rank);
  if (owner == node()) return pool_.at<Word>(offset).add(amount);
  // Shared pointers are part of the default mode, which must work without agents too. The rank then has to answer.
  if (has_agent(owner)) return channel_->add(owner, offset, amount);
  const PoolAccess addition{static_cast<uint64_t>(amount), offset, 0};
  return object_from<uint64_t>(mailbox_->ask(rank, Mailbox::kPoolAccess, bytes_of(addition))());
}

bool Cluster::has_agent(uint32_t node) {
  std::unique_lock lock(mutex_);
  if (without_agent_.contains(node)) return false;
  lock.unlock();
  const auto failure = failure_of([&] { channel_->connect(node); });
  if (!failure) return true;
  warn_once(fmt::format("{}. Shared pointers and atomic mode now wait for that node's next MPI call", failure->what()));
  lock.lock();
  without_agent_.insert(node);
  return false;
}

}  // namespace pmembb
