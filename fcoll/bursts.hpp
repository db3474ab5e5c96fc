#pragma once

#include <functional>
#include <map>

#include "fcoll/agent_link.hpp"
#include "fcoll/staging_window.hpp"
#include "logstore/drain/burst_timer.hpp"

namespace pmembb {

// What this process has written in `sync` mode that others cannot see in the real files yet: its bursts, and lone
// writes that a file system's client may be holding back. Ending them shows them to everybody. That happens before this
// process lets another node learn anything, so bursts need no order between nodes, and no node ever asks another for
// them. Nothing here calls MPI. Thread-safe.
class Bursts {
 public:
  // Marks a thread as being inside pmembb. Its messages then end no burst, since pmembb ends what it must by itself.
  // Nor does an exit from a signal handler, which may have interrupted a write.
  class Inside {
   public:
    Inside() { ++depth_; }
    Inside(const Inside&) = delete;
    ~Inside() { --depth_; }
    static bool now() { return depth_ != 0; }

   private:
    static inline thread_local int depth_ = 0;
  };

  // For a call that waits for other ranks, to drain together with them. Meanwhile a pause in the writing ends no burst.
  class Hold {
   public:
    explicit Hold(Bursts& bursts) : timer_(bursts.timer_) { timer_.count_holds(1); }
    Hold(const Hold&) = delete;
    ~Hold() { timer_.count_holds(-1); }

   private:
    BurstTimer& timer_;
  };

  Bursts(Pool& pool, AgentLink& agent, uint32_t ranks_on_node, bool spans_nodes);

  // Has `prepare` called before each burst, to make sure of hearing of the calls that end it.
  void before_each(std::function<void()> prepare) { prepare_ = std::move(prepare); }

  // To be called before a write that goes to the real file. Returns a number that changes with each call that would
  // have ended a burst since.
  uint64_t note_write() {
    wrote_.store(true, std::memory_order_relaxed);
    return step_.load(std::memory_order_relaxed);
  }
  // For a file whose client holds writes back: to be called before writing to it for the first time since its
  // `burst_round` changed, which this returns.
  uint64_t register_file(const std::shared_ptr<BufferedFile>& file);
  // Begins a burst to a file, to which `data` has just been written at `extent`, or goes on with one. A write past the
  // log takes `write_time`. Nothing if no burst can be had.
  std::optional<FileLog> begin(const std::shared_ptr<BufferedFile>& file, const Extent& extent, const std::byte* data,
                               uint64_t write_time);
  // To be called before a burst takes a segment. Drains what it must to keep the node's bursts within their window.
  void make_room(const BufferedFile& file);
  // To be called after that, and before writing to the segment.
  void watch(const std::shared_ptr<BufferedFile>& file, const FileLog& log) { timer_.watch(file, log); }

  // Whether `end_all` has anything to do.
  bool any() const { return any_.load(std::memory_order_acquire) || wrote_.load(std::memory_order_relaxed); }
  // Ends them all, except the burst to `spared`. A failure is told on stderr, and kept for the file's sync or close.
  void end_all(const BufferedFile* spared = nullptr);
  // Ends them for one file, and throws a failure.
  void end(BufferedFile& file);
  // For a process that is exiting. Whatever it still writes goes straight to the real files.
  void forbid_new() { closed_ = true; }

  // The file whose burst has taken the most segments. Null if there is no burst.
  std::shared_ptr<BufferedFile> largest();

 private:
  struct Entry {
    std::shared_ptr<BufferedFile> file;
    std::optional<FileLog> log;  // This process counts among its writers.
    uint64_t write_time = 0;
    uint64_t segments_taken = 0;
  };
  using Entries = std::map<const BufferedFile*, Entry>;

  Entry& entry_of(const std::shared_ptr<BufferedFile>& file);
  void take_step();
  void finish(Entry& entry);
  void await_neighbours(const Entry& entry) const;
  void note_ended();

  Pool& pool_;
  const bool spans_nodes_;
  std::function<void()> prepare_;
  std::atomic<bool> any_ = false;
  // These two only guide the choice of what to log, and order nothing.
  std::atomic<bool> wrote_ = false;
  std::atomic<uint64_t> step_ = 0;
  std::mutex mutex_;
  Entries entries_;
  std::atomic<bool> closed_ = false;
  StagingWindow window_;
  AgentLink& agent_;
  BurstTimer timer_;
};

}  // namespace pmembb
