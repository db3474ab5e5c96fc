#include "rma/channel_server.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include <set>

#include "base/bytes.hpp"
#include "rma/call_runner.hpp"
#include "rma/port.hpp"

namespace pmembb {
namespace {

// Strangers are clients that have not sent the key yet. The job's own processes send it at once.
constexpr size_t kMostStrangers = 64;
constexpr uint64_t kTimeToGreet = 5 * kSecond;
// After so many requests, other clients get their turn.
constexpr int kRequestsInATurn = 64;

constexpr uint64_t kListenerEvent = 0;
constexpr uint64_t kWakeEvent = UINT64_MAX;

}  // namespace

// A client has at most one request being served.
struct ChannelClient {
  Descriptor socket;
  RequestParser parser;
  uint64_t connected_at = nanoseconds();
  bool has_called = false;
  uint32_t awaited = EPOLLIN;

  std::string head;  // What has yet to be sent of the headers, and of the body.
  AccessedBytes body;
  size_t body_sent = 0;

  void reply(AccessedBytes bytes) {
    head += bytes_of(ReplyHeader{bytes.view().size()});
    body = std::move(bytes);
    body_sent = 0;
  }

  // Returns whether all has been sent. Throws if the client has gone.
  bool send() {
    const std::string_view rest = body.view().substr(body_sent);
    if (head.empty() && rest.empty()) return true;
    const bool by_pages = body.file != nullptr;
    std::array<iovec, 2> parts{
        {{head.data(), head.size()}, {const_cast<char*>(rest.data()), by_pages ? 0 : rest.size()}}};
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    size_t sent =
        by_pages && head.empty() ? 0 : moved(sendmsg(socket.get(), &message, MSG_NOSIGNAL | (by_pages ? MSG_MORE : 0)));
    if (auto offset = static_cast<off_t>(body.offset + body_sent); by_pages && sent == head.size())
      sent += moved(sendfile(socket.get(), body.file->get(), &offset, rest.size()));  // This thread takes no SIGPIPE.
    const bool all = sent == head.size() + rest.size();
    body_sent += sent - std::min(sent, head.size());
    head.erase(0, sent);
    if (all) body = {}, body_sent = 0;
    return all;
  }

  // Nothing if the next request has not come in full.
  std::optional<RequestParser::Request> receive() {
    while (true) {
      const std::span<char> space = parser.space();
      const size_t size = moved(recv(socket.get(), space.data(), space.size(), 0));
      if (size == 0) return std::nullopt;
      if (auto request = parser.take(size)) return request;
    }
  }

  static size_t moved(ssize_t result) {
    if (result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR)) throw Error(Cause::kIo, "a client has gone");
    return std::max<ssize_t>(result, 0);
  }
};

class ChannelServer::State {
 public:
  State(Descriptor listener, const Directory& directory, Service& service)
      : listener_(std::move(listener)), directory_(directory), service_(service) {
    watch(EPOLL_CTL_ADD, listener_, EPOLLIN, kListenerEvent);
    watch(EPOLL_CTL_ADD, wake_, EPOLLIN, kWakeEvent);
    worker_.start("pmembb-reads", [this] { run(); });
  }

  ~State() {
    stopping_ = true;
    eventfd_write(wake_.get(), 1);
    worker_.join();
  }

 private:
  void watch(int operation, const Descriptor& source, uint32_t events, uint64_t name) {
    epoll_event event{.events = events, .data = {.u64 = name}};
    if (epoll_ctl(events_.get(), operation, source.get(), &event) != 0) throw Error::system("cannot call", "epoll_ctl");
  }

  void run() {
    std::array<epoll_event, 64> ready{};
    for (uint64_t ticked_at = nanoseconds(); !stopping_;) {
      const int timeout = strangers_.empty() && calling_.empty() ? -1 : 1000;
      const int count = epoll_wait(events_.get(), ready.data(), ready.size(), timeout);
      for (const epoll_event& event : std::span(ready).first(std::max(count, 0))) {
        const uint64_t name = event.data.u64;
        if (name == kListenerEvent) {
          admit();
        } else if (name == kWakeEvent) {
          pass_on_replies();
        } else if ((event.events & (EPOLLHUP | EPOLLERR | EPOLLRDHUP)) != 0) {
          drop(name);
        } else {
          serve(name);
        }
      }
      if (const uint64_t now = nanoseconds(); now - ticked_at >= kSecond) tick(ticked_at = now);
    }
  }

  void admit() {
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket && errno != EAGAIN) Pool::pause();  // Out of descriptors, perhaps, which takes time to pass.
    sockaddr_in local{};
    socklen_t size = sizeof local;
    const NodeRecord& own = directory_.record(directory_.own_node());
    if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&local), &size) != 0 ||
        std::ranges::count(own.addresses, local.sin_addr.s_addr) == 0) {
      return;
    }
    const uint64_t name = ++last_client_;
    if (failure_of([&] { watch(EPOLL_CTL_ADD, socket, EPOLLIN | EPOLLRDHUP, name); })) return;
    tune_connection(socket);
    clients_.try_emplace(
        name, ChannelClient{std::move(socket), RequestParser(Greeting::to(directory_, directory_.own_node()))});
    strangers_.insert(name);
    serve(name);
    if (strangers_.size() > kMostStrangers) drop_unless_greeted(*strangers_.begin());
  }

  void drop_unless_greeted(uint64_t name) {
    serve(name);
    if (strangers_.contains(name)) drop(name);
  }

  void drop(uint64_t name) {
    const auto client = clients_.extract(name);
    strangers_.erase(name);
    calling_.erase(name);
    if (client && client.mapped().has_called) failure_of([&] { calls_.add({name}); });
  }

  void serve(uint64_t name) {
    const auto place = clients_.find(name);
    if (place == clients_.end()) return;
    ChannelClient& client = place->second;
    const auto failure = failure_of([&] {
      bool sent = client.send();
      for (int turn = 0; sent && !calling_.contains(name) && turn < kRequestsInATurn; ++turn) {
        auto request = client.receive();
        if (!request) break;
        answer(name, client, std::move(*request));
        sent = client.send();
      }
      const uint32_t awaited = !sent ? EPOLLOUT : calling_.contains(name) ? EPOLL_EVENTS{} : EPOLLIN;
      if (std::exchange(client.awaited, awaited) != awaited)
        watch(EPOLL_CTL_MOD, client.socket, awaited | EPOLLRDHUP, name);
    });
    if (failure) drop(name);
  }

  void answer(uint64_t name, ChannelClient& client, RequestParser::Request request) {
    switch (request.header.kind) {
      case RequestHeader::kAccess:
        return client.reply(service_.access(request.header.access));
      case RequestHeader::kNicAddress:
        return client.reply({{}, service_.nic_address()});
      case RequestHeader::kCall:
        client.has_called = true;
        calling_.insert(name);
        return calls_.add({name, std::move(request.body)});
      default:
        strangers_.erase(name);
        return client.reply({});
    }
  }

  void pass_on_replies() {
    eventfd_t count = 0;
    eventfd_read(wake_.get(), &count);
    for (auto& [name, bytes] : calls_.take_replies()) {
      if (calling_.erase(name) == 0) continue;
      if (bytes) clients_.at(name).reply({{}, std::move(*bytes)});
      bytes ? serve(name) : drop(name);
    }
  }

  void tick(uint64_t now) {
    while (!strangers_.empty() && now - clients_.at(*strangers_.begin()).connected_at > kTimeToGreet) {
      drop_unless_greeted(*strangers_.begin());
    }
    for (const uint64_t name : std::set(calling_)) {
      ChannelClient& client = clients_.at(name);
      if (client.head.empty()) client.head = bytes_of(ReplyHeader{ReplyHeader::kStillWorking});
      serve(name);
    }
  }

  const Descriptor listener_;
  const Directory& directory_;
  Service& service_;
  const Descriptor events_{epoll_create1(EPOLL_CLOEXEC)};
  const Descriptor wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<bool> stopping_ = false;

  uint64_t last_client_ = 0;
  std::map<uint64_t, ChannelClient> clients_;
  std::set<uint64_t> strangers_;
  std::set<uint64_t> calling_;
  CallRunner calls_{service_, [this] { eventfd_write(wake_.get(), 1); }};
  Worker worker_;
};

ChannelServer::ChannelServer(Descriptor listener, const Directory& directory, Service& service)
    : state_(std::make_unique<State>(std::move(listener), directory, service)) {}
ChannelServer::~ChannelServer() = default;

}  // namespace pmembb
