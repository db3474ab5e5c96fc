#include "fcoll/drain_behind.hpp"

#include <thread>

#include "fcoll/background_share.hpp"
#include "logstore/drain/pace.hpp"

namespace pmembb {
namespace {

class AgentsDrain {
 public:
  AgentsDrain(Holders& holders, BufferedFile& file, const DrainHints& hints, bool keeping_up,
              const std::function<std::optional<uint64_t>()>& rate)
      : order_{.behind = true, .hints = hints},
        root_(holders, holders.channel(), file, order_),
        keeping_up_(keeping_up),
        rate_(rate) {}

  StageOutcome run(DrainStage stage) { return stage == DrainStage::kWriting ? write() : root_.lead(stage); }

 private:
  StageOutcome write() {
    const std::optional<uint64_t> rate = rate_();
    if (!rate) return StageOutcome::kGaveWay;
    Aggregation aggregation = root_.aggregation();
    Aggregation::Terms& terms = aggregation.terms;
    if (const uint64_t paced = block_size_for(*rate)) {
      terms.hints.cb_buffer_size =
          std::min(terms.hints.cb_buffer_size != 0 ? terms.hints.cb_buffer_size : paced, paced);
    }
    for (const Holding& holding : aggregation.holdings) {
      // A stripe is freed as a whole, so members give up all of their records or none.
      if (keeping_up_ && terms.has_members == 0 && !holding.bounds.empty())
        terms.end = std::min(terms.end, holding.bounds.end);
    }
    order_.free_below = terms.end;
    if (!verify(terms.end)) return StageOutcome::kGaveWay;

    std::vector<uint64_t> best;
    for (const HolderAnswer& answer : root_.call(HolderStep::kBid, 0, pack(terms, aggregation.holdings))) {
      std::vector<uint64_t> bids;
      unpack(answer.payload, bids);
      best.resize(bids.size());
      std::ranges::transform(best, bids, best.begin(), std::ranges::max);
    }
    root_.set_writing(true);
    root_.call(HolderStep::kWrite, *rate, pack(best));
    const std::vector<FileOffset> done = await_shares();
    root_.set_writing(false);
    root_.call(HolderStep::kAdvance, 0, pack(done));
    if (failure_) throw Error(*failure_);
    return std::ranges::min(done) == kEndOfLog ? StageOutcome::kGoOn : StageOutcome::kGaveWay;
  }

  bool verify(FileOffset end) {
    for (bool busy = true; std::exchange(busy, false);) {
      for (const HolderAnswer& answer : root_.call(HolderStep::kVerify, end)) {
        const auto progress = object_from<ShareProgress>(answer.payload);
        if (progress.gives_way) return false;
        busy = busy || progress.busy;
      }
    }
    return true;
  }

  // Returns once no holder is writing, with how far each has got. Asking also shows them that their root is alive.
  std::vector<FileOffset> await_shares() {
    const uint64_t start = nanoseconds();
    for (bool stopping = false;;) {
      const uint64_t argument = stopping ? kStopWriting : rate_().value_or(kStopWriting);
      const uint64_t asked_at = nanoseconds();
      stopping = argument == kStopWriting;
      bool busy = false;
      std::vector<FileOffset> done;
      for (const HolderAnswer& answer : root_.call(HolderStep::kPoll, argument)) {
        ShareProgress progress;
        std::string text;
        unpack(answer.payload, progress, text);
        if (progress.failed && !failure_) failure_ = Error(progress.cause, "{}", text);
        busy = busy || progress.busy;
        stopping = stopping || progress.gives_way;
        done.push_back(progress.done);
      }
      if (!busy) return done;
      // Soon enough for a rank that is waiting, and rarely enough that asking many nodes takes little of a core.
      const uint64_t now = nanoseconds();
      const uint64_t nap = std::clamp(stopping ? 0 : (now - start) / 16, kSecond / 2000, kSecond / 100);
      std::this_thread::sleep_for(std::chrono::nanoseconds(std::clamp(2 * (now - asked_at), nap, kSecond)));
    }
  }

  JointDrain order_;
  DrainRoot root_;
  const bool keeping_up_;
  const std::function<std::optional<uint64_t>()>& rate_;
  std::optional<Error> failure_;
};

}  // namespace

bool drain_behind(Holders& holders, BufferedFile& file, const DrainHints& hints, bool keeping_up,
                  const std::function<std::optional<uint64_t>()>& rate) {
  AgentsDrain drain(holders, file, hints, keeping_up, rate);
  bool gave_way = false;
  run_stages([&](DrainStage stage) {
    const StageOutcome outcome = drain.run(stage);
    gave_way = gave_way || outcome == StageOutcome::kGaveWay;
    return outcome;
  });
  return !gave_way;
}

}  // namespace pmembb
