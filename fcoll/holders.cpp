#include "fcoll/holders.hpp"

#include <deque>

#include "base/bytes.hpp"

namespace pmembb {

Holding Holding::of(const FileLog& log, uint32_t node, uint64_t cut) {
  Holding holding{
      {node, log.slot(), log.token()}, cut, kNowhere, 0, log.entry().joint_flags & FileEntry::kPartialWriters};
  for (const Segment& segment : log.segments()) {
    if (segment.entry().generation > cut || segment.live().empty()) continue;
    holding.bounds |= segment.live();
    holding.bytes += segment.entry().bytes;
  }
  return holding;
}

Holders::Holders(Pool& pool, const Directory& directory, FileTable& files, Channel& channel)
    : pool_(pool), directory_(directory), files_(files), channel_(channel) {
  files.set_tell_home([this](const BufferedFile& file, const FileLog& log) {
    return ask_home(file, log, {HolderStep::kStrikeOff, std::max<uint64_t>(log.entry().modified, 1)},
                    pack(std::vector{log.token()}));
  });
}

std::vector<HolderId> Holders::on_this_node(const BufferedFile& file) const {
  std::vector<HolderId> ids;
  for (const FileLog& log : FileLog::all(pool_)) {
    if (log.serves(file.real().id())) ids.push_back({directory_.own_node(), log.slot(), log.token()});
  }
  return ids;
}

Census Holders::census(const Route& route, const BufferedFile& file, std::optional<Marks>& marks) const {
  if (!pool_.knows_of_deferred_logs()) return {};
  std::vector<HolderId> own = on_this_node(file);
  Census census;
  if (directory_.spans_nodes() || pool_.has_members()) {
    if (!marks) marks = Marks::fresh(file.real());
    census = Census(pool_, directory_, route, file.real(), *marks);
    // The rest of the job has ended. This node's older bytes must not land on those that have been drained since.
    if (marks->has_ledger_note() && !own.empty()) {
      throw Error(Cause::kFileInUse, "'pmembb drain' has begun to finish {} on other nodes", quote(file.real().path()))
          .worth_telling();
    }
  }
  for (const HolderId& id : own) {
    const auto place = std::ranges::lower_bound(census.all, id);
    if ((place == census.all.end() || *place != id) && !FileLog(pool_, id.slot, id.token).holds_bursts()) {
      census.all.insert(place, id);
      census.marked.insert(std::ranges::lower_bound(census.marked, id), id);  // Or about to be.
    }
  }
  return census;
}

Census Holders::census(const Route& route, const BufferedFile& file) const {
  std::optional<Marks> marks;
  return census(route, file, marks);
}

Census Holders::require_reach(const Route& route, const BufferedFile& file) const {
  Marks marks(file.real());
  Census census(pool_, directory_, route, file.real(), marks);
  census.require_whole(file.real(), marks);
  return census;
}

Census Holders::checked_census(const Route& route, const RealFile& file, Marks& marks) const {
  Census census(pool_, directory_, route, file, marks);
  require_logs_of(route, file, census.all, entries(route, census.all));
  return census;
}

void Holders::require_logs_of(const Route& route, const RealFile& file, std::span<const HolderId> ids,
                              std::span<const FileEntry> seen) const {
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto is_foreign = [&](const FileEntry& entry) {
      return entry.token == ids[i].token && !file.is({entry.inode, entry.birth});
    };
    // The first look may have caught the slot as it was being reused.
    if (!is_foreign(seen[i]) || !is_foreign(entries(route, ids.subspan(i, 1)).front())) continue;
    throw Error(Cause::kBadFile, "{} has a mark that leads to the log of another file", quote(file.path()))
        .worth_telling();
  }
}

std::vector<FileLog> Holders::local_logs(std::span<const HolderId> ids) const {
  std::vector<FileLog> logs;
  for (const HolderId& id : ids) {
    if (id.node == directory_.own_node()) logs.emplace_back(pool_, id.slot, id.token);
  }
  return logs;
}

std::vector<Holder> Holders::reach(const Route& route, std::span<const HolderId> ids) {
  std::vector<Holder> holders;
  for (const HolderId& id : ids) holders.push_back({route.pool_of(id.node), id.slot, id.token});
  return holders;
}

std::vector<FileEntry> Holders::entries(const Route& route, std::span<const HolderId> ids) const {
  const std::vector<Holder> holders = reach(route, ids);
  std::vector<FileEntry> entries(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    const Geometry& geometry = holders[i].geometry(pool_);
    if (ids[i].slot < geometry.file_count) holders[i].get(pool_, geometry.file(ids[i].slot), &entries[i]);
  }
  for (const Holder& holder : holders) holder.wait();
  return entries;
}

std::unique_ptr<FileIndex> Holders::index(std::span<const Holder> holders, const Extent& scope,
                                          const Extent& focus) const {
  auto index = std::make_unique<FileIndex>(pool_);
  index->set_scope(scope, focus);
  index->limit_patience();
  index->set_holders(holders);
  index->refresh(FileIndex::Poll::kAll);
  return index;
}

bool Holders::overlap(const Route& route, const BufferedFile& file, const FileLog& log) const {
  if (log.has_records_of_another_job()) require_reach(route, file);
  const std::vector<HolderId> ids = of(route, file);
  try {
    return ids.size() > 1 && index(reach(route, ids))->overlaps_others(Holder::of(log));
  } catch (const InterruptedLog&) {
    return true;
  }
}

std::vector<HolderAnswer> Holders::call(const Route& route, const BufferedFile& file, std::span<const HolderId> ids,
                                        const HolderCall& call, const std::string& payload, uint64_t patience) {
  std::vector<HolderAnswer> answers;
  if (const auto failure = try_call(route, file, ids, call, {&payload, 1}, patience, answers)) throw Error(*failure);
  return answers;
}

std::optional<Error> Holders::try_call(const Route& route, const BufferedFile& file, std::span<const HolderId> ids,
                                       const HolderCall& call, std::span<const std::string> payloads, uint64_t patience,
                                       std::vector<HolderAnswer>& answers) {
  answers.assign(ids.size(), {});
  if (ids.empty()) return std::nullopt;
  const std::string path = file.real().path();
  std::optional<Error> failure;
  for (uint64_t start = nanoseconds(), checked_at = start;; Pool::pause()) {
    // This node's steps come first, while the others are taking theirs.
    std::deque<std::pair<size_t, Route::Reply>> replies;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!answers[i].busy()) continue;
      std::string request =
          HolderService::request(call, ids[i], path, payloads.empty() ? "" : payloads[i % payloads.size()]);
      if (ids[i].node != directory_.own_node() || route.leads_to_own_node()) {
        replies.emplace_back(i, route.ask(ids[i].node, request));
      } else {
        replies.emplace_front(i, [this, request = std::move(request)] { return service_.serve(request); });
      }
    }
    for (const auto& reply : replies) {
      HolderAnswer& answer = answers[reply.first];
      const auto own = failure_of([&] {
        unpack(reply.second(), answer.head, answer.payload);
        if (answer.head.outcome != HolderAnswer::Outcome::kFailed) return;
        throw Error(answer.head.cause, "{}", answer.payload).worth_telling();
      });
      if (own) answer = {};
      if (!failure) failure = own;
    }
    const uint64_t now = nanoseconds();
    if (!failure && now - checked_at > kSecond) checked_at = now, failure = failure_of(check_);
    if (failure || std::ranges::none_of(answers, &HolderAnswer::busy) || now - start >= patience) return failure;
  }
}

DrainLock Holders::lock(const FileLog& log) const {
  for (;; check_()) {
    if (auto lock = DrainLock::take_within(log, kSecond)) return std::move(*lock);
  }
}

}  // namespace pmembb
