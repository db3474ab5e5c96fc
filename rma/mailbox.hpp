#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "rma/communicator.hpp"

namespace pmembb {

// Small messages between any two ranks of a job, handled whenever the receiver is inside MPI. So a rank may wait for a
// reply only from one that is in the same collective call. There is no thread: the owner calls `poll` from MPI's
// progress loop. Thread-safe.
class Mailbox {
 public:
  enum Topic : uint32_t { kCausalOrder, kPoolAccess, kHolderCall, kTopicCount };
  static constexpr size_t kLongestMessage = 8192;

  // Returns the reply. It must not wait for another rank.
  using Handler = std::function<std::string(std::string_view message)>;
  // Says whether a request has completed, without driving progress.
  using Completed = bool (*)(MPI_Request);

  Mailbox(Communicator comm, Completed completed);
  ~Mailbox();

  MPI_Comm comm() const { return comm_.get(); }
  void on(Topic topic, Handler handler) { handlers_[topic] = std::move(handler); }

  // Never waits.
  void post(int rank, Topic topic, std::string_view message) { send(rank, topic, 0, message); }
  // The request completes when the reply is in `reply`.
  MPI_Request call(int rank, Topic topic, std::string_view message, void* reply, size_t capacity);

  // The same for a reply of any length up to that of a message. Returns the function that waits for it.
  std::function<std::string()> ask(int rank, Topic topic, std::string_view message);

  // Handles what has arrived. With `thoroughly`, it also waits for another thread that is doing so.
  void poll(bool thoroughly) {
    if (completed_(inbox_) || handling_ || (sending_ && !thoroughly)) handle_arrivals(thoroughly);
  }
  // Drives MPI's progress once.
  void progress();
  // Collective: returns when every message has been handled.
  void quiesce();

 private:
  struct Envelope {
    Topic topic;
    int reply_tag;  // 0 for none.
  };
  struct Outgoing {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void send(int rank, Topic topic, int reply_tag, std::string_view message);
  void start_send(int rank, int tag, std::string bytes);
  void handle_arrivals(bool thoroughly);
  void reap();

  Communicator comm_;
  Completed completed_;
  std::array<Handler, kTopicCount> handlers_;
  std::atomic<uint32_t> calls_ = 0;

  std::mutex inbox_mutex_;
  std::atomic<bool> handling_ = false;
  std::string arrival_;
  MPI_Request inbox_ = MPI_REQUEST_NULL;

  std::mutex outbox_mutex_;
  std::atomic<bool> sending_ = false;
  std::list<Outgoing> outbox_;
};

}  // namespace pmembb
