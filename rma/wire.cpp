#include "rma/wire.hpp"

#include "base/bytes.hpp"

namespace pmembb {

Greeting Greeting::to(const Directory& directory, uint32_t node) {
  return {object_from<uint64_t>("pmembb 1"), directory.record(node).pool, directory.key()};
}

bool Greeting::matches(const Greeting& other) const {
  return ((protocol ^ other.protocol) | (pool ^ other.pool) | (key[0] ^ other.key[0]) | (key[1] ^ other.key[1])) == 0;
}

std::span<char> RequestParser::space() {
  if (received_ < head_.size()) return std::span(head_).subspan(received_);
  const size_t filled = received_ - head_.size();
  request_.body.resize(std::min<size_t>(request_.header.body_size, filled + 64 * kKiB));
  return std::span(request_.body).subspan(filled);
}

std::optional<RequestParser::Request> RequestParser::take(size_t size) {
  received_ += size;
  const std::string_view head(head_.data(), head_.size());
  RequestHeader& header = request_.header;
  if (received_ == head.size() && !greeted_) {
    greeted_ = expected_.matches(object_from<Greeting>(head));
    if (!greeted_) throw Error(Cause::kAccess, "a client lacks the job's key");
    header.kind = RequestHeader::kGreeting;
  } else if (received_ == head.size()) {
    header = object_from<RequestHeader>(head);
    const uint32_t longest = header.kind == RequestHeader::kCall ? RequestHeader::kLongestBody : 0;
    if (header.kind < RequestHeader::kAccess || header.kind > RequestHeader::kCall || header.body_size > longest) {
      throw Error(Cause::kBadArgument, "a request is malformed");
    }
  }
  if (received_ < head.size() + header.body_size) return std::nullopt;
  received_ = 0;
  return std::exchange(request_, {});
}

}  // namespace pmembb
