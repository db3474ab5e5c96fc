#include "fcoll/outside_change.hpp"

#include "base/bytes.hpp"
#include "fcoll/drain_root.hpp"
#include "logstore/file/deferred_witness.hpp"
#include "logstore/log/membership.hpp"

namespace pmembb {
namespace {

// Of all the logs together. Its size is that of the log which has seen the file last.
Comparison compare_all(Holders& holders, const Route& route, BufferedFile& file, std::span<const HolderId> ids,
                       std::span<const FileEntry> entries, Doubt doubt) {
  Comparison all;
  uint64_t seen_at = 0;
  const std::vector<HolderAnswer> answers = holders.call(route, file, ids, {HolderStep::kCompare});
  for (size_t i = 0; i < ids.size(); ++i) {
    if (answers[i].payload.empty()) continue;
    Comparison one;
    unpack(answers[i].payload, one);
    // Those bytes may be another log's, from a drain that did not get to the end.
    if ((one.overwritten || one.anchor_changed) && !all.overwritten && doubt == Doubt::kFavoursTheLogs &&
        ids.size() > 1) {
      const std::vector<Holder> reached = Holders::reach(route, ids);
      if (holders.index(reached)->overlaps_others(reached[i])) one.overwritten = one.anchor_changed = false;
    }
    all.anchor_changed = all.anchor_changed || one.anchor_changed;
    all.overwritten = all.overwritten || one.overwritten;
    all.unproven = all.unproven || one.unproven;
    all.anchored = all.anchored || one.anchored;
    all.vouched = all.vouched || one.vouched;
    all.closed = all.closed && one.closed;
    all.first_block_written |= one.first_block_written;
    all.first_block_kept |= one.first_block_kept;
    if (entries[i].modified < seen_at) continue;
    all.size = entries[i].modified > seen_at ? one.size : std::max(all.size, one.size);
    seen_at = entries[i].modified;
  }
  return all;
}

// Whoever replaces a file from out of the job's reach can only remove its marks. Returns this node's log if that has
// happened, with the others that it knows of.
std::vector<HolderId> logs_without_mark(Holders& holders, const BufferedFile& file) {
  const auto log = file.log();
  if (!log || !log->enrolled() || !is_disowned(*log, file.real()) || !log->live() || !log->enrolled()) return {};
  const Directory& directory = holders.directory();
  if (log->is_member()) {
    const SetEntry set = Membership(*log).read();
    return ids_of(directory, std::span(set.members).first(set.count));
  }
  std::vector<HolderId> ids{{directory.own_node(), log->slot(), log->token()}};
  for (const Follower& follower : Roster(*log).followers()) {
    if (const auto node = directory.node_with(follower.address.pool))
      ids.push_back({*node, follower.address.slot, follower.address.token});
  }
  return ids;
}

}  // namespace

bool explains_time(const FileEntry& entry, uint64_t modified) {
  // A restored file bears the time of its backup.
  const bool is_recent = modified + kLongestOwnChange > entry.modified;
  return modified == entry.modified || (entry.rebooted != 0 && modified < entry.modified) ||
         (entry.own_changes != 0 && is_recent && modified < entry.own_change_began + kLongestOwnChange);
}

OutsideChange judge_change(Holders& holders, const Route& route, BufferedFile& file, std::span<const HolderId> ids,
                           std::span<const FileEntry> entries, const RealFile::Status& status, Doubt doubt) {
  using enum OutsideChange;
  const Comparison found = compare_all(holders, route, file, ids, entries, doubt);
  if (found.overwritten) return kProvenRewrite;
  if (found.anchor_changed && !found.anchored) return kRewrite;
  const bool updated = found.first_block_written != found.first_block_kept;
  // A power cut may have taken back what a close wrote.
  const bool rebooted = std::ranges::any_of(entries, [](const FileEntry& entry) { return entry.rebooted != 0; });
  const bool may_keep_update = found.closed && !rebooted;
  if (doubt == Doubt::kFavoursTheLogs) return updated && may_keep_update ? kFirstBlock : kHarmless;

  const bool same_size = found.size == status.size;
  if (doubt == Doubt::kAllowsOnlyATouch && !(status.touched && same_size)) return kRewrite;
  if (found.unproven) return status.touched && same_size && found.vouched && !updated ? kHarmless : kRewrite;
  if (updated) return found.anchored && may_keep_update ? kFirstBlock : kRewrite;
  const bool truncated = found.size > status.size;
  if (truncated) return found.closed ? kHarmless : kRewrite;
  return found.anchored || (same_size && (found.closed || status.touched)) ? kHarmless : kRewrite;
}

void keep_first_block(Holders& holders, const Route& route, BufferedFile& file) {
  finish_interrupted_drain(holders, route, file, {.free_below = kFirstBlock.end, .only_frees = true});
}

bool set_logs_aside(Holders& holders, const Route& route, BufferedFile& file, std::span<const HolderId> ids,
                    const Marks& marks, bool of_this_job) {
  const auto answers = holders.call(route, file, ids, {HolderStep::kSetAside, of_this_job});
  const auto stays = [](const HolderAnswer& answer) {
    return answer.head.report.state != LogState::kSetAside && answer.head.report.state != LogState::kGone;
  };
  if (of_this_job && std::ranges::any_of(answers, stays)) return false;
  marks.remove_all();
  return true;
}

void respect_posix_changes(Holders& holders, const Route& route, BufferedFile& file) {
  std::optional<Marks> marks;
  const std::vector<HolderId> ids = holders.census(route, file, marks).all;
  if (ids.empty()) return;
  // In this order: a change of ours that has given the file this time is on record by then.
  const RealFile::Status status = file.real().status();
  const std::vector<FileEntry> entries = holders.entries(route, ids);
  const auto may_have_caused_it = [&](const FileEntry& entry) {
    return entry.job != holders.pool().job() || entry.polled.writers != 0 || is_undecided(stored_state(entry)) ||
           explains_time(entry, status.modified);
  };
  if (status.deleted || std::ranges::any_of(entries, may_have_caused_it)) return;
  if (!marks) marks = Marks::fresh(file.real());
  if (marks->explain_time(status.modified)) return;
  if (const std::vector<HolderId> unmarked = logs_without_mark(holders, file); !unmarked.empty())
    return void(holders.call(route, file, unmarked, {HolderStep::kSetAside, 1}));

  const OutsideChange change = judge_change(holders, route, file, ids, entries, status, Doubt::kFavoursTheLogs);
  if (change >= OutsideChange::kRewrite && set_logs_aside(holders, route, file, ids, *marks, true)) {
    return warn(
        fmt::format("{} has been written over with POSIX while it had data in the log. That log is not replayed, and "
                    "stays until 'pmembb discard'. Under 'pmembb run', such a file is drained first",
                    quote(file.real().path())));
  }
  if (change == OutsideChange::kFirstBlock) keep_first_block(holders, route, file);
  holders.call(route, file, ids, {HolderStep::kAcceptTime, status.modified});
}

}  // namespace pmembb
