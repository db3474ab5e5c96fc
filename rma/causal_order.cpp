#include "rma/causal_order.hpp"

#include <absl/cleanup/cleanup.h>

#include <cstring>

namespace pmembb {
namespace {

// Longer messages might be overtaken by the one that they precede.
constexpr size_t kMostCountsInAMessage = 128;

uint64_t weight(uint64_t node) {
  return (uint64_t{crc32c(&node, sizeof node)} << 32 | node * 2 | 1) * 0x9e3779b97f4a7c15;
}

}  // namespace

CausalOrder::CausalOrder(const Communicator& world, Mailbox& mailbox, Pool& pool, uint32_t node, uint32_t node_count)
    : mailbox_(mailbox),
      pool_(pool),
      state_(pool.state()),
      node_(node),
      node_count_(node_count),
      sent_(world.size()),
      memory_(world, fmt::format("{:x}-{}", pool.job(), node), sizeof(Board) + node_count * sizeof(Board::Line)) {
  board_->first_local_count.raise(total_count());
  Stamp now = pool.clock().now();
  world.reduce({&now, 1}, MPI_MAX);
  pool.clock().raise(now);  // Past every stamp that an earlier job has left on any of the nodes.
  pool.clock().set_carried();
  first_version_ = version();
  for (Sent& sent : sent_) sent.version = first_version_;
  mailbox.on(Mailbox::kCausalOrder, [this](std::string_view message) {
    std::vector<ChangeCount> changes((message.size() - sizeof(Stamp)) / sizeof(ChangeCount));
    std::memcpy(changes.data(), message.data() + sizeof(Stamp), changes.size() * sizeof(ChangeCount));
    merge(object_from<Stamp>(message), changes);
    return std::string();
  });
}

void CausalOrder::count_writes() {
  if (const uint64_t count = state_.local_writes; count % 2 != 0) state_.local_writes.replace(count, count + 1);
}

void CausalOrder::precede_message(int rank) {
  count_writes();
  Sent& sent = sent_[rank];
  if (sent.version == version()) return;
  const std::lock_guard sending(sending_);
  const uint64_t version = this->version();
  const Stamp stamp_bound = state_.stamp_bound;
  std::vector<ChangeCount> changes{{node_, local_count()}};
  if (sent.received != state_.remote_writes) {
    const PoolLocks::Held lock = pool_.locks().lock_job();
    for (uint64_t node = 0; node < node_count_; ++node) {
      if (board_->line(node).received_at > sent.received) changes.push_back({node, board_->line(node).count});
    }
    sent.received = state_.remote_writes;
  }
  for (size_t first = 0; first < changes.size(); first += kMostCountsInAMessage) {
    std::string message(bytes_of(stamp_bound));
    for (size_t i = first; i < std::min(changes.size(), first + kMostCountsInAMessage); ++i)
      message += bytes_of(changes[i]);
    mailbox_.post(rank, Mailbox::kCausalOrder, message);
  }
  sent.version = version;  // Last, so that no other thread's message goes ahead on the strength of it.
}

void CausalOrder::merge(Stamp stamp_bound, std::span<const ChangeCount> changes) {
  pool_.clock().raise(stamp_bound);
  state_.stamp_bound.raise(stamp_bound);
  const auto is_new = [&](const ChangeCount& item) {
    return item.node != node_ && item.count > board_->line(item.node).count;
  };
  if (std::ranges::none_of(changes, is_new)) return;
  const PoolLocks::Held lock = pool_.locks().lock_job();
  // Before the counts, on whose strength other ranks skip this.
  const auto any_grows = [&](int shift) {
    return std::ranges::any_of(changes, [&](const ChangeCount& item) {
      return is_new(item) && item.count >> shift != board_->line(item.node).count >> shift;
    });
  };
  if (any_grows(kEnrolmentShift)) state_.remote_enrolments.add(1);
  if (any_grows(kChangeShift)) state_.remote_changes.add(1);
  const uint64_t received = state_.remote_writes.add(1) + 1;
  for (const ChangeCount& item : changes) {
    if (!is_new(item)) continue;
    Board::Line& line = board_->line(item.node);
    board_->digest = board_->digest + (item.count - line.count) * weight(item.node);
    line.received_at = received;
    line.count = item.count;
  }
}

void CausalOrder::meet(MPI_Comm comm, absl::FunctionRef<void(Summary&)> reduce) {
  mailbox_.poll(true);
  count_writes();
  const uint64_t digest = board_->digest + local_count() * weight(node_);
  Summary summary{pool_.clock().now(), state_.stamp_bound, digest, ~digest};
  const absl::Cleanup leave = [was = std::exchange(meeting_, true)] { meeting_ = was; };
  reduce(summary);
  conclude(summary, comm);
}

void CausalOrder::conclude(const Summary& maximum, MPI_Comm comm) {
  const auto [now, stamp_bound, greatest, not_least] = maximum;
  pool_.clock().raise(now);
  std::vector<ChangeCount> changes;
  if (greatest != ~not_least) {
    std::vector<uint64_t> counts(node_count_);
    for (uint64_t node = 0; node < node_count_; ++node)
      counts[node] = node == node_ ? local_count() : board_->line(node).count;
    check(PMPI_Allreduce(MPI_IN_PLACE, counts.data(), counts.size(), MPI_UINT64_T, MPI_MAX, comm));
    for (uint64_t node = 0; node < node_count_; ++node) changes.push_back({node, counts[node]});
  }
  merge(stamp_bound, changes);
}

}  // namespace pmembb
