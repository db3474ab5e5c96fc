#include "fcoll/agent_link.hpp"

#include <dlfcn.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <cstring>
#include <filesystem>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/signals.hpp"

namespace pmembb {
namespace {

// One byte, with room for one descriptor.
struct Message {
  Message() = default;
  Message(const Message&) = delete;

  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

// Sets errno on failure.
bool send_to_agent(const Descriptor& socket, int file) {
  Message message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof file);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  if (file < 0) message.header.msg_controllen = 0;
  return sendmsg(socket.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

bool is_own_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

// Waits for no message. Nothing at the end of the connection, and otherwise the descriptor that came, if any.
std::optional<Descriptor> receive_from_rank(const Descriptor& socket) {
  Message message;
  const ssize_t size = recvmsg(socket.get(), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return Descriptor();
  if (size <= 0) return std::nullopt;
  int file = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header)) std::memcpy(&file, CMSG_DATA(rights), sizeof file);
  return Descriptor(file);
}

Descriptor new_socket() { return Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)); }

// The components are in PREFIX/lib/openmpi, or are linked to from Open MPI's own folder.
std::string agent_program() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&agent_program), &library);
  return (std::filesystem::canonical(library.dli_fname).parent_path() / "../../libexec/pmembb-agent")
      .lexically_normal();
}

// Runs `work`, which returns 0 or an errno value, in a child that ends at once. The program gets no SIGCHLD for such
// a child and cannot wait for it, and a process that it starts is left to init. Unlike a fork, it copies no memory.
template <typename Work>
int in_passing_child(Work work) {
  std::vector<std::byte> stack(256 * kKiB);
  const auto run = [](void* work) { return (*static_cast<Work*>(work))(); };
  const pid_t child = clone(run, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, &work);
  int status = 0;
  if (child < 0 || waitpid(child, &status, __WCLONE) < 0) return errno;
  return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

}  // namespace

void AgentLink::connect() {
  const std::lock_guard lock(mutex_);
  connect_locked();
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
  // An abstract name, which goes with its socket. Nodes may share a network namespace, but never a pool.
  sockaddr_un name{.sun_family = AF_UNIX};
  fmt::format_to(name.sun_path + 1, "pmembb-{:x}-{:x}", pool_.id(), pool_.job());
  const auto* address = reinterpret_cast<const sockaddr*>(&name);
  // Whoever gets the name starts the agent. Connections and messages wait in the kernel until it is up.
  const Descriptor listener = new_socket();
  const bool first = bind(listener.get(), address, sizeof name) == 0 && listen(listener.get(), SOMAXCONN) == 0;
  Descriptor socket = new_socket();
  // Another rank may be between its bind and its listen.
  for (const uint64_t start = nanoseconds(); ::connect(socket.get(), address, sizeof name) != 0; pool_.pause(true)) {
    if (errno != ECONNREFUSED || nanoseconds() - start > kSecond / 10)
      throw Error::system("cannot reach", "pmembb-agent");
  }
  if (!is_own_user(socket)) throw Error::system("cannot reach", "pmembb-agent", EACCES);
  if (first) spawn(listener);
  return socket;
}

void AgentLink::spawn(const Descriptor& listener) const {
  std::string program = agent_program();
  std::string job = fmt::format("{:x}", pool_.job());
  std::string path = pool_path_;
  const std::array<char*, 4> arguments{program.data(), job.data(), path.data(), nullptr};
  // It keeps stderr, which also makes mpiexec wait for it after a clean end. Its own session spares it the job's kill.
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, listener.get(), kListener);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const SignalsBlocked blocked;
  const int reason = in_passing_child(
      [&] { return posix_spawn(nullptr, arguments[0], &files, &attributes, arguments.data(), environ); });
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (reason != 0) throw Error::system("cannot start", program, reason);
}

bool AgentLink::hand_over(const Descriptor& file) {
  const std::lock_guard lock(mutex_);
  for (connect_locked(); socket_; connect_locked()) {
    if (send_to_agent(socket_, file.get())) return true;
    if (errno != EPIPE && errno != ECONNRESET) return false;  // It is alive, but does not keep up.
    socket_ = Descriptor();
  }
  return false;
}

void AgentLink::note_log_gone() {
  const std::lock_guard lock(mutex_);
  if (socket_) send_to_agent(socket_, -1);
}

std::vector<Descriptor> RankLinks::receive(int milliseconds) {
  std::vector<Descriptor> files;
  for (int timeout = milliseconds;; timeout = 0) {
    std::vector<pollfd> sockets{{AgentLink::kListener, POLLIN}};
    for (const Descriptor& rank : ranks_) sockets.push_back({rank.get(), POLLIN});
    if (poll(sockets.data(), sockets.size(), timeout) <= 0) return files;
    for (size_t index = ranks_.size(); index-- > 0;) {
      auto file = sockets[index + 1].revents != 0 ? receive_from_rank(ranks_[index]) : Descriptor();
      if (file && *file) files.push_back(std::move(*file));
      if (file) continue;
      ranks_.erase(ranks_.begin() + index);
      any_ended_ = true;
    }
    if (sockets[0].revents == 0) continue;
    Descriptor rank(accept4(AgentLink::kListener, nullptr, nullptr, SOCK_CLOEXEC));
    if (!rank) return files;
    if (is_own_user(rank)) ranks_.push_back(std::move(rank));
  }
}

}  // namespace pmembb
