// The connections to other nodes' agents. Each keeps its requests in order, and delays them and their replies.

#include <system_error>

#include "rma/call_runner.hpp"
#include "rma/port.hpp"
#include "tests/simulation/world/agents.hpp"
#include "tests/simulation/world/network.hpp"

namespace pmembb {

using simulation::scheduler;

struct simulation::Stream {
  struct Request {
    RequestHeader header;
    std::string body;
    uint64_t arrives_at;
  };

  Process* client;
  Thread* waiter = nullptr;
  std::deque<Request> requests;
  std::deque<std::string> replies;
  bool calling = false;
  bool closed = false;  // By either end.

  void reply(std::string_view bytes) {
    replies.emplace_back(bytes);
    if (waiter != nullptr) scheduler->wake(*waiter);
  }
};

Descriptor reserve_port(const Interfaces& /*interfaces*/, NodeRecord& record) {
  record.port = 1;
  return Descriptor();
}

std::unique_ptr<Nic> Nic::open(Pool& /*pool*/, const Directory& /*directory*/) { return nullptr; }

class Connection::State {
 public:
  State(const Directory& directory, uint32_t node)
      : directory_(directory), node_(node), sockets_(simulation::agent_sockets(directory.host(node).back() - '0')) {
    may_fail("connect", {EMFILE, ENETUNREACH});
    if (!sockets_.alive() || !sockets_.listens) scheduler->sleep(kSecond);
    if (!sockets_.alive() || !sockets_.listens) throw failure(ECONNREFUSED);
    agent_ = sockets_.agent;
    sockets_.streams.push_back(stream_);
    if (sockets_.server != nullptr) scheduler->process().waiting_for_end.push_back(sockets_.server);
  }

  ~State() {
    stream_->closed = true;
    ring(scheduler->now());
  }

  void send(const RequestHeader& header, std::string_view body, std::span<char> target) {
    may_fail("send", {ENOBUFS});
    stream_->requests.push_back({header, std::string(body), scheduler->now() + simulation::network_delay()});
    targets_.push_back(target);
    ring(stream_->requests.back().arrives_at);
  }

  std::string wait() {
    std::string reply;
    for (const std::span<char> target : std::exchange(targets_, {})) {
      stream_->waiter = &scheduler->thread();
      for (int silences = 0; stream_->replies.empty() && !closed() && silences < 8 * kSecondsOfPatience;) {
        scheduler->wait_until(scheduler->now() + kSecond / 8);
        silences = agent_->stopped_until > scheduler->now() ? silences + 1 : 0;
      }
      stream_->waiter = nullptr;
      if (stream_->replies.empty()) throw failure(closed() ? ECONNRESET : ETIMEDOUT);
      if (target.empty()) reply = stream_->replies.front();
      stream_->replies.front().copy(target.data(), target.size());
      stream_->replies.pop_front();
    }
    may_fail("recv", {ENOMEM});
    scheduler->sleep(simulation::network_delay());
    return reply;
  }

  bool closed() const { return stream_->closed || agent_->ended; }

 private:
  Error failure(int number) const {
    return unreachable_agent(directory_, node_, std::generic_category().message(number));
  }

  void may_fail(std::string_view call, std::initializer_list<int> errors) const {
    if (const int error = simulation::world->begin_call(call, 0, errors)) throw failure(error);
  }

  void ring(uint64_t time) const {
    if (sockets_.agent == agent_ && sockets_.server != nullptr) scheduler->wake(*sockets_.server, time);
  }

  const Directory& directory_;
  const uint32_t node_;
  simulation::AgentSockets& sockets_;
  simulation::Process* agent_ = nullptr;
  const std::shared_ptr<simulation::Stream> stream_{new simulation::Stream{&scheduler->process()}};
  std::vector<std::span<char>> targets_;
};

Connection::Connection(const Directory& directory, uint32_t node) : state_(std::make_unique<State>(directory, node)) {}
Connection::~Connection() = default;

void Connection::send(const RequestHeader& header, std::string_view body, std::span<char> target) {
  state_->send(header, body, target);
}

std::string Connection::wait() { return state_->wait(); }
bool Connection::closed() const { return state_->closed(); }

class ChannelServer::State {
 public:
  explicit State(Service& service) : service_(service) {
    sockets_.server = &scheduler->start_thread(scheduler->process(), [this] {
      while (sockets_.listens) serve();
    });
    for (const auto& stream : sockets_.streams) stream->client->waiting_for_end.push_back(sockets_.server);
  }

  ~State() {
    sockets_.listens = false;
    for (scheduler->wake(*sockets_.server); !sockets_.server->ended;) scheduler->nap(0);
    for (const auto& stream : sockets_.streams) stream->closed = true;
  }

 private:
  // Takes one step, or waits for one. A stream's name is its place in the list, from 1.
  void serve() {
    has_replies_ = false;
    for (const auto& [name, bytes] : calls_.take_replies()) {
      simulation::Stream& stream = *sockets_.streams.at(name - 1);
      stream.calling = false;
      bytes ? stream.reply(*bytes) : void(stream.closed = true);
    }
    uint64_t next = simulation::kNever;
    for (uint64_t name = 1; name <= sockets_.streams.size(); ++name) {
      simulation::Stream& stream = *sockets_.streams[name - 1];
      if (stream.client == nullptr) continue;
      const bool ended = stream.closed || stream.client->ended;
      // What a client has sent before it went may still arrive.
      if (ended && (stream.requests.empty() || stream.calling || scheduler->dice().one_in(2))) {
        stream.client = nullptr;
        return calls_.add({name});
      }
      if (stream.calling || stream.requests.empty()) continue;
      if (ended || stream.requests.front().arrives_at <= scheduler->now()) return answer(name, stream);
      next = std::min(next, stream.requests.front().arrives_at);
    }
    if (!has_replies_ && sockets_.listens) scheduler->wait_until(next);
  }

  void answer(uint64_t name, simulation::Stream& stream) {
    simulation::Stream::Request request = std::move(stream.requests.front());
    stream.requests.pop_front();
    stream.calling = request.header.kind == RequestHeader::kCall;
    if (stream.calling) return calls_.add({name, std::move(request.body)});
    const auto failure = failure_of([&] { stream.reply(service_.access(request.header.access).view()); });
    if (failure && failure->cause() == Cause::kBadArgument)
      simulation::violation(std::string("refused read: ") + failure->what());
    if (failure) stream.closed = true, stream.requests.clear();
  }

  Service& service_;
  simulation::AgentSockets& sockets_ = simulation::agent_sockets(scheduler->process().node);
  bool has_replies_ = false;
  CallRunner calls_{service_, [this] {
                      has_replies_ = true;
                      scheduler->wake(*sockets_.server);
                    }};
};

ChannelServer::ChannelServer(Descriptor /*listener*/, const Directory& /*directory*/, Service& service)
    : state_(std::make_unique<State>(service)) {}
ChannelServer::~ChannelServer() = default;

}  // namespace pmembb
