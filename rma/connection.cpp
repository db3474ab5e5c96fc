#include "rma/connection.hpp"

#include <poll.h>

#include <deque>
#include <system_error>

#include "base/bytes.hpp"
#include "rma/port.hpp"

namespace pmembb {
namespace {

// A rank starts a new agent when it finds the old one dead. This allows for one that is just doing so.
constexpr int kTriesToConnect = 20;
constexpr int kMillisecondsBetweenTries = 50;

// Tries all addresses at once, since some may lead nowhere. Invalid on failure, with errno set.
Descriptor connect_to_any(std::span<const uint32_t> addresses, uint64_t port) {
  std::vector<Descriptor> sockets;
  std::vector<pollfd> polled;
  int reason = ENETUNREACH;
  for (const uint32_t address : addresses) {
    Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const sockaddr_in place = socket_address(address, port);
    if (!socket ||
        (connect(socket.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0 && errno != EINPROGRESS)) {
      reason = errno;
      continue;
    }
    polled.push_back({socket.get(), POLLOUT});
    sockets.push_back(std::move(socket));
  }
  for (int silences = 0; !sockets.empty() && silences < kSecondsOfPatience;) {
    const int ready = await_any(polled);
    if (ready < 0) {
      ++silences;
      reason = ETIMEDOUT;
      continue;
    }
    socklen_t size = sizeof reason;
    if (getsockopt(sockets[ready].get(), SOL_SOCKET, SO_ERROR, &reason, &size) != 0) reason = errno;
    if (reason == 0) return std::move(sockets[ready]);
    sockets.erase(sockets.begin() + ready);
    polled.erase(polled.begin() + ready);
  }
  errno = sockets.empty() ? reason : ETIMEDOUT;
  return Descriptor();
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

class Connection::State {
 public:
  State(const Directory& directory, uint32_t node) : directory_(directory), node_(node) {
    for (int tries = 1; !(socket_ = connect_to_any(directory.addresses(node), directory.record(node).port)); ++tries) {
      if (errno == ETIMEDOUT || tries == kTriesToConnect) throw failure(errno);
      poll(nullptr, 0, kMillisecondsBetweenTries);
    }
    tune_connection(socket_);
    send(pack(Greeting::to(directory, node)), {});
    wait();
  }

  void send(std::string_view bytes, std::span<char> target) {
    outbox_ += bytes;
    targets_.push_back(target);
    send_some();
  }

  std::string wait() {
    for (int silences = 0; !targets_.empty();) {
      pollfd socket{socket_.get(), static_cast<short>(outbox_.empty() ? POLLIN : POLLIN | POLLOUT)};
      silences = await_any({&socket, 1}) < 0 ? silences + 1 : 0;
      if (silences == kSecondsOfPatience) throw failure(ETIMEDOUT);
      send_some();
      while (!targets_.empty() && receive_some()) {
      }
    }
    return std::exchange(reply_, {});
  }

  bool closed() const {
    pollfd socket{socket_.get(), POLLIN};
    return poll(&socket, 1, 0) > 0;
  }

 private:
  Error failure(int number) const {
    return unreachable_agent(directory_, node_, std::generic_category().message(number));
  }

  void send_some() {
    if (outbox_.empty()) return;
    const ssize_t sent = ::send(socket_.get(), outbox_.data(), outbox_.size(), MSG_NOSIGNAL);
    if (sent < 0 && !would_block()) throw failure(errno);
    outbox_.erase(0, std::max<ssize_t>(sent, 0));
  }

  // False if nothing has come.
  bool receive_some() {
    const ssize_t size = recv(socket_.get(), space_.data(), space_.size(), 0);
    if (size < 0 && would_block()) return false;
    if (size <= 0) throw failure(size == 0 ? ECONNRESET : errno);
    space_ = space_.subspan(size);
    if (space_.empty() && !in_body_ && header_.size != ReplyHeader::kStillWorking) begin_body();
    if (!space_.empty()) return true;
    if (std::exchange(in_body_, false)) targets_.pop_front();
    space_ = header_space();
    return true;
  }

  void begin_body() {
    in_body_ = true;
    space_ = targets_.front();
    if (space_.empty() ? header_.size > RequestHeader::kLongestBody : header_.size != space_.size())
      throw failure(EPROTO);
    if (!space_.empty()) return;
    reply_.resize(header_.size);
    space_ = reply_;
  }

  std::span<char> header_space() { return {reinterpret_cast<char*>(&header_), sizeof header_}; }

  const Directory& directory_;
  const uint32_t node_;
  Descriptor socket_;
  std::string outbox_;
  std::deque<std::span<char>> targets_;  // Of the replies that have yet to come.
  ReplyHeader header_;
  bool in_body_ = false;
  std::span<char> space_ = header_space();  // What is missing of the header, or of the body.
  std::string reply_;
};

Connection::Connection(const Directory& directory, uint32_t node) : state_(std::make_unique<State>(directory, node)) {}
Connection::~Connection() = default;

void Connection::send(const RequestHeader& header, std::string_view body, std::span<char> target) {
  state_->send(pack(header).append(body), target);
}

std::string Connection::wait() { return state_->wait(); }
bool Connection::closed() const { return state_->closed(); }

}  // namespace pmembb
