#include <algorithm>
#include <array>
#include <cstring>

#include "rma/transport.hpp"

namespace pmembb {
namespace {

class MessageTransport : public Transport {
 public:
  explicit MessageTransport(Mailbox& mailbox) : mailbox_(mailbox) {}

  std::string_view name() const override { return "messages"; }

  void get(int rank, const PoolAccess& access, void* target) override {
    if (reads_.count == kMostReads || reads_.small_count == kMostSmallReads) wait(rank);
    if (access.size <= kLongestSmallRead) {
      reads_.small.at(reads_.small_count++) = {rank, access, target};
    } else {
      reads_.requests.at(reads_.count) =
          mailbox_.call(rank, Mailbox::kPoolAccess, bytes_of(access), target, access.size);
      ++reads_.count;
    }
  }

  // Small reads wait until now, so that one message asks a rank for many of them.
  void wait(int /*rank*/) override {
    const std::span small(reads_.small.data(), std::exchange(reads_.small_count, 0));
    std::ranges::stable_sort(small, {}, &SmallRead::rank);
    size_t size = 0;
    for (const SmallRead& read : small) size += read.access.size;
    std::string replies(size, '\0');
    std::vector<MPI_Request> requests(reads_.requests.data(), reads_.requests.data() + std::exchange(reads_.count, 0));
    char* room = replies.data();
    for (auto next = small.begin(); next != small.end();) {
      const int rank = next->rank;
      std::string message;
      size_t reply_size = 0;
      for (;
           next != small.end() && next->rank == rank && message.size() + sizeof(PoolAccess) <= Mailbox::kLongestMessage;
           ++next) {
        message += bytes_of(next->access);
        reply_size += next->access.size;
      }
      requests.push_back(
          mailbox_.call(rank, Mailbox::kPoolAccess, message, std::exchange(room, room + reply_size), reply_size));
    }
    if (!requests.empty()) check(PMPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE));
    room = replies.data();
    for (const auto& [rank, access, target] : small)
      std::memcpy(target, std::exchange(room, room + access.size), access.size);
  }

 private:
  static constexpr size_t kMostReads = 256;
  static constexpr size_t kMostSmallReads = 512;
  static constexpr size_t kLongestSmallRead = 8 * kKiB;

  struct SmallRead {
    int rank;
    PoolAccess access;
    void* target;
  };
  // It needs no destructor, since a program may call MPI after its main thread's objects have gone.
  struct Reads {
    std::array<MPI_Request, kMostReads> requests;
    size_t count;
    std::array<SmallRead, kMostSmallReads> small;
    size_t small_count;
  };

  Mailbox& mailbox_;
  static thread_local Reads reads_;
};

thread_local MessageTransport::Reads MessageTransport::reads_{};

}  // namespace

std::unique_ptr<Transport> make_message_transport(Mailbox& mailbox) {
  return std::make_unique<MessageTransport>(mailbox);
}

}  // namespace pmembb
