#include "fcoll/held_logs.hpp"

#include "base/host.hpp"

namespace pmembb {

HeldLogs::~HeldLogs() {
  failure_of([&] { release(held_, 0); });
}

std::vector<HolderAnswer> HeldLogs::call(std::span<const HolderId> ids, HolderStep step, uint64_t argument,
                                         const std::string& payload) {
  return call_each(ids, step, {&payload, 1}, argument);
}

std::vector<HolderAnswer> HeldLogs::call_each(std::span<const HolderId> ids, HolderStep step,
                                              std::span<const std::string> payloads, uint64_t argument) {
  std::vector<HolderAnswer> answers;
  if (auto failure = holders_.try_call(route_, file_, ids, {step, argument, id_}, payloads, UINT64_MAX, answers))
    throw Error(*failure);
  return answers;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): callers pass the very list that this changes.
void HeldLogs::release(std::vector<HolderId> ids, uint64_t bits) {
  if (ids.empty()) return;
  std::ranges::sort(ids);
  std::erase_if(held_, [&](const HolderId& id) { return std::ranges::binary_search(ids, id); });
  holders_.dismiss(route_, file_, census_, ids, {HolderStep::kThaw, bits, id_});
}

// Asks for all of them at once. Returns how many it has got before the first that it has not.
size_t HeldLogs::hold(std::span<const HolderId> ids, uint64_t patience) {
  const HolderCall request{behind_ ? HolderStep::kHoldBehind : HolderStep::kHold, held_.empty() ? 0U : 1U, id_};
  std::vector<HolderAnswer> answers;
  const auto failure = holders_.try_call(route_, file_, ids, request, {}, patience, answers);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!answers[i].busy()) held_.push_back(ids[i]);
  }
  if (failure) throw Error(*failure);
  return std::ranges::find_if(answers, &HolderAnswer::busy) - answers.begin();
}

bool HeldLogs::take(std::vector<HolderId> ids) {
  Census census;
  std::ranges::sort(ids);
  census.all = std::move(ids);
  return take(census);
}

// Two roots cannot deadlock, because each waits without limit only while it has just the logs before that one in their
// order. Of the agents that try at once, the one that gets the first log leads. It waits a little for the others, whose
// own agents may be writing behind the program.
bool HeldLogs::take(const Census& census) {
  id_ = random_word() % (CheckedWord::kLargest >> kPhaseBits) + 1;
  census_ = census;
  const uint64_t patience = behind_ ? kSecond / 2 : kSecond / 10;
  for (std::span<const HolderId> rest = census.all; !rest.empty();) {
    if (hold(rest.first(1), behind_ ? 0 : UINT64_MAX) == 0) return false;
    rest = rest.subspan(1 + hold(rest.subspan(1), patience));
    if (behind_) return rest.empty();
    release({held_.begin() + static_cast<int64_t>(census.all.size() - rest.size()), held_.end()}, 0);
  }
  return true;
}

}  // namespace pmembb
