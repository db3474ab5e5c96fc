#include "rma/port.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>

#include "rma/wire.hpp"

namespace pmembb {
namespace {

struct Interface {
  std::string name;
  uint32_t address;
  bool loopback;
};

std::vector<std::string> items_of(std::string_view list) {
  return absl::StrSplit(std::string(list), absl::ByAnyChar(", "), absl::SkipEmpty());
}

bool in_network(const std::string& network, uint32_t address) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(network, '/');
  in_addr base{};
  uint32_t bits = 0;
  if (inet_pton(AF_INET, parts.first.c_str(), &base) != 1 || !absl::SimpleAtoi(parts.second, &bits)) return false;
  return uint64_t{ntohl(base.s_addr ^ address)} >> (32 - std::min(bits, 32U)) == 0;
}

bool listed(std::string_view list, const Interface& interface) {
  const auto holds_it = [&](const std::string& item) { return in_network(item, interface.address); };
  return names(list, interface.name) || std::ranges::any_of(items_of(list), holds_it);
}

std::vector<Interface> running_interfaces() {
  std::vector<Interface> found;
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return found;
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr == nullptr || one->ifa_addr->sa_family != AF_INET || (one->ifa_flags & IFF_UP) == 0) continue;
    found.push_back({one->ifa_name, reinterpret_cast<const sockaddr_in*>(one->ifa_addr)->sin_addr.s_addr,
                     (one->ifa_flags & IFF_LOOPBACK) != 0});
  }
  freeifaddrs(all);
  return found;
}

std::vector<Interface> usable_interfaces(const Interfaces& wanted) {
  std::vector<Interface> found = running_interfaces();
  const auto keep_if_any = [&](auto&& suits) {
    const bool any = std::ranges::any_of(found, suits);
    if (any) std::erase_if(found, std::not_fn(suits));
    return any;
  };
  const auto applies = [&](const std::string& list) {
    return keep_if_any([&](const Interface& interface) { return listed(list, interface); });
  };
  if (std::ranges::none_of(wanted.included, applies)) {
    keep_if_any([&](const Interface& interface) { return !listed(wanted.excluded, interface); });
  }
  keep_if_any([](const Interface& interface) { return !interface.loopback; });
  return found;
}

void set_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

// Only this user's sockets can share a port in this way.
Descriptor bound_socket(uint64_t port) {
  Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // A port that is chosen while sharing is allowed may be another job's.
  if (port != 0) set_option(socket, SOL_SOCKET, SO_REUSEPORT, 1);
  const sockaddr_in address = socket_address(INADDR_ANY, port);
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return Descriptor();
  set_option(socket, SOL_SOCKET, SO_REUSEPORT, 1);
  return socket;
}

}  // namespace

bool names(std::string_view list, std::string_view name) {
  return std::ranges::any_of(
      items_of(list), [&](const std::string& item) { return item == name || item.substr(0, item.find(':')) == name; });
}

Descriptor reserve_port(const Interfaces& interfaces, NodeRecord& record) {
  const std::vector<Interface> usable = usable_interfaces(interfaces);
  for (size_t i = 0; i < std::min(usable.size(), record.addresses.size()); ++i)
    record.addresses.at(i) = usable[i].address;
  Descriptor socket = bound_socket(0);
  sockaddr_in address{};
  socklen_t size = sizeof address;
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0)
    record.port = ntohs(address.sin_port);
  return socket;
}

Descriptor listen_on_port(const NodeRecord& record) {
  Descriptor socket = record.port != 0 ? bound_socket(record.port) : Descriptor();
  return socket && listen(socket.get(), SOMAXCONN) == 0 ? std::move(socket) : Descriptor();
}

sockaddr_in socket_address(uint32_t address, uint64_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(static_cast<uint16_t>(port)), .sin_addr = {address}};
}

int await_any(std::span<pollfd> sockets) {
  for (const uint64_t end = nanoseconds() + kSecond;;) {
    const uint64_t left = end - std::min(end, nanoseconds());
    const int ready = poll(sockets.data(), sockets.size(), static_cast<int>(left / 1'000'000));
    if (ready > 0) return std::ranges::find_if(sockets, &pollfd::revents) - sockets.begin();
    if (ready == 0 || errno != EINTR) return -1;
  }
}

void tune_connection(const Descriptor& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, kSecondsOfPatience);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, kSecondsOfPatience / 5);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 5);
}

}  // namespace pmembb
