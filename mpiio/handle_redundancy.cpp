// How a handle keeps the promise of `redundancy`: by parity where it can, and otherwise by draining.

#include "fcoll/chartering.hpp"
#include "fcoll/protection.hpp"
#include "logstore/log/membership.hpp"
#include "mpiio/handle.hpp"

namespace pmembb {

void Handle::join_sets() {
  const Settings& settings = hints_.settings();
  const uint32_t wanted = settings.redundancy;
  if (!writable() || is_replacing() || settings.drain == DrainMode::kSync) return;
  if (wanted <= losses_ || wanted == refused_losses_) return;
  bool enlisted = false;
  const auto failure = failure_of([&] {
    if (group_.is_root()) enlisted = enlist(job_.holders(), *file_, group_.nodes(), {wanted, settings.redundancy_set});
  });
  const Group::Tally outcome = group_.meet({.sum = enlisted, .opinion = failure ? 1U : 0U});
  if (outcome.sum != 0) losses_ = wanted;
  if (outcome.opinion != 0) refused_losses_ = wanted;
  if (failure) {
    // One line for the job, where the cause has nothing to do with the file.
    const std::string files = failure->cause() == Cause::kBadSetting ? "each file" : quote(name_);
    warn_once(fmt::format("a redundancy of {} cannot be had: {}. Instead, {} is drained at every sync and close",
                          wanted, failure->what(), files));
  }
  if (outcome.sum == 0) {
    if (group_.leads_node()) failure_of([&] { withdraw(job_.holders(), *file_); });
    group_.meet();
  }
  adopt(hints_);
  if (outcome.sum != 0 && group_.leads_node()) job_.background().share(*file_);
}

// The first of a set's nodes that is in the group leads. Returns how many of the group's nodes that has made safe.
uint64_t Handle::protect_own_set() {
  const auto log = group_.leads_node() ? file_->log() : std::nullopt;
  const SetEntry set = log ? Membership(*log).read() : SetEntry{};
  std::vector<HolderId> ids = ids_of(job_.cluster().directory(), std::span(set.members).first(set.count));
  std::erase_if(ids, [&](const HolderId& id) { return !group_.has_member_on(id.node); });
  const bool leads = !ids.empty() && ids.front().node == job_.cluster().node();
  return leads && set.terms.losses >= losses_ && protect(job_.holders(), *file_, set) ? ids.size() : 0;
}

// A handle without the hint does the same for logs that are members, since recovery takes all of those to be covered.
bool Handle::protect_or_drain(uint64_t member_nodes) {
  const uint64_t due = hints_.settings().redundancy != 0 ? group_.node_count() : member_nodes;
  if (due == 0) return false;
  uint64_t safe = 0;
  failure_of([&] { safe = protect_own_set(); });  // If the trouble lasts, the drain meets it too.
  group_.comm().barrier_asleep();
  if (group_.meet({.sum = safe}).sum == due) return false;
  may_have_deferred_logs_ = true;
  make_whole(Thoroughness::kWhole, true);
  return true;
}

}  // namespace pmembb
