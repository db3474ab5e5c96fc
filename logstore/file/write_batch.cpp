#include "logstore/file/write_batch.hpp"

#include <libaio.h>

#include <array>

namespace pmembb {
namespace {

// A thread keeps its queue, because giving one up takes milliseconds. Null if the kernel has none to give.
class WriteQueue {
 public:
  WriteQueue() { io_setup(WriteBatch::kMostWrites, &context_); }
  WriteQueue(const WriteQueue&) = delete;
  ~WriteQueue() {
    if (context_ != nullptr) io_destroy(std::exchange(context_, nullptr));
  }

  // Returns, when none of the requests is under way any more, which of them have succeeded.
  std::vector<bool> run(std::span<iocb> requests) {
    std::vector<bool> done(requests.size());
    std::vector<iocb*> addresses(requests.size());
    std::ranges::transform(requests, addresses.begin(), [](iocb& request) { return &request; });
    std::array<io_event, WriteBatch::kMostWrites> events;
    for (int left = io_submit(context_, std::ssize(addresses), addresses.data()); left > 0;) {
      const int count = io_getevents(context_, left, left, events.data(), nullptr);
      if (count == -EINTR) continue;
      if (count < 0) return io_destroy(std::exchange(context_, nullptr)), done;  // That waits for them too.
      for (const io_event& event : std::span(events).first(count))
        done[event.obj - requests.data()] = event.res == event.obj->u.c.nbytes;
      left -= count;
    }
    return done;
  }

 private:
  io_context_t context_ = nullptr;
};

}  // namespace

std::byte* WriteBatch::add(const Extent& extent) {
  extents_.push_back(extent);
  bytes_.resize(bytes_.size() + extent.size());
  return bytes_.data() + (bytes_.size() - extent.size());
}

uint64_t WriteBatch::send(RealFile& file) {
  const std::vector<Extent> extents = std::exchange(extents_, {});
  std::vector<std::byte> bytes = std::exchange(bytes_, {});
  std::vector<iocb> requests(extents.size());
  for (size_t i = 0, place = 0; i < extents.size(); place += extents[i++].size()) {
    io_prep_pwrite(&requests[i], file.descriptor().get(), &bytes[place], extents[i].size(),
                   static_cast<int64_t>(extents[i].first));
  }
  std::vector<bool> done(requests.size());
  if (requests.size() >= 4) {
    static thread_local WriteQueue queue;
    done = queue.run(std::span(requests).first(requests.size() - 1));
    done.push_back(false);  // The last write also does whatever else the file needs after one.
  }
  // Whatever has gone wrong with a request, a plain write gets past it or says what it is.
  for (size_t i = 0; i < extents.size(); ++i) {
    if (!done[i]) file.write(extents[i].first, static_cast<std::byte*>(requests[i].u.c.buf), extents[i].size());
  }
  return bytes.size();
}

}  // namespace pmembb
