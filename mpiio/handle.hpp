#pragma once

#include <mutex>

#include "fbtl/joint_read.hpp"
#include "fbtl/transfer.hpp"
#include "fcoll/drain.hpp"
#include "fcoll/open_file.hpp"
#include "fcoll/shared_cell.hpp"
#include "mpiio/file_host.hpp"
#include "mpiio/hints.hpp"

namespace pmembb {

// The arguments of MPI_File_open.
struct OpenRequest {
  MPI_Comm comm;
  std::string name;
  int mode;
  Hints::Entries hints;
  bool within_job = true;  // All processes of `comm` are in this one's MPI_COMM_WORLD.
};

// Without a prefix such as "ufs:", which names a driver of the stock components.
std::string path_of(const std::string& name);

// Whether a program that opens a file with this access mode may be about to replace it.
inline bool may_replace(int mode) { return (mode & MPI_MODE_CREATE) != 0 && (mode & MPI_MODE_APPEND) == 0; }

// One rank's side of an MPI_File. Its operations are those of the standard, collective where they are there, and
// thread-safe where the program has asked for threads. They throw; a collective one throws on every rank.
class Handle {
 public:
  enum class Direction { kRead, kWrite };
  enum class Pointer { kExplicit, kIndividual, kShared };

  struct Access {
    Direction direction;
    Pointer pointer;
    MPI_Offset offset;  // If it is explicit.
    Transfer::Memory memory;
    // Where the memory is one stretch of bytes, the MPI library may say so here, which spares decoding its datatype.
    std::optional<std::span<std::byte>> plain;
  };

  // Collective. `real` is the file that the request has led to, after the node had heard `news`. `set_host` must
  // follow.
  Handle(Job& job, const OpenRequest& request, Group group, std::shared_ptr<RealFile> real, Hints hints,
         const News& news);

  // In access.cpp. The accesses return the bytes of memory that were moved.
  uint64_t access(const Access& access);
  uint64_t access_together(const Access& access);
  void begin_split(const Access& access);
  uint64_t end_split();
  void seek(MPI_Offset offset, int whence);
  void seek_shared(MPI_Offset offset, int whence);
  MPI_Offset position();
  MPI_Offset shared_position();
  MPI_Offset byte_offset(MPI_Offset offset) const;
  void set_view(MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype, std::string_view representation,
                const Hints::Entries& hints);
  void get_view(MPI_Offset* displacement, MPI_Datatype* etype, MPI_Datatype* filetype, char* representation) const;
  MPI_Aint type_extent(MPI_Datatype type) const;
  void set_atomicity(bool atomic);
  bool atomicity() const { return atomic_; }

  // In handle.cpp.
  int access_mode() const { return mode_; }
  MPI_Offset size();
  void set_size(MPI_Offset size);
  void preallocate(MPI_Offset size);
  void sync();
  void close();
  // Does without the other ranks what close must do before the job can end.
  void abandon();
  bool drains_at_close() const { return writable() && drain_mode() == DrainMode::kSync; }
  bool has_pending_data() const { return file_->log() || file_->burst_log(); }
  bool program_told() const { return file_->program_told(); }
  const FileId& file_id() const { return real_->id(); }

  // The file is incomplete, and has been opened only for the program to replace it. The same on all ranks.
  bool is_replacing() const { return writer_.overwriter().has_value(); }

  // In handle_info.cpp. For one key of MPI_File_set_info. The next sync returns its failure too.
  std::optional<Error> set_info(const std::string& key, const std::string& value);
  // `host` outlives all calls but the destructor.
  void set_host(FileHost& host);

 private:
  std::unique_lock<std::mutex> exclude_threads();
  bool has_mode(int mode) const { return (mode_ & mode) != 0; }
  bool writable() const { return !has_mode(MPI_MODE_RDONLY); }
  bool lacks_data() { return is_replacing() && writer_.overwriter()->is_needed(); }
  void require_writable() const;
  void require_seekable() const;
  void check_resize(MPI_Offset size) const;

  bool is_plain(const Access& access) const { return access.plain && !view_.external(); }
  uint64_t checked_file_bytes(const Access& access);
  uint64_t bytes_of_etypes(MPI_Offset offset) const;
  uint64_t move(const Access& access, uint64_t position, uint64_t file_bytes);
  uint64_t write(const Access& access, uint64_t position, uint64_t file_bytes);
  template <typename Wait>
  void waiting_for_others(const Access& access, Wait&& wait);
  std::optional<uint64_t> read_jointly(const Access& access, uint64_t file_bytes);
  uint64_t take_turn(uint64_t file_bytes);
  uint64_t sought(uint64_t position, MPI_Offset offset, int whence);
  void set_shared_position(uint64_t position);

  // The meeting with which a collective call begins. It finds hints, or an `argument`, that differ between ranks.
  // Returns the sum of the ranks' `counts`.
  uint64_t agree(std::optional<Error> failure, uint64_t argument, uint64_t counts);
  // The same for a call that leaves the data where it is, unless it lets other nodes learn of a burst.
  void enter(std::optional<Error> failure = std::nullopt, uint64_t argument = 0);
  // Whether a collective call can tell another node, by whatever detour, of this rank's writes.
  bool orders_nodes() const { return job_.cluster().spans_nodes() && !group_.alone(); }
  // For the start of a meeting of such a call. Ends the bursts to other files, and says if this file has one to end.
  bool end_other_bursts();
  // Begins a call that puts the file's bursts in the real file. It returns once they are there, with what the meeting
  // has found amiss, and throws if they cannot be drained.
  std::optional<Error> enter_ending_bursts(std::optional<Error> failure = std::nullopt, uint64_t argument = 0);
  // Runs the rest of a collective call, and brings what MPI_File_get_info reports up to date.
  template <typename Work>
  void reporting(Work&& work);
  // Runs work on the file's data, whose failure the call will return to the program.
  template <typename Work>
  auto telling_program(Work&& work);
  void note_outcome(const std::optional<Error>& failure);
  void adopt(const Hints& hints);
  std::optional<Error> stop_writing(const std::optional<Error>& failure, uint64_t argument = 0);
  void enter_to_resize(MPI_Offset size);
  void finish_closing();
  void delete_file();
  void forget_others();
  // This process's or its agent's.
  std::optional<Error> take_lost_write();
  // Returns how many of the group's nodes have a log that is a member.
  uint64_t persist();
  void make_whole(Thoroughness thoroughness, bool synced);
  void make_safe();
  // Collective. The guard sees only opens, so nothing is deferred while the program keeps a descriptor on the file.
  void look_for_posix_descriptors();
  // The guard drains nothing for a stat, so under it each sync lengthens the file. A meeting must follow.
  void show_size_to_stat();

  // In handle_replacing.cpp. All but `give_up_earlier_logs`, which is the root's, are collective.
  void inherit(const News& news);
  void resize_incomplete(FileOffset size);
  // Once all ranks' writes are in the real file.
  void see_if_replaced(bool closing);
  void give_up_earlier_logs();
  void stop_replacing();

  // In handle_redundancy.cpp. A handle that lacks the redundancy that it was asked for defers nothing.
  DrainMode drain_mode() const {
    const Settings& settings = hints_.settings();
    const bool may_defer = settings.redundancy <= losses_ && settings.enable && !open_with_posix_ && !is_replacing();
    return may_defer ? settings.drain : DrainMode::kSync;
  }
  // Has the group's nodes join sets, if the hints ask for that.
  void join_sets();
  // Covers the logs with parity, or else drains them. Returns whether it has drained.
  bool protect_or_drain(uint64_t member_nodes);
  uint64_t protect_own_set();

  void note_mode();
  void flush(Flush command);
  BackgroundDrain::Order background_order(BackgroundDrain::Goal goal) const {
    return {goal, hints_.settings().drain_rate, hints_.drain_hints()};
  }
  void hand_to_background();
  void count_pending();
  // Returns the greatest `opinion` of any rank.
  uint64_t estimate_pending(std::optional<Error> failure, uint64_t opinion = 0);
  int64_t growth() const;
  void warn_of_unknown_keys();
  void publish_all();

  Job& job_;
  const std::string name_;
  const int mode_;
  const bool threads_;
  FileHost* host_ = nullptr;
  Group group_;
  std::string link_to_delete_;  // For MPI_MODE_DELETE_ON_CLOSE, if the program named a symbolic link.
  std::shared_ptr<RealFile> real_;
  OpenFile file_;
  uint64_t open_id_ = 0;
  SharedCell cell_;
  Reader reader_;
  Writer writer_;
  Transfer transfer_;
  std::optional<JointRead> joint_read_;
  bool may_interleave_ = false;  // Some rank has a view with gaps, of a file on other machines.
  std::mutex mutex_;

  View view_;
  MPI_Offset displacement_ = 0;
  MPI_Datatype etype_ = MPI_BYTE;
  MPI_Datatype filetype_ = MPI_BYTE;
  std::array<std::shared_ptr<void>, 2> retained_types_;
  std::string representation_ = "native";
  uint64_t position_ = 0;
  bool atomic_ = false;
  bool has_synced_ = false;
  bool open_with_posix_ = false;
  uint32_t losses_ = 0;                  // That the sets of the group's nodes cover.
  uint32_t refused_losses_ = 0;          // That no sets can be had for.
  bool may_have_deferred_logs_ = false;  // On any of the group's nodes, as of the last `enter_ending_bursts`.
  std::optional<uint64_t> split_result_;

  Hints hints_;
  Hints agreed_hints_;               // Those that all ranks are known to share.
  std::optional<Error> unreported_;  // A failure inside MPI_File_set_info, for the next sync.
  std::string status_ = "ok";
  uint64_t pending_ = 0;
  uint64_t protected_ = 0;
  uint64_t counted_pending_ = 0;
  int64_t counted_growth_ = 0;
};

template <typename Work>
void Handle::reporting(Work&& work) {
  const auto failure = failure_of(work);
  note_outcome(failure);
  if (failure) throw Error(*failure);
}

template <typename Work>
auto Handle::telling_program(Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.cause() == Cause::kConversion) throw;
    file_->set_program_told(true);
    file_->take_lost_write();  // One error is enough.
    throw;
  }
}

}  // namespace pmembb
