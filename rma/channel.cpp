#include "rma/channel.hpp"

#include "base/bytes.hpp"

namespace pmembb {
namespace {

uint64_t thread_number() {
  static std::atomic<uint64_t> threads = 0;
  static thread_local uint64_t number = 0;
  if (number == 0) number = ++threads;
  return number;
}

}  // namespace

Error unreachable_agent(const Directory& directory, uint32_t node, std::string_view reason) {
  return Error(Cause::kUnreachable, "cannot reach pmembb-agent on {}: {}", directory.host(node), reason)
      .worth_telling();
}

// What one thread at a time uses to reach one agent.
struct Channel::Line {
  std::optional<Connection> connection;
  std::unique_ptr<Nic::Link> link;
  bool link_failed = false;
  std::optional<Error> failure;  // Kept for whoever waits.
};

class Channel::PoolOfAgent : public RemotePool {
 public:
  PoolOfAgent(const Channel& channel, uint32_t node) : channel_(channel), node_(node) {}

  const Geometry& geometry() const override { return channel_.directory_.geometry(node_); }
  void get(uint64_t token, LogOffset offset, void* target, size_t size) override {
    channel_.get(node_, {token, offset, size}, target);
  }
  void wait() override { channel_.wait(node_); }

 private:
  const Channel& channel_;
  const uint32_t node_;
};

Channel::Channel(const Directory& directory) : directory_(directory) {}
Channel::~Channel() = default;

RemotePool* Channel::pool_of(uint32_t node) const {
  if (node == directory_.own_node()) return nullptr;
  const std::lock_guard lock(mutex_);
  auto& pool = pools_[node];
  if (!pool) pool = std::make_unique<PoolOfAgent>(*this, node);
  return pool.get();
}

std::unique_ptr<Channel::Line> Channel::take_line(uint32_t node, Use use) const {
  std::unique_lock lock(mutex_);
  while (auto idle = idle_.extract({node, use})) {
    if (!idle.mapped()->connection->closed()) return std::move(idle.mapped());
  }
  lock.unlock();
  auto line = std::make_unique<Line>();
  line->failure = failure_of([&] { line->connection.emplace(directory_, node); });
  return line;
}

void Channel::put_back(uint32_t node, Use use, std::unique_ptr<Line> line) const {
  if (line->failure) throw Error(*line->failure);
  const std::lock_guard lock(mutex_);
  idle_.emplace(std::pair(node, use), std::move(line));
}

void Channel::connect(uint32_t node) const { put_back(node, Use::kReads, take_line(node, Use::kReads)); }

Route::Reply Channel::ask(uint32_t node, std::string_view request) const {
  const auto held = std::make_shared<std::unique_ptr<Line>>(take_line(node, Use::kCalls));
  Line& line = **held;
  const RequestHeader header{RequestHeader::kCall, static_cast<uint32_t>(request.size())};
  if (!line.failure) line.failure = failure_of([&] { line.connection->send(header, request); });
  return [this, node, held, &line] {
    std::string reply;
    if (!line.failure) line.failure = failure_of([&] { reply = line.connection->wait(); });
    put_back(node, Use::kCalls, std::move(*held));
    return reply;
  };
}

uint64_t Channel::add(uint32_t node, LogOffset offset, int64_t amount) const {
  uint64_t old = 0;
  get(node, {static_cast<uint64_t>(amount), offset, 0}, &old);
  wait(node);
  return old;
}

void Channel::get(uint32_t node, const PoolAccess& access, void* target) const {
  std::unique_lock lock(mutex_);
  std::unique_ptr<Line>& line = reading_[{thread_number(), node}];
  lock.unlock();
  const bool fresh = !line;
  if (fresh) line = take_line(node, Use::kReads);
  if (line->failure) return;
  line->failure = failure_of([&] {
    if (Nic* nic = open_nic_; nic != nullptr && fresh && !line->link && !line->link_failed) {
      line->connection->send({RequestHeader::kNicAddress});
      const std::string address = line->connection->wait();
      const auto failure = failure_of([&] { line->link = address.empty() ? nullptr : nic->connect(node, address); });
      if (failure) warn_once(fmt::format("{}; background drains use TCP", failure->what()));
      line->link_failed = failure.has_value();
    }
    if (line->link && access.offset >= directory_.geometry(node).segments) {
      return line->link->get(access.offset, target, access.size);
    }
    const size_t size = access.size != 0 ? access.size : sizeof(uint64_t);
    line->connection->send({RequestHeader::kAccess, 0, access}, {}, {static_cast<char*>(target), size});
  });
}

void Channel::wait(uint32_t node) const {
  const uint64_t thread = thread_number();
  std::unique_lock lock(mutex_);
  auto reading = reading_.extract({thread, node});
  lock.unlock();
  if (!reading) return;
  Line& line = *reading.mapped();
  if (!line.failure) {
    line.failure = failure_of([&] {
      line.connection->wait();
      if (line.link) line.link->wait();
    });
  }
  if (line.failure) {
    // The caller is about to give up the memory that its other reads would land in.
    lock.lock();
    std::erase_if(reading_, [&](const auto& item) { return item.first.first == thread; });
    lock.unlock();
  }
  put_back(node, Use::kReads, std::move(reading.mapped()));
}

void Channel::open_nic(Pool& pool) {
  const std::lock_guard lock(opening_);
  if (!directory_.has_nics() || std::exchange(tried_nic_, true)) return;
  if (const auto failure = failure_of([&] { nic_ = Nic::open(pool, directory_); })) {
    warn(fmt::format("{}; background drains use TCP", failure->what()));
  }
  open_nic_ = nic_.get();
}

std::string Channel::nic_address() const {
  const Nic* nic = open_nic_;
  return nic != nullptr ? nic->address() : "";
}

}  // namespace pmembb
