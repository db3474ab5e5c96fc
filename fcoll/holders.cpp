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
  if (directory_.spans_nodes()) {
    if (!marks) marks = Marks::fresh(file.real());
    census = Census(pool_, directory_, route, file.real(), *marks);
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

void Holders::require_reach(const Route& route, const BufferedFile& file) const {
  Marks marks(file.real());
  Census(pool_, directory_, route, file.real(), marks).require_whole(file.real(), marks);
}

std::optional<FileLog> Holders::begin_writing(BufferedFile& file, DrainMode mode, std::optional<uint32_t> root_node) {
  if (!directory_.spans_nodes()) return file.begin_writing(mode);
  bool refused = false;
  return file.begin_writing(mode, [&](const FileLog& log) {
    // The log knows its home before the home knows of it. Otherwise it could go, and stay on the roster.
    if (const auto home = log.entry().enrolment != 0 || refused ? std::nullopt : find_home(file, log, root_node))
      log.begin_enrolment(home);
    if (!log.home()) return void(file.mark(log, describe_company(directory_)));
    refused = !ask_home(file, log, {HolderStep::kEnrol}, pack(Follower::of(log)));
    if (refused) return file.discard(log, BufferedFile::Notice::kNote);
    file.observe(log);
    log.confirm_enrolment();
  });
}

// Whatever keeps a log from having a home, it can still have a mark of its own.
std::optional<LogAddress> Holders::find_home(const BufferedFile& file, const FileLog& log,
                                             std::optional<uint32_t> root_node) {
  if (root_node == directory_.own_node()) return std::nullopt;
  std::string offer;
  failure_of([&] {
    if (!root_node) return;
    const std::array root{HolderId{*root_node}};
    // Two nodes may each be waiting for the other.
    offer = call(channel_, file, root, {HolderStep::kOfferHome}, pack(file.real().id(), log.mode()), 2 * kSecond)[0]
                .payload;
  });
  if (!offer.empty()) return object_from<LogAddress>(offer);
  for (const Marks marks = Marks::fresh(file.real()); const LogAddress& mark : marks.logs()) {
    if (mark.pool != pool_.id() && directory_.node_with(mark.pool)) return mark;
  }
  return std::nullopt;
}

// Returns whether it is known to have taken the step.
bool Holders::ask_home(const BufferedFile& file, const FileLog& log, const HolderCall& request,
                       const std::string& payload) {
  const auto home = log.home();
  const auto node = home ? directory_.node_with(home->pool) : std::nullopt;
  if (!home || !node) return false;
  bool done = false;
  const std::array ids{HolderId{*node, home->slot, home->token}};
  failure_of([&] { done = !call(channel_, file, ids, request, payload)[0].payload.empty(); });
  return done;
}

bool Holders::strike_off(const Route& route, const BufferedFile& file, const Census& census,
                         std::span<const uint64_t> tokens) {
  constexpr size_t kTokensInARequest = 256;
  bool done = true;
  for (size_t first = 0; first < tokens.size(); first += kTokensInARequest) {
    const std::span some = tokens.subspan(first, std::min(tokens.size() - first, kTokensInARequest));
    for (const HolderAnswer& answer :
         call(route, file, census.homes, {HolderStep::kStrikeOff}, pack(std::vector(some.begin(), some.end())))) {
      done = done && !answer.payload.empty();
    }
  }
  return done;
}

// Followers first, so that their homes can go too. None goes while it is on a roster.
void Holders::dismiss(const Route& route, const BufferedFile& file, const Census& census, std::span<const HolderId> ids,
                      HolderCall call) {
  std::vector<HolderId> followers;
  std::vector<HolderId> others;
  for (const HolderId& id : ids) {
    (census.unreachable_marks.empty() && !std::ranges::binary_search(census.marked, id) ? followers : others)
        .push_back(id);
  }
  std::optional<Error> failure;
  std::vector<HolderAnswer> answers;
  const auto take_step = [&](std::span<const HolderId> some, const HolderCall& step) {
    const auto own = try_call(route, file, some, step, {}, UINT64_MAX, answers);
    if (!failure) failure = own;
  };
  take_step(followers, {call.step, call.argument | kRootStrikesOff, call.joint_drain});
  std::vector<HolderId> leaving;
  std::vector<uint64_t> tokens = census.departed;
  for (size_t i = 0; i < followers.size(); ++i) {
    const LogState state = answers[i].busy() ? LogState::kOpen : answers[i].head.report.state;
    if (state == LogState::kLeaving || state == LogState::kGone)
      tokens.push_back(leaving.emplace_back(followers[i]).token);
  }
  bool struck_off = false;
  failure_of([&] { struck_off = strike_off(route, file, census, tokens); });  // Otherwise they leave notes.
  take_step(leaving, {HolderStep::kFinishLeaving, struck_off ? 1U : 0U});
  take_step(others, call);
  if (failure) throw Error(*failure);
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
  if (const auto failure = try_call(route, file, ids, call, payload, patience, answers)) throw Error(*failure);
  return answers;
}

std::optional<Error> Holders::try_call(const Route& route, const BufferedFile& file, std::span<const HolderId> ids,
                                       const HolderCall& call, const std::string& payload, uint64_t patience,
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
