#pragma once

#include "base/bytes.hpp"
#include "base/worker.hpp"
#include "fcoll/aggregator.hpp"

namespace pmembb {

// How far a holder has got with checking or writing its share of a drain behind the program.
struct ShareProgress {
  bool busy = false;
  bool gives_way = false;  // The whole drain should stop.
  bool failed = false;
  Cause cause = Cause::kIo;
  FileOffset done = 0;  // Once it is not busy: the offset below which its domains are safe in the real file.
};

// An agent's part in a joint drain behind the program. It aggregates on a thread of its own, so that the agent goes on
// answering. Its arguments and results are the payloads of the steps of those names. Not thread-safe.
class BackgroundShare {
 public:
  // `log` is held, and is among the holdings of the packed aggregation.
  BackgroundShare(Holders& holders, std::shared_ptr<BufferedFile> file, const FileLog& log,
                  std::string_view aggregation);
  // Returns once it has stopped writing.
  ~BackgroundShare();

  std::string bid() { return pack(aggregator_.bids()); }
  void write(std::string_view best_bids, uint64_t rate);
  // Returns a ShareProgress, and the text of a failure.
  std::string poll(uint64_t rate);
  // Notes in the log what has been written of it, given each holder's `done`.
  void advance(std::string_view done);

 private:
  void run();

  const std::shared_ptr<BufferedFile> file_;
  FileLog log_;
  Aggregator aggregator_;
  std::vector<uint64_t> best_bids_;
  std::atomic<uint64_t> rate_ = 0;
  std::atomic<bool> writing_ = false;
  // The thread owns these two while it is writing.
  FileOffset done_ = 0;
  std::optional<Error> failure_;
  Worker worker_;
};

}  // namespace pmembb
