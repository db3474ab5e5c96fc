#pragma once

#include "fcoll/drain_plan.hpp"
#include "fcoll/holders.hpp"
#include "logstore/drain/range_writer.hpp"

namespace pmembb {

// Logs whose records nobody frees meanwhile, and what to write of them. It is the same for all aggregators.
struct Aggregation {
  struct Terms {
    Striping striping;
    DrainHints hints;
    FileOffset end = kEndOfLog;   // Only bytes below this offset are written.
    FileOffset size = kEndOfLog;  // The real file's, where a truncation may have cut logged bytes away.
    uint64_t has_members = 0;     // Their bytes must outlast the node that writes them, before their parity goes.
  };

  Terms terms;
  std::vector<Holding> holdings;

  std::vector<HolderId> holder_ids() const;
};

// One rank's or agent's part in a joint drain: it bids for domains, and then fetches those that it has won from all the
// logs and writes them. Not thread-safe.
class Aggregator {
 public:
  // Makes written bytes safe. It is told whether a later sync through their writers' handles might not reach this node.
  using Secure = std::function<void(bool out_of_reach)>;

  Aggregator(Holders& holders, const Route& route, BufferedFile& file, Aggregation aggregation,
             const DrainPlan::Place& place);

  const DrainPlan& plan() const { return plan_; }
  const Aggregation& aggregation() const { return aggregation_; }
  // How far a write at `offset` is through the whole drain, from 0 to 1.
  double fraction_at(FileOffset offset) const { return static_cast<double>(offset - span_.first) / span_.size(); }

  // The node's, which one of its aggregators makes.
  std::vector<uint64_t> bids();
  // Writes for as long as `proceed` agrees, and then runs `secure` if it has any domain. Returns the offset below which
  // its domains are done, which is kEndOfLog for all.
  FileOffset write(std::span<const uint64_t> best_bids, const RangeWriter::Gate& proceed, const Secure& secure);

 private:
  std::vector<DrainPlan::SlowHolder> slow_holders();
  FileOffset write_domains(std::span<const Domain> domains, const RangeWriter::Gate& proceed, const Secure& secure);

  Holders& holders_;
  const Route& route_;
  BufferedFile& file_;
  const Aggregation aggregation_;
  const uint32_t node_count_;
  const std::vector<Extent> bounds_;  // For each holding: the part of the file that is to be written from it.
  const Extent span_;
  const DrainPlan plan_;
};

}  // namespace pmembb
