// A handle's reads and writes, its pointers and its view.

#include <absl/strings/ascii.h>

#include "fcoll/joint_bursts.hpp"
#include "mpiio/handle.hpp"

namespace pmembb {

uint64_t Handle::bytes_of_etypes(MPI_Offset offset) const {
  int64_t bytes = 0;
  if (offset < 0 || __builtin_mul_overflow(offset, view_.etype_size(), &bytes)) {
    throw Error(Cause::kBadArgument, "the offset {} is out of range", offset);
  }
  return bytes;
}

uint64_t Handle::checked_file_bytes(const Access& access) {
  if (access.direction == Direction::kWrite) {
    require_writable();
  } else if (has_mode(MPI_MODE_WRONLY)) {
    throw Error(Cause::kAccess, "{} is open only for writing", quote(name_));
  }
  // A program that may read means to update the file, unless it empties it first.
  if (lacks_data() && !has_mode(MPI_MODE_WRONLY)) throw Error(writer_.overwriter()->lack()).worth_telling();
  if (access.pointer != Pointer::kShared) require_seekable();
  if (view_.empty() && access.direction == Direction::kRead) return 0;
  return is_plain(access) ? access.plain->size() : Transfer::file_bytes(view_, access.memory);
}

uint64_t Handle::move(const Access& access, uint64_t position, uint64_t file_bytes) {
  if (file_bytes == 0) return 0;
  view_.check_range(position, file_bytes);
  std::unique_lock<SharedCell> atomic_lock;
  if (atomic_) {
    atomic_lock = std::unique_lock(cell_);
    reader_.forget();
  }
  if (access.direction == Direction::kWrite)
    return telling_program([&] { return write(access, position, file_bytes); });
  return is_plain(access) ? reader_.read(view_, position, access.plain->data(), file_bytes)
                          : transfer_.read(reader_, view_, position, access.memory);
}

uint64_t Handle::write(const Access& access, uint64_t position, uint64_t file_bytes) {
  uint64_t moved = file_bytes;
  if (is_plain(access)) {
    writer_.write(view_, position, access.plain->data(), file_bytes);
  } else {
    moved = transfer_.write(writer_, view_, position, access.memory);
  }
  if (atomic_ && orders_nodes()) job_.bursts().end(*file_);  // The lock is about to pass to another node.
  return moved;
}

uint64_t Handle::access(const Access& access) {
  const auto lock = exclude_threads();
  const uint64_t bytes = checked_file_bytes(access);
  if (access.pointer == Pointer::kExplicit) return move(access, bytes_of_etypes(access.offset), bytes);
  if (access.pointer == Pointer::kShared) return move(access, bytes == 0 ? 0 : cell_.add_to_pointer(bytes), bytes);
  const uint64_t moved = move(access, position_, bytes);
  position_ += bytes;
  return moved;
}

// Where this rank's bytes go when all ranks use the shared pointer in order.
uint64_t Handle::take_turn(uint64_t file_bytes) {
  const Communicator& comm = group_.comm();
  uint64_t end = file_bytes;
  if (!group_.alone()) check(PMPI_Scan(&file_bytes, &end, 1, MPI_UINT64_T, MPI_SUM, comm.get()));
  uint64_t start = 0;
  const auto failure = failure_of([&] {
    if (comm.rank() == comm.size() - 1) start = cell_.add_to_pointer(static_cast<int64_t>(end));
  });
  return group_.meet({.sum = start}, failure).sum + end - file_bytes;
}

// Writes that follow each other quickly are a burst, however long the ranks wait for each other in between.
template <typename Wait>
void Handle::waiting_for_others(const Access& access, Wait&& wait) {
  if (access.direction == Direction::kRead || !drains_at_close() || group_.alone()) return wait();
  const uint64_t start = nanoseconds();
  wait();
  const auto lock = exclude_threads();
  writer_.bursts().ignore_wait(nanoseconds() - start);
}

// Nothing if this rank must read by itself, which also reports whatever is wrong with the access.
std::optional<uint64_t> Handle::read_jointly(const Access& access, uint64_t file_bytes) {
  if (!may_interleave_ || atomic_ || access.direction != Direction::kRead || access.pointer == Pointer::kShared)
    return std::nullopt;
  const auto lock = exclude_threads();
  if (!joint_read_) joint_read_.emplace(job_, group_, *real_, reader_, open_id_);
  uint64_t position = position_;
  std::span<std::byte> target;
  failure_of([&] {
    if (access.pointer == Pointer::kExplicit) position = bytes_of_etypes(access.offset);
    view_.check_range(position, file_bytes);
    if (is_plain(access)) target = access.plain->first(file_bytes);
  });
  const std::optional<uint64_t> moved = joint_read_->read(view_, position, target);
  if (moved && access.pointer == Pointer::kIndividual) position_ += file_bytes;
  return moved;
}

// The log takes any pattern at full speed, so data moves between ranks only in a drain. The meetings order the call
// against what comes before and after it on other ranks. Between nodes that ends a burst.
uint64_t Handle::access_together(const Access& access) {
  uint64_t bytes = 0;
  waiting_for_others(access, [&] { enter(failure_of([&] { bytes = checked_file_bytes(access); })); });
  const uint64_t turn = access.pointer == Pointer::kShared ? take_turn(bytes) : 0;
  uint64_t moved = 0;
  const auto failure = failure_of([&] {
    if (const std::optional<uint64_t> read = read_jointly(access, bytes)) {
      moved = *read;
    } else if (access.pointer != Pointer::kShared) {
      moved = this->access(access);
    } else {
      const auto lock = exclude_threads();
      moved = move(access, turn, bytes);
    }
  });
  // With nothing to write, the first meeting has ordered all that the call must.
  if (!writable() && failure) throw Error(*failure);
  if (!writable()) return moved;
  waiting_for_others(access, [&] {
    const Bursts::Hold hold(job_.bursts());
    const bool has_burst = access.direction == Direction::kWrite && orders_nodes() && end_other_bursts();
    if (estimate_pending(failure, has_burst ? 1 : 0) == 0) return;
    telling_program([&] { end_bursts_together(job_, group_, *file_, hints_.drain_hints()); });
    estimate_pending(std::nullopt);
  });
  return moved;
}

void Handle::begin_split(const Access& access) {
  if (split_result_) throw Error(Cause::kIo, "a split collective access is already under way").worth_telling();
  split_result_ = access_together(access);
}

uint64_t Handle::end_split() {
  if (!split_result_) throw Error(Cause::kIo, "no split collective access is under way").worth_telling();
  return *std::exchange(split_result_, std::nullopt);
}

uint64_t Handle::sought(uint64_t position, MPI_Offset offset, int whence) {
  require_seekable();
  const uint64_t origin = whence == MPI_SEEK_SET ? 0 : whence == MPI_SEEK_CUR ? position : view_.position_from(size());
  MPI_Offset etypes = 0;
  if (__builtin_add_overflow(offset, origin / view_.etype_size(), &etypes)) etypes = -1;
  return bytes_of_etypes(etypes);
}

void Handle::seek(MPI_Offset offset, int whence) { position_ = sought(position_, offset, whence); }

void Handle::set_shared_position(uint64_t position) {
  group_.at_root([&] {
    if (const uint64_t old = cell_.pointer(); old != position)
      cell_.add_to_pointer(static_cast<int64_t>(position - old));
  });
}

void Handle::seek_shared(MPI_Offset offset, int whence) {
  enter(std::nullopt, offset * 1024 + whence);
  uint64_t position = 0;
  group_.at_root([&] { position = sought(cell_.pointer(), offset, whence); });
  set_shared_position(position);
}

MPI_Offset Handle::position() {
  require_seekable();
  return static_cast<MPI_Offset>(position_ / view_.etype_size());
}

MPI_Offset Handle::shared_position() { return static_cast<MPI_Offset>(cell_.pointer() / view_.etype_size()); }

MPI_Offset Handle::byte_offset(MPI_Offset offset) const {
  return static_cast<MPI_Offset>(view_.offset_of(bytes_of_etypes(offset)));
}

void Handle::set_view(MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype,
                      std::string_view representation, const Hints::Entries& entries) {
  if (has_mode(MPI_MODE_SEQUENTIAL)) enter();  // All ranks' accesses have moved the shared pointer.
  View view;
  Hints hints = hints_;
  const std::string name = absl::AsciiStrToLower(std::string(trimmed(representation)));
  const auto failure = failure_of([&] {
    if (name != "native" && name != "internal" && name != "external32") {
      throw Error(Cause::kUnsupportedRepresentation, "the representation {} is unknown", quote(representation));
    }
    if (displacement == MPI_DISPLACEMENT_CURRENT && has_mode(MPI_MODE_SEQUENTIAL)) {
      displacement = static_cast<MPI_Offset>(view_.offset_of(cell_.pointer()));
    }
    view = View(displacement, etype, filetype, name == "external32", writable());
    hints.apply(entries);
  });
  if (!failure && !entries.empty()) adopt(hints);
  reporting([&] { enter(failure, view.external()); });

  view_ = std::move(view);
  displacement_ = displacement;
  etype_ = etype;
  filetype_ = filetype;
  retained_types_ = {host_->retain(etype), host_->retain(filetype)};
  representation_ = name;
  position_ = 0;
  set_shared_position(0);
  const bool may_interleave = !view_.contiguous() && real_->file_system().remote && group_.ranks_on_node() > 1;
  may_interleave_ = estimate_pending(std::nullopt, may_interleave) != 0;
}

void Handle::get_view(MPI_Offset* displacement, MPI_Datatype* etype, MPI_Datatype* filetype,
                      char* representation) const {
  const auto copy = [](MPI_Datatype type, MPI_Datatype* target) {
    *target = type;
    if (!Datatype::is_predefined(type)) check(PMPI_Type_dup(type, target));
  };
  *displacement = displacement_;
  copy(etype_, etype);
  copy(filetype_, filetype);
  representation[representation_.copy(representation, MPI_MAX_DATAREP_STRING - 1)] = '\0';
}

MPI_Aint Handle::type_extent(MPI_Datatype type) const {
  return Datatype::of(type, view_.external() ? Datatype::Form::kExternal : Datatype::Form::kNative).extent;
}

void Handle::set_atomicity(bool atomic) {
  reporting([&] { enter(std::nullopt, atomic); });
  atomic_ = atomic;
}

}  // namespace pmembb
