#include "rma/mailbox.hpp"

#include <memory>

namespace pmembb {
namespace {

constexpr int kInboxTag = 0;
constexpr int kReplyTags = 32767;  // The least that MPI guarantees.

}  // namespace

Mailbox::Mailbox(Communicator comm, Completed completed)
    : comm_(std::move(comm)), completed_(completed), arrival_(sizeof(Envelope) + kLongestMessage, '\0') {
  check(PMPI_Recv_init(arrival_.data(), arrival_.size(), MPI_BYTE, MPI_ANY_SOURCE, kInboxTag, comm_.get(), &inbox_));
  check(PMPI_Start(&inbox_));
}

Mailbox::~Mailbox() {
  PMPI_Cancel(&inbox_);
  PMPI_Wait(&inbox_, MPI_STATUS_IGNORE);
  PMPI_Request_free(&inbox_);
}

MPI_Request Mailbox::call(int rank, Topic topic, std::string_view message, void* reply, size_t capacity) {
  // Tags may repeat: a rank answers in order, so replies still match their calls.
  const int tag = static_cast<int>(calls_++ % kReplyTags) + 1;
  MPI_Request request = MPI_REQUEST_NULL;
  check(PMPI_Irecv(reply, capacity, MPI_BYTE, rank, tag, comm_.get(), &request));
  send(rank, topic, tag, message);
  return request;
}

std::function<std::string()> Mailbox::ask(int rank, Topic topic, std::string_view message) {
  auto reply = std::make_shared<std::string>(kLongestMessage, '\0');
  return [reply, request = call(rank, topic, message, reply->data(), reply->size())]() mutable {
    MPI_Status status;
    int size = 0;
    check(PMPI_Wait(&request, &status));
    check(PMPI_Get_count(&status, MPI_BYTE, &size));
    return reply->substr(0, size);
  };
}

void Mailbox::send(int rank, Topic topic, int reply_tag, std::string_view message) {
  start_send(rank, kInboxTag, std::string(bytes_of(Envelope{topic, reply_tag})).append(message));
}

void Mailbox::start_send(int rank, int tag, std::string bytes) {
  std::list<Outgoing> one(1);
  Outgoing& outgoing = one.front();
  outgoing.bytes = std::move(bytes);
  // A synchronous send completes only once it is received, which is what `quiesce` waits for.
  const auto send = tag == kInboxTag ? PMPI_Issend : PMPI_Isend;
  check(send(outgoing.bytes.data(), outgoing.bytes.size(), MPI_BYTE, rank, tag, comm_.get(), &outgoing.request));
  const std::lock_guard lock(outbox_mutex_);
  outbox_.splice(outbox_.end(), one);
  sending_ = true;
}

void Mailbox::reap() {
  std::list<Outgoing> sent;
  {
    const std::lock_guard lock(outbox_mutex_);
    for (auto next = outbox_.begin(); next != outbox_.end();) {
      if (const auto one = next++; completed_(one->request)) sent.splice(sent.end(), outbox_, one);
    }
    sending_ = !outbox_.empty();
  }
  for (Outgoing& outgoing : sent) check(PMPI_Wait(&outgoing.request, MPI_STATUS_IGNORE));
}

void Mailbox::handle_arrivals(bool thoroughly) {
  // The MPI calls below may drive progress, and so come back here.
  static thread_local bool inside = false;
  std::unique_lock lock(inbox_mutex_, std::defer_lock);
  if (inside || !(thoroughly ? (lock.lock(), true) : lock.try_lock())) return;
  inside = handling_ = true;
  auto failure = failure_of([&] {
    while (completed_(inbox_)) {
      MPI_Status status;
      int size = 0;
      check(PMPI_Wait(&inbox_, &status));
      check(PMPI_Get_count(&status, MPI_BYTE, &size));
      const std::string message = arrival_.substr(0, size);
      check(PMPI_Start(&inbox_));
      const auto envelope = object_from<Envelope>(message);
      std::string reply = handlers_.at(envelope.topic)(std::string_view(message).substr(sizeof envelope));
      if (envelope.reply_tag != 0) start_send(status.MPI_SOURCE, envelope.reply_tag, std::move(reply));
    }
    reap();
  });
  inside = handling_ = false;
  if (failure) {
    // Its sender would wait for ever, or go on without an order that it relies on.
    warn(failure->what());
    PMPI_Abort(MPI_COMM_WORLD, 1);
  }
}

void Mailbox::progress() {
  int found = 0;
  check(PMPI_Iprobe(MPI_ANY_SOURCE, kInboxTag, comm_.get(), &found, MPI_STATUS_IGNORE));
  poll(false);
}

void Mailbox::quiesce() {
  while (sending_) progress();
  check(PMPI_Barrier(comm_.get()));
  poll(true);
  while (sending_) progress();
}

}  // namespace pmembb
