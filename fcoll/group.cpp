#include "fcoll/group.hpp"

namespace pmembb {
namespace {

// One reduction serves a whole meeting: the sum of the first word, and the maximum of each of the others.
struct Exchange {
  uint64_t sum;
  uint64_t failed;  // Greatest for the lowest rank that has failed.
  uint64_t opinion;
  uint64_t not_opinion;
  CausalOrder::Summary causal_order;
};

// Its parameters are those of MPI_User_function.
void combine(void* in, void* out, int* count, MPI_Datatype* /*type*/) {
  constexpr int kWords = sizeof(Exchange) / sizeof(uint64_t);
  const auto* a = static_cast<const uint64_t*>(in);
  auto* b = static_cast<uint64_t*>(out);
  for (int i = 0; i < *count * kWords; ++i) b[i] = i % kWords == 0 ? a[i] + b[i] : std::max(a[i], b[i]);
}

// MPI_Finalize frees both.
std::pair<MPI_Datatype, MPI_Op> make_reduction() {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Op operation = MPI_OP_NULL;
  check(PMPI_Type_contiguous(sizeof(Exchange), MPI_BYTE, &type));
  check(PMPI_Type_commit(&type));
  check(PMPI_Op_create(combine, 1, &operation));
  return {type, operation};
}

}  // namespace

Group::Group(Cluster& cluster, Communicator comm) : cluster_(&cluster), comm_(std::move(comm)) {
  const int self = cluster.world().rank();
  std::vector<int> ranks(comm_.size(), self);
  if (!alone()) check(PMPI_Allgather(&self, 1, MPI_INT, ranks.data(), 1, MPI_INT, comm_.get()));
  for (const int rank : ranks) members_[cluster.node_of(rank)].push_back(rank);
  root_in_world_ = ranks.front();
  const auto mine = members_.find(cluster.node());
  node_place_ = std::distance(members_.begin(), mine);
  place_on_node_ = std::ranges::find(mine->second, self) - mine->second.begin();
}

std::vector<uint32_t> Group::nodes() const {
  std::vector<uint32_t> nodes(members_.size());
  std::ranges::transform(members_, nodes.begin(), [](const auto& item) { return item.first; });
  return nodes;
}

int Group::contact(uint32_t node) const {
  const std::vector<int>& ranks = members_.at(node);
  return ranks[place_on_node_ % ranks.size()];
}

RemotePool* Group::pool_of(uint32_t node) const {
  if (has_member_on(node)) return cluster_->pool_of(contact(node));
  // A NIC answers for a rank that is elsewhere.
  return cluster_->transport_name() == "rdma" ? cluster_->pool_of(cluster_->ranks_on(node).front())
                                              : cluster_->channel().pool_of(node);
}

Route::Reply Group::ask(uint32_t node, std::string_view request) const {
  return has_member_on(node) ? cluster_->mailbox()->ask(contact(node), Mailbox::kHolderCall, request)
                             : cluster_->channel().ask(node, request);
}

void Group::serve_others() const {
  if (node_count() > 1) cluster_->mailbox()->progress();
}

Group::Tally Group::meet(const Tally& mine, std::optional<Error> failure) const {
  if (alone()) {
    if (failure) throw Error(*failure);
    return mine;
  }
  static const auto reduction = make_reduction();
  Exchange exchange{mine.sum, failure ? static_cast<uint64_t>(comm_.size() - comm_.rank()) : 0, mine.opinion,
                    ~mine.opinion};
  const auto reduce = [&](CausalOrder::Summary& summary) {
    exchange.causal_order = summary;
    check(PMPI_Allreduce(MPI_IN_PLACE, &exchange, 1, reduction.first, reduction.second, comm_.get()));
    summary = exchange.causal_order;
  };
  node_count() > 1 ? cluster_->causal_order()->meet(comm_.get(), reduce) : reduce(exchange.causal_order);
  if (exchange.failed != 0) comm_.throw_from(comm_.size() - static_cast<int>(exchange.failed), std::move(failure));
  return {exchange.sum, exchange.opinion, exchange.opinion == ~exchange.not_opinion};
}

}  // namespace pmembb
