#include "fcoll/census.hpp"

#include <absl/strings/numbers.h>

#include "logstore/log/roster.hpp"

namespace pmembb {
namespace {

void sort_and_merge(std::vector<HolderId>& ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
}

// Whether two hosts' names differ only in a last number, which is one greater in the second.
bool is_next_host(std::string_view first, std::string_view second) {
  const auto split = [](std::string_view name) {
    const size_t stem = name.find_last_not_of("0123456789") + 1;
    uint64_t number = 0;
    const bool numbered = absl::SimpleAtoi(std::string(name.substr(stem)), &number);
    return std::pair(name.substr(0, numbered ? stem : name.size()), number);
  };
  return split(first).first == split(second).first && split(first).second + 1 == split(second).second;
}

// Nothing if no keeper has a copy within reach.
std::optional<Charter> read_charter(Pool& pool, const Directory& directory, const Route& route,
                                    const CharterMark& mark) {
  std::optional<Charter> charter;
  std::optional<Error> failure;
  std::vector<LogAddress> keepers = mark.keepers;
  std::ranges::stable_partition(keepers, [&](const LogAddress& keeper) { return keeper.pool == pool.id(); });
  for (const LogAddress& keeper : keepers) {
    const auto node = directory.node_with(keeper.pool);
    if (!node || charter) continue;
    const auto own =
        failure_of([&] { charter = Charter::load(pool, {route.pool_of(*node), 0, keeper.token}, keeper.slot, mark); });
    if (own) failure = own;
  }
  if (!charter && failure) throw Error(*failure);
  return charter;
}

}  // namespace

std::optional<HolderId> id_of(const Directory& directory, const MemberEntry& member) {
  const auto node = directory.node_with(member.pool);
  return node ? std::optional(HolderId{*node, member.slot, member.token}) : std::nullopt;
}

std::vector<HolderId> ids_of(const Directory& directory, std::span<const MemberEntry> members) {
  std::vector<HolderId> ids;
  for (const MemberEntry& member : members) {
    if (const auto id = id_of(directory, member)) ids.push_back(*id);
  }
  return ids;
}

Census::Census(Pool& pool, const Directory& directory, const Route& route, const RealFile& file, Marks& marks) {
  const auto id_of = [&](const LogAddress& log) {
    const auto node = directory.node_with(log.pool);
    return node ? std::optional(HolderId{*node, log.slot, log.token}) : std::nullopt;
  };
  std::vector<Roster::Copy> rosters;
  for (bool settled = false; !settled;) {
    *this = {};
    std::vector<Holder> holders;
    for (const LogAddress& mark : marks.logs()) {
      const auto id = id_of(mark);
      id ? marked.push_back(*id) : unreachable_marks.push_back(mark);
      if (id) holders.push_back({route.pool_of(id->node), id->slot, id->token});
    }
    rosters = Roster::read(pool, holders);
    for (const CharterMark& mark : marks.charters()) {
      auto charter = read_charter(pool, directory, route, mark);
      charter ? charters.push_back(std::move(*charter)) : unread_charters.push_back(mark);
    }
    settled = unread_charters.empty() && std::ranges::all_of(rosters, &Roster::Copy::home_is_live);
    if (!settled) {
      const Marks before = std::exchange(marks, Marks::fresh(file));
      settled = marks.logs() == before.logs() && marks.charters() == before.charters();
    }
  }
  all = marked;
  for (size_t i = 0; i < rosters.size(); ++i) {
    if (rosters[i].damaged) {
      throw Error(Cause::kIo, "the list of the nodes that hold {} is damaged on {}", quote(file.path()),
                  directory.host(marked[i].node))
          .worth_telling();
    }
    if (!rosters[i].followers.empty()) homes.push_back(marked[i]);
    for (const Follower& follower : rosters[i].followers) {
      const auto id = id_of(follower.address);
      if (marks.has_left(follower.address))
        departed.push_back(follower.address.token);
      else if (id)
        all.push_back(*id);
      else if (!marks.has(follower.address))
        unreachable_hosts.emplace_back(follower.host_name());
    }
  }
  // This node's followers know their homes, even where those cannot be asked.
  for (const FileLog& log : unreachable_marks.empty() ? std::vector<FileLog>() : FileLog::all(pool)) {
    if (file.is(log.id()) && !log.is_member() && marks.lead_to(log)) all.push_back(id_of(log.address()).value());
  }
  add_members(directory);
  for (auto* ids : {&all, &marked, &homes}) sort_and_merge(*ids);
}

void Census::add_members(const Directory& directory) {
  for (const Charter& charter : charters) {
    for (const Extent& set : charter.sets()) {
      const size_t lost_before = lost_members.size();
      for (const MemberEntry& member : std::span(charter.members).subspan(set.first, set.size())) {
        const auto id = id_of(directory, member);
        id ? all.push_back(marked.emplace_back(*id)) : lost_members.push_back(member);
      }
      too_many_lost_ = too_many_lost_ || lost_members.size() - lost_before > charter.terms.covered;
    }
  }
}

bool Census::needs_mending() const {
  return !lost_members.empty() ||
         std::ranges::any_of(charters, [](const Charter& charter) { return charter.terms.mending != 0; });
}

void Census::require_whole(const RealFile& file, const Marks& marks) const {
  if (whole()) return;
  std::vector<std::string> places = unreachable_hosts;
  for (const LogAddress& mark : unreachable_marks) places.push_back(marks.location(mark));
  for (const CharterMark& mark : unread_charters) places.push_back(marks.location(mark));
  for (const MemberEntry& member : lost_members) places.emplace_back(member.host.data());
  throw out_of_reach(file, places);
}

std::string describe_company(const Directory& directory) {
  constexpr size_t kLongestText = 400;
  std::string text;
  for (uint32_t first = 0, end = 1; first < directory.size(); first = end++) {
    if (first == directory.own_node()) continue;
    if (text.size() > kLongestText) return text + ", and others";
    while (end < directory.size() && end != directory.own_node() &&
           is_next_host(directory.host(end - 1), directory.host(end)))
      ++end;
    if (end - first < 4) end = first + 1;
    text.append(text.empty() ? ", and perhaps " : ", ").append(directory.host(first));
    if (end - first > 1) text.append(" to ").append(directory.host(end - 1));
  }
  return text;
}

}  // namespace pmembb
