// A handle's hints, and what it reports through MPI_File_get_info.

#include "logstore/log/membership.hpp"
#include "mpiio/handle.hpp"

namespace pmembb {

void Handle::adopt(const Hints& hints) {
  const auto lock = exclude_threads();
  const DrainMode before = hints_.settings().drain;
  hints_ = hints;
  const Settings& settings = hints_.settings();
  reader_.set_consistency(settings.consistency);
  if (settings.drain != DrainMode::kSync) job_.pool().expect_deferred_logs();
  writer_.set_mode(drain_mode(), background_order(BackgroundDrain::Goal::kKeepUp));
  if (settings.drain != before && (settings.drain == DrainMode::kManual || settings.drain == DrainMode::kKeep)) {
    job_.background().cancel(*file_);
  }
  job_.background().set_rate(*file_, settings.drain_rate);
}

uint64_t Handle::agree(std::optional<Error> failure, uint64_t argument, uint64_t counts) {
  const std::array<uint64_t, 2> opinions{hints_.digest(), argument};
  const uint64_t opinion = opinions[0] ^ opinions[1] * 0x9e3779b97f4a7c15;
  Group::Tally tally;
  failure = failure_of([&] { tally = group_.meet({.sum = counts, .opinion = opinion}, std::move(failure)); });
  if (!failure && tally.unanimous) {
    if (agreed_hints_.digest() != opinions[0]) agreed_hints_ = hints_;
    return tally.sum;
  }
  const bool hints_differ = !group_.meet({.opinion = opinions[0]}).unanimous;
  if (hints_differ) adopt(agreed_hints_);
  if (failure) throw Error(*failure);
  Error error(
      Cause::kNotSame, "{} must be the same on all ranks that have {} open",
      hints_differ
          ? "pmembb_drain, pmembb_drain_rate, pmembb_redundancy, pmembb_consistency, pmembb_cache and pmembb_prefetch"
          : "the argument of a collective call",
      quote(name_));
  throw group_.is_root() ? error.worth_telling() : error;
}

std::optional<Error> Handle::set_info(const std::string& key, const std::string& value) {
  auto failure = failure_of([&] {
    if (key == Hints::kFlush) {
      Settings command;
      const auto bad = failure_of([&] { setting_named("flush").assign(key, value, command); });
      if (const auto amiss = stop_writing(bad, static_cast<uint64_t>(command.flush))) throw Error(*amiss);
      flush(command.flush);
    } else {
      // This is called once a key, so a rank that lacks the key would never come to a meeting here. Differences
      // show at the next collective call instead.
      Hints hints = hints_;
      hints.apply(key, value);
      adopt(hints);
    }
  });
  if (failure) {
    if (key == Hints::kFlush || group_.is_root()) failure->tell();
    unreported_ = failure;
  }
  note_outcome(failure);
  return failure;
}

int64_t Handle::growth() const {
  return static_cast<int64_t>(file_->counters()[kBytesLogged] - file_->counters()[kBytesDrained]);
}

void Handle::count_pending() {
  uint64_t bytes = 0;
  uint64_t covered = 0;
  if (group_.leads_node()) {
    for (const auto& log : {file_->log(), file_->burst_log()}) {
      bytes += log ? log->unwritten_bytes() : 0;
      covered += log ? Membership(*log).protected_bytes() : 0;
    }
  }
  counted_growth_ = growth();
  const Group::Tally tally = group_.meet({.sum = bytes, .opinion = covered});
  pending_ = counted_pending_ = tally.sum;
  protected_ = tally.opinion != 0 ? group_.meet({.sum = covered}).sum : 0;
}

// Calls that move data are too frequent to look at the logs, and reckon from the counters.
uint64_t Handle::estimate_pending(std::optional<Error> failure, uint64_t opinion) {
  const Group::Tally tally =
      group_.meet({static_cast<uint64_t>(growth() - counted_growth_), opinion}, std::move(failure));
  const uint64_t pending = std::max<int64_t>(static_cast<int64_t>(counted_pending_ + tally.sum), 0);
  if (std::exchange(pending_, pending) != pending) {
    warn_of_unknown_keys();
    host_->set(Hints::kPendingBytes, std::to_string(pending));
  }
  return tally.opinion;
}

void Handle::note_outcome(const std::optional<Error>& failure) {
  if (failure) status_ = failure->what();
  const auto behind = failure || drains_at_close() ? std::nullopt : job_.background().failure(*file_);
  if (behind) status_ = behind->what();
  publish_all();
}

void Handle::warn_of_unknown_keys() {
  for (const std::string& key : host_->take_new_keys()) hints_.warn_if_unknown(key);
}

void Handle::publish_all() {
  FileHost::Values values = hints_.in_force();
  values[Hints::kFileName] = name_;
  values[Hints::kMedium] = name_of(job_.pool().medium().kind());
  values[Hints::kTransport] = job_.cluster().transport_name();
  values[Hints::kPendingBytes] = std::to_string(pending_);
  values[Hints::kProtectedBytes] = std::to_string(protected_);
  values[Hints::kStatus] = status_;
  warn_of_unknown_keys();
  host_->set_all(values);
}

void Handle::set_host(FileHost& host) {
  host_ = &host;
  publish_all();
}

}  // namespace pmembb
