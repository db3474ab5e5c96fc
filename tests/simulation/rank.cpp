// A rank's program. It calls the product as the Open MPI adapter does, and tells the model what each call has promised.

#include <absl/strings/match.h>

#include <bit>

#include "fcoll/barrier.hpp"
#include "fcoll/finish.hpp"
#include "fcoll/rescue.hpp"
#include "mpiio/open.hpp"
#include "tests/simulation/history.hpp"

namespace pmembb::simulation {
namespace {

struct Host : FileHost {
  void set(const std::string& /*key*/, const std::string& /*value*/) override {}
  void set_all(const Values& /*values*/) override {}
  std::vector<std::string> take_new_keys() override { return {}; }
  std::shared_ptr<void> retain(MPI_Datatype /*type*/) override { return nullptr; }
};

struct OpenHandle {
  std::unique_ptr<Handle> handle;
  DrainMode mode = DrainMode::kSync;
  int id = 0;
};

class Rank {
 public:
  Rank(History& history, SimulatedJob& job, int rank)
      : history_(history), job_(job), model_(job.file.model), rank_(rank) {
    clock_.fill(0);
    clock_.at(rank) = 1;
  }

  void run() {
    for (const Step& step : job_.plan.steps) {
      number_ = &step - job_.plan.steps.data();
      calls_in_step_ = 0;
      if (!takes_part(step)) continue;
      arm(step);
      if (!std::exchange(started_, true)) start();
      scheduler->trace("--- {}", describe(step));
      take(step);
    }
  }

 private:
  bool takes_part(const Step& step) const {
    using enum Step::Kind;
    const bool alone =
        step.kind == kWrite || step.kind == kRead || step.kind == kSize || step.kind == kPause || step.kind == kAlone;
    return !started_ ||
           (step.kind == kMessage ? step.rank == rank_ || step.peer == rank_ : !alone || step.rank == rank_);
  }

  void arm(const Step& step) {
    if (step.mishap && job_.armed.insert(number_).second) job_.mishaps_due.push_back(*step.mishap);
  }

  void start() {
    const bool is_command = job_.plan.kind == Plan::Kind::kCommand;
    const auto failure = failure_of([&] {
      product_.emplace(Communicator::split(job_.world->handle()), history_.settings(),
                       MpiLibrary{completed, [] { return Interfaces(); }}, "the path");
    });
    if (failure) return note(*failure);
    if (Mailbox* mailbox = product_->cluster().mailbox()) endpoint().progress = [mailbox] { mailbox->poll(false); };
    if (!is_command) finish_for_dead_jobs(*product_);
  }

  void take(const Step& step) {
    using enum Step::Kind;
    switch (step.kind) {
      case kOpen:
        close(main_, true);
        return open(main_, job_.world->handle(), step.mode);
      case kWrite:
        for (int piece = 0, label = model_.new_label(); piece < step.count; ++piece) {
          write(main_, label, step.first + piece * step.stride, step.width, false);
        }
        return;
      case kWriteTogether:
        return write(main_, model_.new_label(), (step.first + rank_) % kCells, 1, true);
      case kRead:
        return read(step);
      case kSize:
        return size();
      case kMessage:
        return message(step);
      case kBarrier:
        return barrier();
      case kSync:
        return sync();
      case kFlush:
        return flush(main_, true);
      case kResize:
        return resize(step.first);
      case kPause:
        return scheduler->sleep(step.time);
      case kAlone:
        return alone(step);
      case kClose:
        return close(main_, true);
      case kEnd:
        return end();
    }
  }

  Endpoint& endpoint() const { return job_.ranks.at(rank_); }
  Moment moment() const { return {&job_.lifetime, rank_, scheduler->process().node, scheduler->now(), clock_}; }

  // An agent that has died, fallen silent or ended with its node's ranks, takes with it what it held for a drain.
  bool is_due_to_an_agent(const Error& error) const {
    const auto lost = [&](const Process& process) { return process.job == job_.number && process.killed; };
    if (error.cause() != Cause::kUnreachable && !absl::StrContains(error.what(), "no longer held")) return false;
    return !world->hardware.agents_start || job_.agent_fell_silent || std::ranges::any_of(scheduler->processes(), lost);
  }

  bool has_too_few_nodes() const {
    return std::cmp_less_equal(std::popcount(job_.nodes()), history_.scenario.redundancy);
  }

  bool is_undisturbed() const {
    const auto lost = [&](const Process& process) { return process.job == job_.number && process.killed; };
    return !job_.has_neighbour && !job_.calls_have_failed && !job_.agent_fell_silent && !job_.lost_power &&
           std::ranges::none_of(scheduler->processes(), lost);
  }

  // Without a mishap, the only error is that of a file whose deferred data this job cannot reach.
  void note(const Error& error) {
    scheduler->trace("error: {}", error.what());
    job_.was_given_error = true;
    if (job_.calls_have_failed || job_.has_lost_writes || is_due_to_an_agent(error)) return;
    const bool lacks_nodes = (job_.file.deferred_on & ~job_.nodes()) != 0;
    // Redundancy makes up for them, unless they are in use.
    const bool out_of_reach =
        history_.is_beyond_repair(job_.file) ||
        (history_.is_redundant() ? job_.has_neighbour && (lacks_nodes || job_.file.losses != 0) : lacks_nodes);
    const bool pool_locked = !product_ && history_.any_stopped;  // By a process that stopped while it set the pool up.
    const bool visits_the_dead = job_.has_neighbour && std::string_view(error.what()).starts_with("another job died");
    const bool is_refusal = error.cause() == Cause::kFileInUse || error.cause() == Cause::kIncomplete;
    if (is_refusal && (out_of_reach || pool_locked || visits_the_dead)) return;
    violation(fmt::format("needless error: {}", error.what()));
  }

  // Runs a call of this rank alone, and returns whether it has succeeded.
  template <typename Call>
  bool attempt(Call&& call) {
    const auto failure = failure_of(call);
    if (failure) note(*failure);
    ++clock_.at(rank_);
    return !failure;
  }

  // The same for a call that orders the ranks which make it.
  template <typename Call>
  bool attempt_together(Call&& call) {
    SimulatedJob::Meeting& meeting = job_.meetings[{number_, calls_in_step_++}];
    meeting.at(rank_) = clock_;
    if (!attempt(call)) return false;
    for (const auto& other : meeting) {
      for (int rank = 0; other && rank < kMostRanks; ++rank)
        clock_.at(rank) = std::max(clock_.at(rank), other->at(rank));
    }
    return true;
  }

  template <typename Call>
  bool attempt(bool together, Call&& call) {
    return together ? attempt_together(call) : attempt(call);
  }

  void open(OpenHandle& opened, MPI_Comm comm, DrainMode mode) {
    const bool writes = job_.plan.kind == Plan::Kind::kJob;
    if (job_.file.deferred_on != 0 || (writes && mode != DrainMode::kSync)) job_.file.deferred_on |= job_.nodes();
    if (writes) (mode == DrainMode::kSync ? job_.uses_sync_mode : job_.defers) = true;
    job_.file.modes_were_mixed |= job_.uses_sync_mode && job_.defers && job_.plan.nodes.size() > 1;
    if (!writes && !world->find(job_.file.path)) world->create(job_.file.path);
    const OpenRequest request{comm,
                              job_.file.path,
                              writes ? MPI_MODE_RDWR | MPI_MODE_CREATE : MPI_MODE_RDONLY,
                              {{"pmembb_drain", std::string(name_of(mode))}}};
    const bool together = comm == job_.world->handle();
    if (!attempt(together, [&] {
          opened = {pmembb::open(product_ ? &*product_ : nullptr, request), mode, static_cast<int>(number_)};
        })) {
      return;
    }
    if (opened.handle && opened.handle->is_replacing()) {  // This program wants the earlier data, and so gives up.
      opened.handle->set_host(host_);
      note(Error(Cause::kIncomplete, "{} is incomplete", job_.file.path));
      attempt(together, [&] { opened.handle->close(); });
      return opened.handle.reset();
    }
    if (opened.handle && history_.is_redundant() && is_undisturbed()) {
      job_.file.losses = 0;  // The open has restored the redundancy, or has drained the file.
      job_.file.deferred_on &= job_.nodes();
    }
    if (opened.handle) return opened.handle->set_host(host_);
    // The stock component has taken the file, and reads the real one.
    if (const auto inode = world->find(job_.file.path); inode && number_ == 0) {
      std::string bytes = inode->contents();
      bytes.resize(kCells * kCellSize);
      model_.check_read(moment(), 0, bytes);
    }
  }

  static Handle::Access access(Handle::Direction direction, int cell, std::string& bytes) {
    return {direction,
            Handle::Pointer::kExplicit,
            static_cast<MPI_Offset>(cell * kCellSize),
            {},
            std::as_writable_bytes(std::span(bytes))};
  }

  Write begin_write(const OpenHandle& opened, uint8_t label) const {
    // A handle that cannot have its redundancy defers nothing, whatever its mode.
    const bool in_sync_mode = opened.handle->drains_at_close();
    job_.file.modes_were_mixed |= in_sync_mode && job_.defers && job_.plan.nodes.size() > 1 && !has_too_few_nodes();
    const bool troubled = in_sync_mode && job_.calls_have_failed;
    return {.began = moment(),
            .tick = clock_.at(rank_),
            .label = label,
            .handle = opened.id,
            .in_sync_mode = in_sync_mode,
            .may_be_late = troubled,
            .meets_recovery = job_.has_neighbour};
  }

  void write(OpenHandle& opened, uint8_t label, int cell, int width, bool together) {
    if (!opened.handle) return;
    std::string bytes;
    for (int index = 0; index < width; ++index)
      bytes.append(kCellSize, static_cast<char>(FileModel::byte_of(label, cell + index)));
    scheduler->trace("write {} to {} cells from {}", label, width, cell);
    Write& write = model_.add(begin_write(opened, label), cell, cell + width);
    const uint64_t logged = product_->files().total(kBytesLogged);
    const Handle::Access request = access(Handle::Direction::kWrite, cell, bytes);
    write.succeeded =
        attempt(together, [&] { together ? opened.handle->access_together(request) : opened.handle->access(request); });
    write.ended = scheduler->now();
    write.kept_by_log = !write.in_sync_mode && product_->files().total(kBytesLogged) == logged + bytes.size() &&
                        (world->hardware.medium != MediumKind::kTmpfs || world->hardware.caches);
  }

  void read(const Step& step) {
    if (!main_.handle) return;
    const Moment began = moment();
    std::string bytes(step.width * kCellSize, '?');
    uint64_t size = 0;
    if (!attempt([&] { size = main_.handle->access(access(Handle::Direction::kRead, step.first, bytes)); })) return;
    std::fill(bytes.begin() + static_cast<int64_t>(size), bytes.end(), '\0');
    model_.check_read(began, step.first, bytes);
  }

  void size() {
    const Moment began = moment();
    uint64_t size = 0;
    if (main_.handle && attempt([&] { size = main_.handle->size(); })) model_.check_size(began, size);
  }

  void message(const Step& step) {
    if (step.rank == step.peer) return;
    const int other = step.rank == rank_ ? step.peer : step.rank;
    if (product_ && product_->cluster().spans_nodes()) {
      attempt([&] {
        product_->bursts().end_all();
        product_->cluster().precede_message([&] { return other; });
      });
    }
    VectorClock carried = clock_;
    MPI_Request request = MPI_REQUEST_NULL;
    const int tag = static_cast<int>(number_);
    if (step.rank == rank_) PMPI_Isend(&carried, sizeof carried, MPI_BYTE, other, tag, job_.world->handle(), &request);
    if (step.rank != rank_) PMPI_Irecv(&carried, sizeof carried, MPI_BYTE, other, tag, job_.world->handle(), &request);
    PMPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int rank = 0; rank < kMostRanks; ++rank) clock_.at(rank) = std::max(clock_.at(rank), carried.at(rank));
  }

  // Changes what is promised of this job's writes that this rank knows to have returned.
  template <typename Change>
  void promise(Change&& change) {
    for (Write& write : model_.writes()) {
      if (write.began.job == &job_.lifetime && clock_.at(write.began.rank) > write.tick) change(write);
    }
  }

  void note_safe(const OpenHandle& opened, bool durable) {
    promise([&](Write& write) {
      if (write.handle != opened.id) return;
      write.ended_as_burst = true;
      // A program that has been told of no failure has lost nothing.
      if (!job_.was_given_error && !job_.lost_power) write.may_be_lost = false;
      write.durable = write.durable || (durable && !write.may_be_lost);
    });
  }

  void barrier() {
    const bool passed = attempt_together([&] {
      if (product_ && product_->cluster().spans_nodes()) return barrier_between_nodes(*product_, job_.world->handle());
      if (product_) product_->bursts().end_all();
      PMPI_Barrier(job_.world->handle());
    });
    if (passed && !job_.calls_have_failed)
      promise([&](Write& write) { write.ended_as_burst |= write.began.rank == rank_; });
  }

  bool persistent() const { return world->hardware.medium != MediumKind::kTmpfs || history_.is_redundant(); }

  void sync() {
    if (main_.handle && attempt_together([&] { main_.handle->sync(); })) {
      note_safe(main_, persistent() || main_.mode == DrainMode::kSync);
    }
  }

  void flush(OpenHandle& opened, bool together) {
    const auto call = [&] {
      if (const auto failure = opened.handle->set_info("pmembb_flush", "wait")) throw Error(*failure);
    };
    if (opened.handle && attempt(together, call)) note_safe(opened, true);
  }

  void close(OpenHandle& opened, bool together) {
    if (!opened.handle) return;
    if (attempt(together, [&] { opened.handle->close(); })) note_safe(opened, persistent());
    opened.handle.reset();
  }

  void resize(int cells) {
    if (!main_.handle) return;
    ++clock_.at(rank_);  // So that only those who return from the call know of it.
    Write*& zeros = job_.truncations[number_];
    if (zeros == nullptr) {
      zeros = &model_.add(begin_write(main_, 0), cells, kCells);
      zeros->tick -= 1;
      job_.file.in_doubt = true;
    }
    const MPI_Offset size = cells * kCellSize;
    if (!attempt_together([&] { main_.handle->set_size(size); })) return;
    if (std::exchange(zeros->succeeded, true)) return;
    zeros->began.knows = clock_;
    --zeros->began.knows.at(rank_);
    zeros->ended = scheduler->now();
  }

  void alone(const Step& step) {
    Comm self({&endpoint()});
    OpenHandle opened;
    open(opened, self.handle(), step.mode);
    write(opened, model_.new_label(), step.first, step.width, false);
    if (step.flushes) flush(opened, false);
    close(opened, false);
  }

  void end() {
    if (!product_) return;
    if (job_.plan.kind == Plan::Kind::kCommand) {
      const auto failure = failure_of([&] {
        product_->cluster().connect(product_->cluster().world());
        const Group group(product_->cluster(), Communicator::split(job_.world->handle()));
        for (const RescuedFile& file : rescue(*product_, group, {.by_itself = job_.plan.by_itself})) {
          if (!file.error.empty()) history_.command_errors.push_back(file.error);
          if (file.note.find("is not replayed") != std::string::npos) world->on_stderr(file.note);
          if (file.note.find("is not replayed") != std::string::npos) history_.command_errors.push_back(file.note);
        }
        group.together([&] { product_->pool().require_sound_tables(); });
      });
      if (failure) history_.command_errors.emplace_back(failure->what());
    } else {
      if (main_.handle) attempt([&] { main_.handle->abandon(); });
      std::vector<FailedDrain> failures;
      // The adapter aborts the job if this throws.
      if (!attempt([&] { failures = finish(*product_); })) scheduler->kill(scheduler->process());
      for (const FailedDrain& failure : failures) note(failure.error);
      main_.handle.reset();
      PMPI_Barrier(job_.world->handle());
    }
    if (Mailbox* mailbox = product_->cluster().mailbox()) mailbox->quiesce();
    endpoint().progress = nullptr;
    product_.reset();
  }

  History& history_;
  SimulatedJob& job_;
  FileModel& model_;
  const int rank_;
  VectorClock clock_;
  size_t number_ = 0;  // Of the current step.
  int calls_in_step_ = 0;
  bool started_ = false;
  Host host_;
  std::optional<Job> product_;
  OpenHandle main_;
};

}  // namespace

void run_rank(History& history, SimulatedJob& job, int rank) { Rank(history, job, rank).run(); }

}  // namespace pmembb::simulation
