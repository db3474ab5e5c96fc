#include "tests/model/baton.hpp"

#include <fmt/format.h>

#include "tests/support/file.hpp"

namespace pmembb::test {
namespace {

struct Envelope {
  Bytes payload;
  int peer;
  int tag;
  MPI_Comm comm;
};

template <auto kCall, typename... Rest>
void post(Envelope& envelope, Rest... rest) {
  ok(kCall(envelope.payload.data(), envelope.payload.size(), MPI_BYTE, envelope.peer, envelope.tag, envelope.comm,
           rest...));
}

template <auto kCall>
void post_and_poll(Envelope& envelope) {
  MPI_Request request = MPI_REQUEST_NULL;
  post<kCall>(envelope, &request);
  for (int done = 0; done == 0;) ok(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
}

template <auto kCall>
void persistent(Envelope& envelope) {
  MPI_Request request = MPI_REQUEST_NULL;
  post<kCall>(envelope, &request);
  ok(MPI_Start(&request));
  ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
  ok(MPI_Request_free(&request));
}

void receive(Envelope& envelope) { post<MPI_Recv>(envelope, MPI_STATUS_IGNORE); }

void receive_from_anyone(Envelope& envelope) {
  envelope.peer = MPI_ANY_SOURCE;
  receive(envelope);
}

void probe_and_receive(Envelope& envelope) {
  MPI_Message message = MPI_MESSAGE_NULL;
  ok(MPI_Mprobe(envelope.peer, envelope.tag, envelope.comm, &message, MPI_STATUS_IGNORE));
  ok(MPI_Mrecv(envelope.payload.data(), envelope.payload.size(), MPI_BYTE, &message, MPI_STATUS_IGNORE));
}

struct Call {
  const char* name;
  void (*make)(Envelope&);
};

const Call kSends[] = {{"Send", post<MPI_Send>},
                       {"Ssend", post<MPI_Ssend>},
                       {"Isend", post_and_poll<MPI_Isend>},
                       {"Send_init", persistent<MPI_Send_init>}};
const Call kReceives[] = {{"Recv", receive},
                          {"Recv(any)", receive_from_anyone},
                          {"Irecv", post_and_poll<MPI_Irecv>},
                          {"Recv_init", persistent<MPI_Recv_init>},
                          {"Mrecv", probe_and_receive}};

}  // namespace

Baton::Baton(Dice& dice) : dice_(dice) { MPI_Comm_split(MPI_COMM_WORLD, 0, -my_rank(), &reversed_); }

Baton::~Baton() { MPI_Comm_free(&reversed_); }

std::string Baton::pass_to(const std::vector<int>& next) {
  std::string how;
  if (dice_.one_in(8)) {
    barrier();
    how = "barrier";
  } else {
    int hub = dice_.pick(holders_);
    for (const int holder : holders_) how += by_message(holder, hub);
    while (dice_.one_in(4)) {  // a chain, through ranks that may have nothing to do with the file
      const int relay = dice_.below(rank_count());
      how += by_message(hub, relay);
      hub = relay;
    }
    for (const int rank : next) how += by_message(hub, rank);
  }
  holders_ = next;
  return how;
}

std::string Baton::by_message(int from, int to) {
  if (from == to) return "";
  const Call& send = dice_.pick(kSends);
  const Call& receive = dice_.pick(kReceives);
  const bool reverse = dice_.one_in(3);
  const int size = dice_.one_in(20) ? 100'000 : dice_.below(2) * 8;  // beyond the eager limit, small, or empty
  tag_ = (tag_ + 1) % 32768;
  if (my_rank() == from || my_rank() == to) {
    const int peer = my_rank() == from ? to : from;
    Envelope envelope{zeros(size), reverse ? last_rank() - peer : peer, tag_, reverse ? reversed_ : MPI_COMM_WORLD};
    (my_rank() == from ? send : receive).make(envelope);
  }
  return fmt::format("{} {} > {} {}; ", from, send.name, to, receive.name);
}

}  // namespace pmembb::test
