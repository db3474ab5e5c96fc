#pragma once

#include <span>

#include "rma/directory.hpp"
#include "rma/pool_access.hpp"

// What travels on a connection to an agent. The client sends a greeting and then requests, and gets one reply to each,
// in the same order.
namespace pmembb {

// A process gives up on an agent after this many waits of a second in a row. It counts waits, and not time, so that a
// job which has been suspended as a whole goes on.
inline constexpr int kSecondsOfPatience = 15;

struct Greeting {
  uint64_t protocol = 0;
  uint64_t pool = 0;  // The one that the client means to reach.
  Directory::Key key{};

  static Greeting to(const Directory& directory, uint32_t node);
  // In constant time.
  bool matches(const Greeting& other) const;
};

struct RequestHeader {
  enum Kind : uint32_t {
    kAccess = 1,
    kNicAddress,  // The reply is empty unless the agent has opened its NIC.
    kCall,        // The body is for the node's HolderService.
    kGreeting,    // Never sent. The parser stands this in for one.
  };
  static constexpr uint32_t kLongestBody = 16 * kMiB;

  uint32_t kind = kAccess;
  uint32_t body_size = 0;
  PoolAccess access;
};

struct ReplyHeader {
  // No reply, but a sign that the agent is still at work on a call.
  static constexpr uint64_t kStillWorking = UINT64_MAX;

  uint64_t size = 0;
};

// Splits what a client sends into requests. It holds 32 bytes until it has seen the key, and afterwards little more
// than it has been sent of one request.
class RequestParser {
 public:
  struct Request {
    RequestHeader header;
    std::string body;
  };

  explicit RequestParser(const Greeting& expected) : expected_(expected) {}

  bool greeted() const { return greeted_; }
  // Where the next bytes go. It is never empty, and ends with the request.
  std::span<char> space();
  // Takes in the first `size` bytes of that. Throws if the client must be dropped.
  std::optional<Request> take(size_t size);

 private:
  const Greeting expected_;
  bool greeted_ = false;
  std::array<char, sizeof(RequestHeader)> head_{};
  size_t received_ = 0;  // Of the head and the body together.
  Request request_;
};

static_assert(sizeof(Greeting) == sizeof(RequestHeader));

}  // namespace pmembb
