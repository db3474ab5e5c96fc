#include "rma/transport.hpp"

namespace pmembb {
namespace {

class MessageTransport : public Transport {
 public:
  explicit MessageTransport(Mailbox& mailbox) : mailbox_(mailbox) {}

  std::string_view name() const override { return "messages"; }

  void get(int rank, const PoolAccess& access, void* target) override {
    if (reads_.count == kMostReads) wait(rank);
    reads_.requests.at(reads_.count) = mailbox_.call(rank, Mailbox::kPoolAccess, bytes_of(access), target, access.size);
    ++reads_.count;
  }

  void wait(int /*rank*/) override {
    if (reads_.count != 0)
      check(PMPI_Waitall(std::exchange(reads_.count, 0), reads_.requests.data(), MPI_STATUSES_IGNORE));
  }

 private:
  static constexpr size_t kMostReads = 256;

  // It needs no destructor, since a program may call MPI after its main thread's objects have gone.
  struct Reads {
    std::array<MPI_Request, kMostReads> requests;
    size_t count;
  };

  Mailbox& mailbox_;
  static inline thread_local Reads reads_;
};

}  // namespace

std::unique_ptr<Transport> make_message_transport(Mailbox& mailbox) {
  return std::make_unique<MessageTransport>(mailbox);
}

}  // namespace pmembb
