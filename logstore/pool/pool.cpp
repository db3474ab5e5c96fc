#include "logstore/pool/pool.hpp"

#include <thread>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/settings.hpp"
#include "logstore/pool/pool_header.hpp"
#include "logstore/pool/restart.hpp"

namespace pmembb {
namespace {

// A reboot gives a device back to root, with whatever its last user has written there.
void require_roots_word(const PoolFile& device) {
  if (const char* word = getenv("PMEMBB_TRUST_DEVICE"); word != nullptr && std::string_view(word) == "1") return;
  throw Error(Cause::kAccess,
              "{} holds logs that claim to be root's, which any earlier owner of the device may have written; if they "
              "are root's, set PMEMBB_TRUST_DEVICE=1",
              quote(device.path()));
}

}  // namespace

Pool::Pool(const PoolOptions& options) : job_(options.job), rank_(options.rank), agent_(options.agent) {
  for (bool attached = false; !attached;) {
    file_ = std::make_unique<PoolFile>(options.path, options.create);
    locks_ = std::make_unique<PoolLocks>(*file_, agent_ ? agent_of(job_) : job_);
    std::unique_lock lock(*file_, std::defer_lock);
    if (const auto failure = failure_of([&] { lock.lock(); })) {
      if (attach_past_stopped_holder(options)) return;
      throw Error(*failure);
    }
    if (file_->removed()) continue;  // Its last user left between our open and our lock.
    try {
      attach(options);
    } catch (const Error&) {
      if (file_->in_directory() && (file_->empty() || is_unfinished(*file_))) unlink(file_->path().c_str());
      throw;
    }
    attached = true;
  }
}

// A pool that other jobs are using needs no setting up.
bool Pool::attach_past_stopped_holder(const PoolOptions& options) {
  if (options.wipe || !locks_->enter_beside_another_job()) return false;
  if (options.create && options.path.empty() && options.size == 0) file_->require_affordable();
  medium_ = options.map(file_->descriptor(), file_->path());
  file_->require_sole_writer();
  adopt(read_header(*medium_, *file_).value());
  migrate(*medium_, *geometry_, file_->path(), false);
  return at<PoolHeader>(LogOffset{0}).owner == geteuid();
}

void Pool::attach(const PoolOptions& options) {
  const bool alone = !locks_->used_elsewhere();
  if (options.wipe && !alone) throw Error(Cause::kFileInUse, "a running job uses {}", quote(file_->path()));
  const uint64_t wanted = round_down(options.size, kPage);
  const bool unasked = options.create && options.path.empty() && wanted == 0;

  std::optional<Geometry> found;
  if (!file_->empty() && !(file_->in_directory() && (options.wipe || is_unfinished(*file_)))) {
    if (unasked) file_->require_affordable();
    medium_ = options.map(file_->descriptor(), file_->path());
    options.wipe ? wipe(*medium_, *file_) : file_->require_sole_writer();
    found = read_header(*medium_, *file_);
  }
  if (found) {
    adopt(*found);
    // The owner of a file is checked when it is opened. A device changes hands, and so remembers its user.
    const uint64_t owner = at<PoolHeader>(LogOffset{0}).owner;
    const bool on_device = !file_->in_directory() && medium_->kind() == MediumKind::kDevdax;
    const bool foreign = on_device && owner != geteuid();
    migrate(*medium_, *found, file_->path(), alone);
    if (alone) restart(*this, options.boot ? *options.boot : boot_id());
    // Only the restart has counted the tables' entries, whatever the pool said of them.
    if (foreign && (!alone || holds_files())) {
      throw Error(Cause::kAccess,
                  "the pool {} says that it holds data of user {}. Give the device back to its last user for a drain, "
                  "or clear it with 'pmembb format --wipe'",
                  quote(file_->path()), owner);
    }
    if (on_device && owner == 0 && alone && !agent_ && holds_files()) require_roots_word(*file_);
    if ((foreign && options.create) || (wanted != 0 && wanted != found->size && alone && !holds_files())) found.reset();
  }
  if (!found) {
    if (!options.create) throw Error(Cause::kNoSuchFile, "{} holds no pool", quote(file_->path()));
    if (file_->in_directory()) {
      medium_.reset();
      file_->reset(wanted != 0 ? wanted : file_->default_size());
      medium_ = options.map(file_->descriptor(), file_->path());
    }
    const uint64_t capacity = round_down(medium_->bytes().size(), kPage);
    if (std::max(wanted, kSmallestPool) > capacity) {
      throw Error(Cause::kNoSpace, "{} holds only {}", quote(file_->path()), format_bytes(capacity));
    }
    const uint64_t size = wanted != 0 ? wanted : capacity;
    adopt({size, Shape::of(size, options.path.empty())});
    format(*medium_, *geometry_, *file_);
    restart(*this, options.boot ? *options.boot : boot_id());
  }
  if (options.create && options.ready && !options.path.empty() && state().ready == 0) {
    state().ready = 1;
    medium_->persist(state().ready);
  }
  locks_->enter();
}

void Pool::adopt(const Geometry& geometry) {
  geometry_ = geometry;
  clock_.emplace(state());
  faulted_in_ = std::vector<std::atomic<bool>>(divide_up(geometry.size, kHugePage));
}

Pool::~Pool() {
  failure_of([&] {  // An empty pool that is left behind goes with its next user.
    const std::lock_guard lock(*file_);
    locks_->leave();
    if (state().ready != 0 || !file_->in_directory() || locks_->used_elsewhere()) return;
    if (state().cache == PoolState::kCacheIsWanted && oldest_cached_segment()) return;
    if (!holds_files() && !file_->removed()) unlink(file_->path().c_str());
  });
}

bool Pool::free_if_idle() {
  const std::lock_guard lock(*file_);  // Nobody enters meanwhile.
  if (locks_->used_elsewhere() || holds_files()) return false;
  if (!file_->in_directory()) {
    wipe(*medium_, *file_);
  } else if (unlink(file_->path().c_str()) != 0) {
    throw Error::system("cannot remove", file_->path());
  }
  return true;
}

bool Pool::holds_files() const {
  for (uint32_t slot = 0; slot < files_in_use(); ++slot) {
    if (file_entry(slot).token != 0) return true;
  }
  return !damaged_segments().empty();
}

bool Pool::back(LogOffset start, uint64_t size) {
  const auto first = static_cast<uint64_t>(start);
  for (uint64_t page = first / kHugePage; page < divide_up(first + size, kHugePage); ++page) {
    auto& backed = at<std::atomic<uint8_t>>(geometry_->backing + page);
    if (faulted_in_[page].load(std::memory_order_acquire) && backed.load(std::memory_order_acquire) != 0) continue;
    const uint64_t offset = page * kHugePage;
    const auto bytes = medium_->bytes().subspan(offset, std::min(kHugePage, geometry_->size - offset));
    if (backed.load(std::memory_order_acquire) == 0) {
      if (!medium_->reserve(bytes)) return false;
      backed.store(1, std::memory_order_release);
    }
    medium_->fault_in(bytes);
    faulted_in_[page].store(true, std::memory_order_release);
  }
  return true;
}

void Pool::trim(uint64_t kept) {
  const std::lock_guard lock(*file_);  // No segment is taken meanwhile, and only its owner backs one that is.
  if (state().ready != 0 || locks_->pages_pinned()) return;
  const auto origin = static_cast<uint64_t>(geometry_->segments);
  const auto end = static_cast<uint64_t>(geometry_->payload(segments_in_use()));
  for (uint64_t offset = round_up(origin + kept, kHugePage); offset < end; offset += kHugePage) {
    auto& backed = at<std::atomic<uint8_t>>(geometry_->backing + offset / kHugePage);
    bool needed = false;
    for (uint64_t place = offset; place < std::min(offset + kHugePage, end); place += geometry_->segment_size) {
      const SegmentEntry& entry = segment((place - origin) / geometry_->segment_size);
      needed = needed || entry.token != 0 || entry.holds_cache();
    }
    if (needed || backed.exchange(0) == 0) continue;
    medium_->release(medium_->bytes().subspan(offset, std::min(kHugePage, geometry_->size - offset)));
  }
}

void Pool::note_pages_pinned() {
  const std::lock_guard lock(*file_);  // Waits for a `trim` that is under way.
  locks_->note_pages_pinned();
}

std::optional<uint32_t> Pool::free_segment() {
  // The lowest one, since it is the likeliest to have pages behind it and lines in the cache.
  // Segments are released without the pool's lock, so one may have come free behind the last search.
  Word& lowest = state().lowest_free;
  const uint64_t start = lowest;
  const uint32_t count = geometry_->segment_count;
  for (uint64_t place = start; place < start + count; ++place) {
    const uint32_t index = place % count;
    if (segment(index).token != 0 || !segment(index).token.valid() || segment(index).holds_cache()) continue;
    lowest.replace(start, index);
    if (!may_have_cache() || back(geometry_->payload(index), 1)) return index;
    break;  // The medium is full, but the cache has space behind it.
  }
  return oldest_cached_segment();
}

std::optional<uint32_t> Pool::oldest_cached_segment() const {
  std::optional<uint32_t> oldest;
  for (uint32_t index = 0, end = may_have_cache() ? segments_in_use() : 0; index < end; ++index) {
    const SegmentEntry& entry = segment(index);
    if (entry.holds_cache() && entry.token.valid() && (!oldest || entry.generation < segment(*oldest).generation))
      oldest = index;
  }
  return oldest;
}

uint32_t Pool::free_segments(uint32_t most) const {
  const uint32_t end = segments_in_use();
  uint32_t count = geometry_->segment_count - end;
  for (uint32_t index = 0; index < end && count < most; ++index) count += segment(index).token == 0 ? 1 : 0;
  return std::min(count, most);
}

bool Pool::has_members() const {
  for (uint32_t slot = 0; slot < files_in_use(); ++slot) {
    if (file_entry(slot).token != 0 && file_entry(slot).enrolment == FileEntry::kMember) return true;
  }
  return false;
}

std::vector<uint32_t> Pool::damaged_segments() const {
  std::vector<uint64_t> tokens{0};
  for (uint32_t slot = 0; slot < files_in_use(); ++slot) {
    if (const uint64_t token = file_entry(slot).token; token != 0)
      tokens.insert(tokens.end(), {token, side_token(token)});
  }
  std::ranges::sort(tokens);
  std::vector<uint32_t> damaged;
  for (uint32_t index = 0; index < segments_in_use(); ++index) {
    const CheckedWord token = segment(index).token;
    if (token.valid() && std::ranges::binary_search(tokens, static_cast<uint64_t>(token))) continue;
    // Its log may have come since the first look, and may even have gone again.
    bool known = false;
    for (uint32_t slot = 0; slot < files_in_use(); ++slot) {
      const uint64_t own = file_entry(slot).token;
      known = known || (own != 0 && (own == token || side_token(own) == token));
    }
    if (!token.valid() || (!known && segment(index).token == token)) damaged.push_back(index);
  }
  return damaged;
}

void Pool::require_sound_tables() const {
  if (const size_t count = damaged_segments().size(); count != 0) {
    throw Error(Cause::kIo, "the tables of the pool {} are damaged: {} segments belong to no known file",
                quote(file_->path()), count);
  }
}

void Pool::pause() { std::this_thread::sleep_for(std::chrono::microseconds(50)); }

}  // namespace pmembb
