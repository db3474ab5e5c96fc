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
    if (reads_.size() == kMostReads) wait(rank);
    reads_.push_back(mailbox_.call(rank, Mailbox::kPoolAccess, bytes_of(Access{offset, size}), target, size));
  }

  void wait(int /*rank*/) override {
    std::vector<MPI_Request> reads = std::exchange(reads_, {});
    if (!reads.empty()) check(PMPI_Waitall(reads.size(), reads.data(), MPI_STATUSES_IGNORE));
  }

  uint64_t fetch_add(int rank, LogOffset offset, int64_t amount) override {
    uint64_t old = 0;
    reads_.push_back(mailbox_.call(rank, Mailbox::kPoolAccess, bytes_of(Access{offset, 0, amount}), &old, sizeof old));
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

  Mailbox& mailbox_;
  static inline thread_local std::vector<MPI_Request> reads_;
};

}  // namespace

std::unique_ptr<Transport> make_message_transport(Mailbox& mailbox, Pool& pool) {
  return std::make_unique<MessageTransport>(mailbox, pool);
}

}  // namespace pmembb
