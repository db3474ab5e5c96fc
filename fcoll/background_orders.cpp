#include "fcoll/background_orders.hpp"

#include "base/bytes.hpp"
#include "logstore/drain/pace.hpp"

namespace pmembb {
namespace {

struct PackedError {
  bool present = false;
  bool untold = false;
  Cause cause = Cause::kIo;
};

std::string pack_error(const std::optional<Error>& error) {
  if (!error) return pack(PackedError{}, std::string());
  return pack(PackedError{true, error->is_untold(), error->cause()},
              std::string(error->what()).substr(0, AgentLink::kLongestAnswer / 3));
}

std::optional<Error> unpack_error(std::string_view bytes) {
  PackedError head;
  std::string text;
  unpack(bytes, head, text);
  if (!head.present) return std::nullopt;
  Error error(head.cause, "{}", text);
  head.untold ? void(error.worth_telling()) : error.note_told();
  return error;
}

}  // namespace

void BackgroundOrders::share(const BufferedFile& file) {
  shared_ = true;
  hand_over(AgentOrder::kShare, file);
}

void BackgroundOrders::protect(const BufferedFile& file) { hand_over(AgentOrder::kProtect, file); }

void BackgroundOrders::hand_over(AgentOrder::Kind kind, const BufferedFile& file, const BackgroundDrain::Order& order) {
  agent_.hand_over({kind, file.real().id(), order, directory_.has_nics()}, file.real().descriptor());
}

void BackgroundOrders::start(const BufferedFile& file, const BackgroundDrain::Order& order) {
  const auto log = file.log();
  if (!log) return;
  shared_ = started_ = true;
  Word& requests = log->entry().background_requests;
  // An agent that has the task already keeps looking at the log.
  if (requests.add(1) != 0 && order.goal == BackgroundDrain::Goal::kKeepUp && !is_pressing(*log)) return;
  hand_over(AgentOrder::kDrain, file, order);
}

void BackgroundOrders::set_rate(const BufferedFile& file, uint64_t rate) {
  const auto log = pool_.knows_of_deferred_logs() ? file.log() : std::nullopt;
  if (log && log->entry().background_requests != 0)
    agent_.tell({AgentOrder::kSetRate, file.real().id(), {.rate = rate}});
}

void BackgroundOrders::cancel(const BufferedFile& file) {
  if (const auto log = file.log()) log->entry().background_requests = 0;
  if (any_failed()) agent_.tell({AgentOrder::kForgetFailure, file.real().id()});
}

std::optional<Error> BackgroundOrders::failure(BufferedFile& file) {
  std::string answer;
  // An agent that has stopped has lost no data. Whoever needs it will say so.
  if (any_failed()) failure_of([&] { answer = agent_.ask({AgentOrder::kAskFailure, file.real().id()}); });
  if (answer.empty()) return std::nullopt;
  std::string failure;
  std::string lost_write;
  unpack(answer, failure, lost_write);
  if (const auto lost = unpack_error(lost_write)) file.note_lost_write(*lost);
  return unpack_error(failure);
}

std::string pack_failure(BufferedFile& file) {
  std::optional<Error> lost = file.take_lost_write();
  return pack(pack_error(file.failure()), pack_error(lost ? std::optional(lost->worth_telling()) : std::nullopt));
}

void BackgroundOrders::collect_counts() {
  failure_of([&] {
    for (std::string answer; shared_ && !(answer = agent_.ask({AgentOrder::kAskCounts})).empty();) {
      Figures figures{};
      std::string path;
      unpack(answer, figures, path);
      files_.add_counts(path, figures);
    }
  });
}

std::string pack_counts(FileTable& files) {
  const auto counts = files.take_counts();
  return counts ? pack(counts->second, counts->first) : "";
}

}  // namespace pmembb
