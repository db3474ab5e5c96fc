#include "tests/model/baton.hpp"

#include <fmt/core.h>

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
void Post(Envelope& envelope, Rest... rest) {
  Ok(kCall(envelope.payload.data(), envelope.payload.size(), MPI_BYTE, envelope.peer, envelope.tag, envelope.comm,
           rest...));
}

template <auto kCall>
void PostAndPoll(Envelope& envelope) {
  MPI_Request request = MPI_REQUEST_NULL;
  Post<kCall>(envelope, &request);
  for (int done = 0; done == 0;) Ok(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
}

template <auto kCall>
void Persistent(Envelope& envelope) {
  MPI_Request request = MPI_REQUEST_NULL;
  Post<kCall>(envelope, &request);
  Ok(MPI_Start(&request));
  Ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
  Ok(MPI_Request_free(&request));
}

void Receive(Envelope& envelope) { Post<MPI_Recv>(envelope, MPI_STATUS_IGNORE); }

void ReceiveFromAnyone(Envelope& envelope) {
  envelope.peer = MPI_ANY_SOURCE;
  Receive(envelope);
}

void ProbeAndReceive(Envelope& envelope) {
  MPI_Message message = MPI_MESSAGE_NULL;
  Ok(MPI_Mprobe(envelope.peer, envelope.tag, envelope.comm, &message, MPI_STATUS_IGNORE));
  Ok(MPI_Mrecv(envelope.payload.data(), envelope.payload.size(), MPI_BYTE, &message, MPI_STATUS_IGNORE));
}

struct Call {
  const char* name;
  void (*make)(Envelope&);
};

const Call kSends[] = {{"Send", Post<MPI_Send>},
                       {"Ssend", Post<MPI_Ssend>},
                       {"Isend", PostAndPoll<MPI_Isend>},
                       {"Send_init", Persistent<MPI_Send_init>}};
const Call kReceives[] = {{"Recv", Receive},
                          {"Recv(any)", ReceiveFromAnyone},
                          {"Irecv", PostAndPoll<MPI_Irecv>},
                          {"Recv_init", Persistent<MPI_Recv_init>},
                          {"Mrecv", ProbeAndReceive}};

}  // namespace

Baton::Baton(Dice& dice) : dice_(dice) { MPI_Comm_split(MPI_COMM_WORLD, 0, -Rank(), &reversed_); }

Baton::~Baton() { MPI_Comm_free(&reversed_); }

std::string Baton::PassTo(const std::vector<int>& next) {
  std::string how;
  if (dice_.OneIn(8)) {
    Barrier();
    how = "barrier";
  } else {
    int hub = dice_.Pick(holders_);
    for (const int holder : holders_) how += Message(holder, hub);
    while (dice_.OneIn(4)) {  // a chain, through ranks that may have nothing to do with the file
      const int relay = dice_.Below(Ranks());
      how += Message(hub, relay);
      hub = relay;
    }
    for (const int rank : next) how += Message(hub, rank);
  }
  holders_ = next;
  return how;
}

std::string Baton::Message(int from, int to) {
  if (from == to) return "";
  const Call& send = dice_.Pick(kSends);
  const Call& receive = dice_.Pick(kReceives);
  const bool reverse = dice_.OneIn(3);
  const int size = dice_.OneIn(20) ? 100'000 : dice_.Below(2) * 8;  // beyond the eager limit, small, or empty
  tag_ = (tag_ + 1) % 32768;
  if (Rank() == from || Rank() == to) {
    const int peer = Rank() == from ? to : from;
    Envelope envelope{Zeros(size), reverse ? LastRank() - peer : peer, tag_, reverse ? reversed_ : MPI_COMM_WORLD};
    (Rank() == from ? send : receive).make(envelope);
  }
  return fmt::format("{} {} > {} {}; ", from, send.name, to, receive.name);
}

}  // namespace pmembb::test
