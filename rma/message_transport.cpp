#include "rma/transport.hpp"

namespace pmembb {
namespace {

class MessageTransport : public Transport {
 public:
  MessageTransport(Mailbox& mailbox, Pool& pool) : mailbox_(mailbox) {
    mailbox.on(Mailbox::kPoolAccess, [&pool](std::string_view message) {
      const auto access = object_from<Access>(message);
      if (access.size == 0) return std::string(bytes_of(pool.at<Word>(access.offset).add(access.amount)));
      // A copy, since the NIC may be unable to send from the pool.
      return std::string(&pool.at<char>(access.offset), access.size);
    });
  }

  std::string_view name() const override { return "messages"; }

  void get(int rank, LogOffset offset, void* target, size_t size) override {
    start(rank, {offset, size}, target, size);
  }

  void wait(int /*rank*/) override {
    if (reads_.count != 0)
      check(PMPI_Waitall(std::exchange(reads_.count, 0), reads_.requests.data(), MPI_STATUSES_IGNORE));
  }

  uint64_t fetch_add(int rank, LogOffset offset, int64_t amount) override {
    uint64_t old = 0;
    start(rank, {offset, 0, amount}, &old, sizeof old);
    wait(rank);
    return old;
  }

 private:
  static constexpr size_t kMostReads = 256;

  struct Access {
    LogOffset offset;
    uint64_t size;  // 0 for an addition.
    int64_t amount;
  };

  // It needs no destructor, since a program may call MPI after its main thread's objects have gone.
  struct Reads {
    std::array<MPI_Request, kMostReads> requests;
    size_t count;
  };

  void start(int rank, const Access& access, void* reply, size_t size) {
    if (reads_.count == kMostReads) wait(rank);
    reads_.requests.at(reads_.count) = mailbox_.call(rank, Mailbox::kPoolAccess, bytes_of(access), reply, size);
    ++reads_.count;
  }

  Mailbox& mailbox_;
  static inline thread_local Reads reads_;
};

}  // namespace

std::unique_ptr<Transport> make_message_transport(Mailbox& mailbox, Pool& pool) {
  return std::make_unique<MessageTransport>(mailbox, pool);
}

}  // namespace pmembb
