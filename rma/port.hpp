#pragma once

#include <netinet/in.h>
#include <poll.h>

#include <span>

#include "base/descriptor.hpp"
#include "rma/directory.hpp"

// Where a node's agent listens. The job's nodes must know that before any of them has an agent.
namespace pmembb {

// What the job's MPI has been told to use. Each list has names or IPv4 networks, with commas between them.
struct Interfaces {
  std::vector<std::string> included;  // The first of these lists that suits the node counts.
  std::string excluded;
  std::string devices;  // For RDMA.
};

// Whether a list has a name, with or without the ":PORT" of an RDMA device.
bool names(std::string_view list, std::string_view name);

// Fills in the addresses and the port of this node's record, and returns a socket that keeps other users from that
// port. Nothing listens yet. On failure the port is 0.
Descriptor reserve_port(const Interfaces& interfaces, NodeRecord& record);
// Connections wait in the kernel until the agent takes them. Invalid on failure.
Descriptor listen_on_port(const NodeRecord& record);

sockaddr_in socket_address(uint32_t address, uint64_t port);
// The index of a socket that is ready within a second, or -1. Signals do not make the wait longer.
int await_any(std::span<pollfd> sockets);
// Small messages go out at once, and a peer whose node has gone is noticed.
void tune_connection(const Descriptor& socket);

}  // namespace pmembb
