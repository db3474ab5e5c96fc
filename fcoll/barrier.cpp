#include "fcoll/barrier.hpp"

#include "fcoll/joint_bursts.hpp"

namespace pmembb {
namespace {

// Returns the greatest `word` of any rank.
uint64_t meet(Job& job, const Communicator& comm, uint64_t word) {
  job.cluster().causal_order()->meet(comm.get(), [&](CausalOrder::Summary& summary) {
    struct {
      CausalOrder::Summary summary;
      uint64_t word;
    } exchange{summary, word};
    comm.reduce({reinterpret_cast<uint64_t*>(&exchange), sizeof exchange / sizeof word}, MPI_MAX);
    summary = exchange.summary;
    word = exchange.word;
  });
  return word;
}

}  // namespace

void barrier_between_nodes(Job& job, MPI_Comm given) {
  const Communicator comm = Communicator::borrow(given);
  Bursts& bursts = job.bursts();
  const Bursts::Inside inside;
  const Bursts::Hold hold(bursts);
  const std::shared_ptr<BufferedFile> largest = bursts.largest();
  const uint64_t own_open_id = largest && !largest->failure() ? job.files().open_id_of(*largest) : 0;
  bursts.end_all(own_open_id != 0 ? largest.get() : nullptr);
  const uint64_t open_id = meet(job, comm, own_open_id);
  if (open_id == 0) return;

  const std::optional<FileTable::Item> item = job.files().opened_by(open_id);
  if (meet(job, comm, item ? 0 : 1) == 0) {
    const Group group(job.cluster(), Communicator::borrow(given));
    // A barrier cannot fail for a file. The data stays in the log, and the file's sync or close reports.
    if (auto failure = failure_of([&] { end_bursts_together(job, group, *item->file, item->hints); })) failure->tell();
  }
  bursts.end_all();
  meet(job, comm, 0);
}

}  // namespace pmembb
