#include "fcoll/agent.hpp"

#include "fcoll/background_orders.hpp"
#include "fcoll/burst_watch.hpp"
#include "fcoll/parity_behind.hpp"
#include "rma/channel_server.hpp"

namespace pmembb {
namespace {

constexpr int kBurstTickMilliseconds = 150;
constexpr int kFileTickMilliseconds = 1000;
constexpr int kDyingTickMilliseconds = 2;

// All that needs the pool.
struct AgentParts {
  AgentParts(const AgentSetup& setup, const Directory& directory, uint64_t started_at)
      : pool({.path = setup.pool_path, .job = setup.job, .agent = true, .create = false}),
        bursts(pool, started_at),
        files(pool, setup.counts_by_path,
              directory.spans_nodes() ? RealFile::Writers::kSeveralNodes : RealFile::Writers::kThisNode),
        channel(directory),
        holders(pool, directory, files, channel),
        background(holders),
        parity(holders) {}

  Pool pool;
  BurstWatch bursts;
  FileTable files;  // Those with deferred logs.
  Channel channel;
  Holders holders;
  BackgroundDrain background;
  ParityBehind parity;
};

class Agent : public ChannelServer::Service {
 public:
  explicit Agent(const AgentSetup& setup) : setup_(setup), directory_(Directory::from_bytes(setup.directory)) {}

  void run(Descriptor channel_listener) {
    std::optional<ChannelServer> server;
    if (directory_.spans_nodes()) {
      const auto failure = failure_of([&] { server.emplace(std::move(channel_listener), directory_, *this); });
      if (failure) warn(fmt::format("the agent cannot answer other nodes: {}", failure->what()));
    }
    do {
      for (RankLinks::Delivery& delivery : ranks_.receive(time_to_next_look())) {
        // Without its descriptor, a file can still be found by its name.
        std::string answer;
        failure_of([&] { answer = obey(delivery.order, std::move(delivery.file)); });
        if (delivery.order.kind >= AgentOrder::kAskFailure) delivery.answer(answer);
      }
      if (opened_) look();
    } while (ranks_.any_connected() || parts().pool.job_alive(setup_.job));
    parts().bursts.finish();
  }

 private:
  // Opened late, so that a job that logs nothing and ends cleanly has the pool to itself.
  AgentParts& parts() {
    if (opened_) return *parts_;
    const std::lock_guard lock(opening_);
    if (!opened_) parts_.emplace(setup_, directory_, started_at_);
    opened_ = true;
    return *parts_;
  }

  int time_to_next_look() {
    if (ranks_.any_ended() && !ranks_.any_connected()) return kDyingTickMilliseconds;
    if (opened_ && !parts().bursts.empty()) return kBurstTickMilliseconds;
    return opened_ && (watches_members_ || parts().files.size() != 0) ? kFileTickMilliseconds : -1;
  }

  void look() {
    if (!parts().bursts.empty()) parts().bursts.look(ranks_.any_ended());
    // Often enough that a job which goes through many files does not leave the agent all of them.
    if (const uint64_t now = nanoseconds(); now - closed_files_at_ >= kSecond / 20) {
      closed_files_at_ = now;
      close_files_without_logs();
      failure_of([&] { note_signs_of_life(parts().pool); });
    }
  }

  // It asks the file system nothing.
  void close_files_without_logs() {
    for (const auto& file : parts().files.files()) {
      failure_of([&] {
        if (!file->log() && !file->has_lost_write()) parts().files.review(file);
      });
    }
  }

  std::string obey(const AgentOrder& order, Descriptor descriptor) {
    if (order.has_nics) directory_.set_has_nics(true);
    if (order.kind == AgentOrder::kNothing || order.kind == AgentOrder::kAskNothing) return "";
    if (order.kind == AgentOrder::kWatchMembers) return watches_members_ = parts().pool.has_members(), "";
    if (order.kind == AgentOrder::kWatchBursts) return parts().bursts.add(std::move(descriptor)), "";
    if (order.kind == AgentOrder::kAskCounts) return pack_counts(parts().files);
    FileTable& files = parts().files;
    const auto log = FileLog::find(parts().pool, order.file);
    auto file = files.find(order.file);
    if (log && descriptor && (!file || !file->real().writable())) {
      failure_of([&] { file = files.add(RealFile::reopen(descriptor, log->path(), files.writers())); });
    }
    if (log && !file && order.kind == AgentOrder::kDrain) file = files.add(*log, log->path());
    if (!file) return "";
    if (log && order.kind == AgentOrder::kDrain) parts().background.start(file, *log, order.drain);
    if (order.kind == AgentOrder::kProtect) parts().parity.notify(file);
    if (log && order.kind == AgentOrder::kSetRate) parts().background.set_rate(*log, order.drain.rate);
    if (order.kind == AgentOrder::kForgetFailure) file->set_failure(std::nullopt);
    return order.kind == AgentOrder::kAskFailure ? pack_failure(*file) : "";
  }

  AccessedBytes access(const PoolAccess& access) override { return serve_access(parts().pool, access); }
  std::string nic_address() override { return parts().channel.nic_address(); }
  std::string call(uint64_t client, std::string_view request) override {
    return parts().holders.service().serve(request, client);
  }
  void part_with(uint64_t client) override { parts().holders.service().part_with(client); }
  bool tick() override {
    close_files_without_logs();  // Calls open files by their names.
    const bool holds = parts().holders.service().tick();
    return note_signs_of_life(parts().pool) || holds;
  }

  const AgentSetup& setup_;
  Directory directory_;
  const uint64_t started_at_ = nanoseconds();
  RankLinks ranks_;
  uint64_t closed_files_at_ = 0;
  bool watches_members_ = false;
  std::mutex opening_;
  std::atomic<bool> opened_ = false;
  std::optional<AgentParts> parts_;
};

}  // namespace

void run_agent(const AgentSetup& setup, Descriptor channel_listener) { Agent(setup).run(std::move(channel_listener)); }

}  // namespace pmembb
