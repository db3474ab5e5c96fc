// How a log comes to follow a home, and leaves it: first what Holders asks, and then what HolderService answers.

#include "base/bytes.hpp"
#include "fcoll/holders.hpp"

namespace pmembb {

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
    const bool follows = !census.homes.empty() && census.unreachable_marks.empty() &&
                         std::ranges::binary_search(census.all, id) && !std::ranges::binary_search(census.marked, id);
    (follows ? followers : others).push_back(id);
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

std::optional<std::string> HolderService::offer_home(const Request& request) {
  FileId id;
  DrainMode mode{};
  unpack(request.payload, id, mode);
  const auto file = holders_.files().add_foreign(id, request.path);
  auto log = file && pool_.job_alive(pool_.job()) ? file->take_log() : std::nullopt;
  if (!log) return "";
  bool busy = false;
  const auto failure = failure_of([&] {
    file->real().make_writable(true);
    if (log->enrolled()) return;
    const auto lock = DrainLock::try_take(*log, false);
    busy = !lock;
    if (busy || !log->live() || log->enrolled() || log->home() || log->is_member()) return;
    log->entry().mode = static_cast<uint64_t>(mode);
    file->mark(*log, describe_company(holders_.directory()));
  });
  const bool is_home = log->enrolled() && !log->home() && !log->is_member();
  if (log->add_writers(-1) && !is_home) file->remove_if_unused(*log, BufferedFile::Notice::kNote);
  if (failure) throw Error(*failure);
  if (busy) return std::nullopt;
  return is_home ? pack(log->address()) : "";
}

std::string HolderService::enrol(const Request& request) {
  const FileLog& log = request.log;
  Follower follower{};
  unpack(request.payload, follower);
  // Another job that has the log may be unable to reach this job's other nodes.
  if (!log.live() || log.entry().job != pool_.job() || log.home() || log.is_member()) return "";
  // The follower's syncs may never come to this node.
  if (log.entry().real_file_unsynced != 0) file_of(log, request.path)->persist_mark(log);
  log.entry().independent = 0;
  return Roster(log).add(follower) ? "done" : "";
}

void HolderService::finish_leaving(const Request& request) {
  FileLog log = request.log;
  if (log.state() != LogState::kLeaving) return;
  request.call.argument != 0 ? log.take_step(LogEvent::kRemove)
                             : file_of(log, request.path)->finish_leaving(log, BufferedFile::Notice::kNote);
}

// Answers with nothing if the home may have given its followers marks of their own.
std::string HolderService::strike_off(const Request& request) {
  const FileLog& log = request.log;
  if (!log.live()) return "";
  std::vector<uint64_t> tokens;
  unpack(request.payload, tokens);
  const auto file = holders_.files().add(log, request.path);
  if (request.call.argument != 0) {
    log.entry().modified.raise(request.call.argument);
  } else if (file) {
    file->record_modified(log);
  }
  pool_.medium().persist(log.entry().modified);
  Roster(log).strike_off(tokens);
  if (!log.live()) return "";
  if (file) file->remove_if_unused(log, BufferedFile::Notice::kNote);
  return "done";
}

}  // namespace pmembb
