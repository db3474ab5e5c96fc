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
  void get(LogOffset offset, void* target, size_t size) override { transport_.get(rank_, offset, target, size); }
  void wait() override { transport_.wait(rank_); }

 private:
  Transport& transport_;
  int rank_;
  const Geometry& geometry_;
};

}  // namespace

Cluster::Cluster(Communicator world, Pool& pool, Mailbox::Completed completed, Rdma rdma)
    : world_(std::move(world)), pool_(pool) {
  struct PoolOfNode {
    uint64_t id;
    uint64_t size;
    Shape shape;
  };
  std::vector<PoolOfNode> pools(world_.size(), {pool.id(), pool.geometry().size, pool.geometry().shape()});
  if (world_.size() > 1) {
    check(PMPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, pools.data(), sizeof(PoolOfNode), MPI_BYTE, world_.get()));
  }
  for (int rank = 0; rank < world_.size(); ++rank) {
    const auto [id, size, shape] = pools[rank];
    const auto [place, added] = node_with_.try_emplace(id, nodes_.size());
    if (added) nodes_.push_back({Geometry(size, shape)});
    nodes_[place->second].ranks.push_back(rank);
    node_of_.push_back(place->second);
  }
  if (!spans_nodes()) return;
  mailbox_ = std::make_unique<Mailbox>(Communicator::split(world_.get()), completed);
  causal_order_ = std::make_unique<CausalOrder>(world_, *mailbox_, pool, node(), nodes_.size());
  connect(rdma);
  pool.set_progress([this] { mailbox_->progress(); });
}

Cluster::~Cluster() { pool_.set_progress(nullptr); }

void Cluster::connect(Rdma rdma) {
  // A window is also a risk that the stock component does not take: an osc component that is set up wrongly can crash.
  if (rdma == Rdma::kNever) {
    transport_ = make_message_transport(*mailbox_, pool_);
    return;
  }
  // The lowest rank with a given trouble speaks for all.
  const auto first_trouble = [&](const std::string& mine) {
    const auto failure = failure_of(
        [&] { world_.share_failure(mine.empty() ? std::nullopt : std::optional(Error(Cause::kIo, "{}", mine))); });
    return failure ? std::string(failure->what()) : "";
  };
  const bool leads = ranks_on(node()).front() == world_.rank();
  VerbsProbe probe = leads ? probe_verbs(pool_.medium().bytes()) : VerbsProbe{};
  uint64_t any_nic = probe.nic.empty() ? 0 : 1;
  world_.reduce({&any_nic, 1}, MPI_MAX);
  if (const auto failure = any_nic != 0 ? failure_of([&] { pool_.note_pages_pinned(); }) : std::nullopt) {
    probe.problem = failure->what();
  }
  std::string trouble = first_trouble(probe.problem.empty() ? ""
                                                            : fmt::format("{} on {} cannot register the pool: {}",
                                                                          probe.nic, host_name(), probe.problem));
  const std::string no_nic =
      first_trouble(leads && probe.nic.empty() ? host_name() + " has no active RDMA device" : "");

  if (trouble.empty()) {
    std::vector<int> leaders;
    leaders.reserve(node_of_.size());
    for (const uint32_t node : node_of_) leaders.push_back(ranks_on(node).front());
    transport_ = make_window(world_, pool_, std::move(leaders), no_nic.empty());
    if (!transport_) trouble = "Open MPI can make no window with these osc components at this thread level";
  }
  if (!transport_) transport_ = make_message_transport(*mailbox_, pool_);

  if (rdma == Rdma::kRequired && transport_->name() != "rdma") {
    const std::string reason = !no_nic.empty()    ? no_nic
                               : !trouble.empty() ? trouble
                                                  : "Open MPI chose the osc component pt2pt; try --mca osc ucx";
    throw Error(Cause::kBadSetting, "io_pmembb_require_rdma is true, but {}", reason);
  }
  if (!trouble.empty()) notice_ = trouble + "; nodes will exchange data by messages";
}

std::optional<uint32_t> Cluster::node_with(uint64_t pool) const {
  const auto found = node_with_.find(pool);
  return found == node_with_.end() ? std::nullopt : std::optional(found->second);
}

RemotePool* Cluster::pool_of(int rank) {
  if (node_of(rank) == node()) return nullptr;
  const std::lock_guard lock(mutex_);
  auto& pool = remote_pools_[rank];
  if (!pool) pool = std::make_unique<PoolOfRank>(*transport_, rank, nodes_[node_of(rank)].geometry);
  return pool.get();
}

}  // namespace pmembb
