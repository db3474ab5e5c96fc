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

std::vector<HolderId> Holders::on_this_node(const BufferedFile& file) const {
  std::vector<HolderId> ids;
  for (const FileLog& log : FileLog::all(pool_)) {
    if (log.serves(file.real().id())) ids.push_back({directory_.own_node(), log.slot(), log.token()});
  }
  return ids;
}

std::vector<HolderId> Holders::of(const BufferedFile& file) const {
  if (!pool_.knows_of_deferred_logs()) return {};
  std::vector<HolderId> ids = on_this_node(file);
  std::erase_if(ids, [&](const HolderId& id) { return FileLog(pool_, id.slot, id.token).holds_bursts(); });
  if (directory_.spans_nodes()) {
    file.real().status();  // Refreshes a client's cache of attributes.
    for (const Marks marks(file.real()); const Mark& mark : marks.holders()) {
      if (const auto node = directory_.node_with(mark.pool)) ids.push_back({*node, mark.slot, mark.token});
    }
  }
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

void Holders::require_reach(const BufferedFile& file) const {
  const Marks marks(file.real());
  std::vector<Mark> unreachable = marks.holders();
  std::erase_if(unreachable, [&](const Mark& mark) { return directory_.node_with(mark.pool).has_value(); });
  if (!unreachable.empty()) throw out_of_reach(file.real(), marks, unreachable);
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

std::unique_ptr<FileIndex> Holders::index(std::span<const Holder> holders, const Extent& scope) const {
  auto index = std::make_unique<FileIndex>(pool_);
  index->set_scope(scope);
  index->limit_patience();
  index->set_holders(holders);
  index->refresh(FileIndex::Poll::kAll);
  return index;
}

bool Holders::overlap(const Route& route, const BufferedFile& file, const FileLog& log) const {
  if (log.has_records_of_another_job()) require_reach(file);
  const std::vector<HolderId> ids = of(file);
  try {
    return ids.size() > 1 && index(reach(route, ids))->overlaps_others(Holder::of(log));
  } catch (const InterruptedLog&) {
    return true;
  }
}

std::vector<HolderAnswer> Holders::call(const Route& route, const BufferedFile& file, std::span<const HolderId> ids,
                                        const HolderCall& call, const std::string& payload, uint64_t patience) {
  std::vector<HolderAnswer> answers(ids.size());
  if (ids.empty()) return answers;
  const std::string path = file.real().path();
  std::optional<Error> failure;
  for (uint64_t start = nanoseconds(), checked_at = start;; Pool::pause()) {
    // This node's steps come first, while the others are taking theirs.
    std::deque<std::pair<size_t, Route::Reply>> replies;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!answers[i].busy()) continue;
      std::string request = HolderService::request(call, ids[i], path, payload);
      if (ids[i].node != directory_.own_node()) {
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
      if (!failure) failure = own;
    }
    if (failure) throw Error(*failure);
    const uint64_t now = nanoseconds();
    if (std::ranges::none_of(answers, &HolderAnswer::busy) || now - start >= patience) return answers;
    if (now - checked_at > kSecond) checked_at = now, check_();
  }
}

DrainLock Holders::lock(const FileLog& log) const {
  for (;; check_()) {
    if (auto lock = DrainLock::take_within(log, kSecond)) return std::move(*lock);
  }
}

}  // namespace pmembb
