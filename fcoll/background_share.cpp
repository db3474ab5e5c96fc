#include "fcoll/background_share.hpp"

#include "base/host.hpp"
#include "logstore/drain/pace.hpp"

namespace pmembb {
namespace {

uint32_t place_of(const FileLog& log, const Aggregation& aggregation) {
  const auto own =
      std::ranges::find(aggregation.holdings, log.token(), [](const Holding& one) { return one.id.token; });
  if (own == aggregation.holdings.end())
    throw Error(Cause::kIo, "a drain has left out the log of {}", quote(log.path()));
  return own - aggregation.holdings.begin();
}

Aggregator aggregator_for(Holders& holders, BufferedFile& file, const FileLog& log, std::string_view bytes) {
  Aggregation aggregation;
  unpack(bytes, aggregation.terms, aggregation.holdings);
  const DrainPlan::Place place{place_of(log, aggregation), static_cast<uint32_t>(aggregation.holdings.size()), 0, 1};
  return {holders, holders.channel(), file, std::move(aggregation), place};
}

}  // namespace

BackgroundShare::BackgroundShare(Holders& holders, std::shared_ptr<BufferedFile> file, const FileLog& log,
                                 std::string_view aggregation)
    : file_(std::move(file)), log_(log), aggregator_(aggregator_for(holders, *file_, log, aggregation)) {}

BackgroundShare::~BackgroundShare() {
  rate_ = kStopWriting;
  worker_.join();
}

void BackgroundShare::write(std::string_view best_bids, uint64_t rate) {
  if (writing_) return;
  unpack(best_bids, best_bids_);
  best_bids_.resize(aggregator_.plan().bid_count());
  aggregator_.plan().even_out(best_bids_);
  rate_ = rate;
  writing_ = true;
  if (auto failure = failure_of([&] { worker_.start("pmembb-share", [this] { run(); }); })) {
    failure_ = std::move(failure);
    writing_ = false;
  }
}

void BackgroundShare::run() {
  const auto rate = [&] {
    const uint64_t cap = rate_;
    return cap == kStopWriting || must_give_way(log_) ? std::nullopt : std::optional(cap);
  };
  const auto proceed = [&](const Extent& next) {
    return await_rate(log_.pool(), next.size(), rate) && !file_->truncated_below(aggregator_.aggregation().terms.size);
  };
  failure_ = failure_of([&] {
    done_ = aggregator_.write(best_bids_, proceed, [&](bool out_of_reach) {
      file_->secure_drained(out_of_reach || aggregator_.aggregation().terms.has_members != 0);
    });
  });
  writing_ = false;
}

std::string BackgroundShare::poll(uint64_t rate) {
  rate_ = rate;
  ShareProgress progress{writing_, must_give_way(log_)};
  if (progress.busy) return pack(progress, std::string());
  progress = {false, progress.gives_way || done_ != kEndOfLog, failure_.has_value(),
              failure_ ? failure_->cause() : Cause::kIo, done_};
  return pack(progress, failure_ ? fmt::format("on {}, {}", host_name(), failure_->what()) : "");
}

void BackgroundShare::advance(std::string_view bytes) {
  std::vector<FileOffset> done;
  unpack(bytes, done);
  const Aggregation& aggregation = aggregator_.aggregation();
  const Holding& own = aggregation.holdings[place_of(log_, aggregation)];
  if (best_bids_.size() != aggregator_.plan().bid_count()) return;
  log_.advance(own.cut,
               std::min(aggregator_.plan().written_below(best_bids_, done, own.bounds), aggregation.terms.end));
}

}  // namespace pmembb
