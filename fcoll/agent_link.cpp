#include "fcoll/agent_link.hpp"

#include <dlfcn.h>
#include <poll.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/bytes.hpp"
#include "base/host.hpp"
#include "base/passing_child.hpp"
#include "base/signals.hpp"
#include "rma/port.hpp"

namespace pmembb {
namespace {

// An order, with room for one descriptor.
struct OrderMessage {
  explicit OrderMessage(const AgentOrder& order = {}) : order(order) {}
  OrderMessage(const OrderMessage&) = delete;

  AgentOrder order;
  iovec part{&order, sizeof order};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

// Sets errno on failure.
bool send_to_agent(const Descriptor& socket, const AgentOrder& order, int file = -1) {
  OrderMessage message(order);
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof file);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  if (file < 0) message.header.msg_controllen = 0;
  return sendmsg(socket.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof order;
}

bool has_hung_up(const Descriptor& socket) {
  pollfd polled{socket.get(), 0};
  return poll(&polled, 1, 0) > 0;
}

bool is_own_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

// Waits for no message. Nothing at the end of the connection.
std::optional<RankLinks::Delivery> receive_from_rank(const std::shared_ptr<Descriptor>& socket) {
  OrderMessage message;
  const ssize_t size = recvmsg(socket->get(), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return RankLinks::Delivery{{}, Descriptor()};
  if (size <= 0) return std::nullopt;
  int file = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header)) std::memcpy(&file, CMSG_DATA(rights), sizeof file);
  const auto answer = [socket, number = message.order.number](const std::string& text) {
    const std::string bytes = pack(number) + text;
    send(socket->get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  };
  return RankLinks::Delivery{message.order, Descriptor(file), answer};
}

// Sends what it can, and leaves the rest.
void send_part(const Descriptor& socket, std::string_view& rest, int flags) {
  for (ssize_t sent = 1; !rest.empty() && sent > 0; rest.remove_prefix(std::max<ssize_t>(sent, 0))) {
    sent = TEMP_FAILURE_RETRY(send(socket.get(), rest.data(), rest.size(), flags | MSG_NOSIGNAL));
  }
}

void read_fully(int descriptor, std::span<char> rest) {
  while (!rest.empty()) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(descriptor, rest.data(), rest.size()));
    if (size <= 0) throw Error::system("cannot read", "its setup", size == 0 ? EPIPE : errno);
    rest = rest.subspan(size);
  }
}

Descriptor new_socket() { return Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)); }

// The components are in PREFIX/lib/openmpi, or are linked to from Open MPI's own folder. The command is in PREFIX/bin.
std::string agent_program() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&agent_program), &library);
  Dl_info program{};
  dladdr(reinterpret_cast<void*>(getauxval(AT_PHDR)), &program);
  const std::filesystem::path prefix = library.dli_fbase == program.dli_fbase
                                           ? std::filesystem::canonical("/proc/self/exe") / "../.."
                                           : std::filesystem::canonical(library.dli_fname) / "../../..";
  return (prefix / "libexec/pmembb-agent").lexically_normal();
}

std::string prefix_of_names(uint64_t pool) { return fmt::format("pmembb-{:x}-", pool); }

// An abstract name, which goes with its socket. Nodes may share a network namespace, but never a pool.
sockaddr_un name_of_agent(uint64_t pool, uint64_t job) {
  sockaddr_un name{.sun_family = AF_UNIX};
  fmt::format_to(name.sun_path + 1, "{}{:x}", prefix_of_names(pool), job);
  return name;
}

// Returns its bytes, with their length first.
std::string read_setup_from(int descriptor, AgentSetup& setup) {
  std::string bytes(sizeof(size_t), '\0');
  read_fully(descriptor, bytes);
  bytes.resize(object_from<size_t>(bytes));
  read_fully(descriptor, bytes);
  unpack(bytes, setup.job, setup.pool_path, setup.counts_by_path, setup.directory);
  return pack(bytes);
}

}  // namespace

bool AgentLink::connect() {
  const std::lock_guard lock(mutex_);
  if (socket_ && has_hung_up(socket_)) socket_ = Descriptor();
  connect_locked();
  return static_cast<bool>(socket_);
}

void AgentLink::connect_locked() {
  if (socket_ || attempts_left_ == 0) return;
  --attempts_left_;
  const auto failure = failure_of([&] { socket_ = try_to_connect(); });
  if (!failure) return;
  attempts_left_ = 0;
  if (pool_.rank() == 0) warn(fmt::format("{}. Writes go straight to the real files", failure->what()));
}

Descriptor AgentLink::try_to_connect() const {
  const sockaddr_un name = name_of_agent(pool_.id(), pool_.job());
  const auto* address = reinterpret_cast<const sockaddr*>(&name);
  // Whoever gets the name starts the agent. Connections and messages wait in the kernel until it is up.
  const Descriptor listener = new_socket();
  const bool first = bind(listener.get(), address, sizeof name) == 0;
  // Before any rank can log anything that another node might ask for.
  const Descriptor channel_listener = first ? listen_on_port(directory_.record(directory_.own_node())) : Descriptor();
  if (first && ((has_port() && !channel_listener) || listen(listener.get(), SOMAXCONN) != 0)) {
    throw Error::system("cannot listen for", "pmembb-agent");
  }
  Descriptor socket = new_socket();
  // Another rank may be between its bind and its listen.
  for (const uint64_t start = nanoseconds(); ::connect(socket.get(), address, sizeof name) != 0; pool_.pause()) {
    if (errno != ECONNREFUSED || nanoseconds() - start > kSecond / 10)
      throw Error::system("cannot reach", "pmembb-agent");
  }
  if (!is_own_user(socket)) throw Error::system("cannot reach", "pmembb-agent", EACCES);
  if (first) spawn(listener, channel_listener);
  return socket;
}

void AgentLink::spawn(const Descriptor& listener, const Descriptor& channel_listener) const {
  std::string program = agent_program();
  const std::array<char*, 2> arguments{program.data(), nullptr};
  // The setup has the job's key, which anyone could read in a command line.
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  const Descriptor own_end(ends[0]);
  // The agent's numbers must not be among those that they are copied from.
  const auto moved_up = [&](const Descriptor& socket) {
    Descriptor copy(fcntl(socket.get(), F_DUPFD_CLOEXEC, kChannelListener + 1));
    if (!copy) throw Error::system("cannot start", program);
    return copy;
  };
  std::array given{moved_up(Descriptor(ends[1])), moved_up(listener),
                   channel_listener ? moved_up(channel_listener) : Descriptor()};
  const AgentSetup terms = setup();
  const std::string bytes = pack(pack(terms.job, terms.pool_path, terms.counts_by_path, terms.directory));
  std::string_view rest = bytes;
  send_part(own_end, rest, MSG_DONTWAIT);

  // It keeps stderr, which also makes mpiexec wait for it after a clean end. Its own session spares it the job's kill.
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, given[0].get(), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_adddup2(&files, given[1].get(), kListener);
  posix_spawn_file_actions_adddup2(&files, given[2] ? given[2].get() : STDOUT_FILENO, kChannelListener);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const SignalsBlocked blocked;
  const int reason = in_passing_child(
      [&] { return posix_spawn(nullptr, arguments[0], &files, &attributes, arguments.data(), environ); });
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (reason != 0) throw Error::system("cannot start", program, reason);
  given[0] = Descriptor();
  send_part(own_end, rest, 0);
}

bool AgentLink::hand_over(const AgentOrder& order, const Descriptor& file) {
  const std::lock_guard lock(mutex_);
  for (connect_locked(); socket_; connect_locked()) {
    if (send_to_agent(socket_, order, file.get())) return true;
    if (errno != EPIPE && errno != ECONNRESET) return false;  // It is alive, but does not keep up.
    socket_ = Descriptor();
  }
  return false;
}

void AgentLink::tell(const AgentOrder& order) {
  const std::lock_guard lock(mutex_);
  if (socket_) send_to_agent(socket_, order);
}

std::string AgentLink::ask(AgentOrder order) {
  const std::lock_guard lock(mutex_);
  order.number = ++questions_;
  std::string answer(sizeof order.number + kLongestAnswer, '\0');
  bool sent = false;
  for (int silences = 0; socket_ && silences < kSecondsOfPatience;) {
    sent = sent || send_to_agent(socket_, order);
    pollfd polled{socket_.get(), POLLIN};
    if (await_any({&polled, 1}) < 0) {
      ++silences;
      continue;
    }
    const ssize_t size = recv(socket_.get(), answer.data(), answer.size(), MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) return "";
    // An answer that has come too late for an earlier question is passed over.
    if (size > 0 && object_from<uint64_t>(answer) == order.number)
      return answer.substr(0, size).substr(sizeof order.number);
  }
  if (socket_) throw unreachable_agent(directory_, directory_.own_node(), "it does not answer");
  return "";
}

std::vector<uint64_t> AgentLink::jobs_with_agents(uint64_t pool) {
  const std::string prefix = " @" + prefix_of_names(pool);
  std::set<uint64_t> jobs;
  std::ifstream sockets("/proc/net/unix");
  for (std::string line; std::getline(sockets, line);) {
    if (const size_t place = line.find(prefix); place != std::string::npos)
      jobs.insert(std::strtoull(&line[place + prefix.size()], nullptr, 16));
  }
  return {jobs.begin(), jobs.end()};
}

// The setup can be larger than a message, and the agent must not wait for a reader. So it goes into a file in memory.
std::optional<AgentSetup> AgentLink::visit(uint64_t pool, uint64_t job) {
  const sockaddr_un name = name_of_agent(pool, job);
  const Descriptor socket = new_socket();
  const Descriptor file(memfd_create("pmembb-setup", MFD_CLOEXEC));
  if (!file || ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0 ||
      !is_own_user(socket) || !send_to_agent(socket, {AgentOrder::kVisit}, file.get())) {
    return std::nullopt;
  }
  pollfd polled{socket.get(), POLLIN};
  for (int silences = 0; silences < kSecondsOfPatience && await_any({&polled, 1}) < 0;) ++silences;
  AgentSetup setup;
  return failure_of([&] { read_setup_from(file.get(), setup); }) ? std::nullopt : std::optional(setup);
}

AgentSetup RankLinks::read_setup() {
  AgentSetup setup;
  setup_bytes_ = read_setup_from(STDIN_FILENO, setup);
  return setup;
}

std::vector<RankLinks::Delivery> RankLinks::receive(int milliseconds) {
  std::vector<Delivery> deliveries;
  for (int timeout = milliseconds;; timeout = 0) {
    std::vector<pollfd> sockets{{AgentLink::kListener, POLLIN}};
    for (const auto& rank : ranks_) sockets.push_back({rank->get(), POLLIN});
    if (poll(sockets.data(), sockets.size(), timeout) <= 0) return deliveries;
    for (size_t index = ranks_.size(); index-- > 0;) {
      if (sockets[index + 1].revents == 0) continue;
      auto delivery = receive_from_rank(ranks_[index]);
      if (delivery && delivery->order.kind != AgentOrder::kVisit) {
        deliveries.push_back(std::move(*delivery));
        continue;
      }
      // The end of its connection tells a visitor to read.
      if (delivery && ranks_.size() > 1)
        std::ignore = pwrite(delivery->file.get(), setup_bytes_.data(), setup_bytes_.size(), 0);
      ranks_.erase(ranks_.begin() + index);
      any_ended_ = any_ended_ || !delivery;
    }
    if (sockets[0].revents == 0) continue;
    Descriptor rank(accept4(AgentLink::kListener, nullptr, nullptr, SOCK_CLOEXEC));
    if (!rank) return deliveries;
    if (is_own_user(rank)) ranks_.push_back(std::make_shared<Descriptor>(std::move(rank)));
  }
}

}  // namespace pmembb
