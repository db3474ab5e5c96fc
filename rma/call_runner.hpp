#pragma once

#include <deque>

#include "base/worker.hpp"
#include "rma/channel_server.hpp"

namespace pmembb {

// The thread that runs a service's calls, in the order in which they come, and its ticks. Thread-safe.
class CallRunner {
 public:
  // Without bytes, a call says that its client has gone, and a reply that its client must be dropped.
  struct Item {
    uint64_t client;
    std::optional<std::string> bytes;
  };

  CallRunner(ChannelServer::Service& service, std::function<void()> on_reply)
      : service_(service), on_reply_(std::move(on_reply)) {}
  ~CallRunner();

  // Throws if the thread cannot start.
  void add(Item call);
  std::deque<Item> take_replies();

 private:
  void run();
  Item answer(const Item& call);

  ChannelServer::Service& service_;
  const std::function<void()> on_reply_;
  std::mutex mutex_;
  std::deque<Item> calls_;
  std::deque<Item> replies_;
  bool stopping_ = false;
  Worker worker_;
};

}  // namespace pmembb
