// The system calls on an open file's bytes and locks.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/uio.h>

#include <cstring>

#include "base/settings.hpp"
#include "tests/simulation/world/system_call.hpp"

namespace pmembb::simulation {
namespace {

constexpr uint64_t kWholeFile = UINT64_MAX;  // The name of flock's lock.

// Makes a failure of write-back out of `error`, and tells of any that the open file has not been told of.
int report_write_back(Description& file, int error) {
  if (error != 0) {
    file.inode->fail_write_back(file.node);
    world->on_lost_write_back(*file.inode);
  }
  const uint64_t failures = file.inode->write_back_failures(file.node);
  return std::exchange(file.failures_reported, failures) == failures ? 0 : fail_with(error != 0 ? error : EIO);
}

const Inode::Lock* find_conflict(const Description& file, uint64_t first, uint64_t count, bool exclusive) {
  const auto found = std::ranges::find_if(file.inode->locks, [&](const Inode::Lock& lock) {
    return lock.owner != &file && lock.name - first < count && (exclusive || lock.exclusive);
  });
  return found == file.inode->locks.end() ? nullptr : &*found;
}

int set_lock(const Description& file, uint64_t name, int type) {
  if (type != F_UNLCK && find_conflict(file, name, 1, type == F_WRLCK) != nullptr) return fail_with(EAGAIN);
  auto& locks = file.inode->locks;
  std::erase_if(locks, [&](const Inode::Lock& lock) { return lock.owner == &file && lock.name == name; });
  if (type != F_UNLCK) locks.push_back({&file, name, type == F_WRLCK});
  return 0;
}

// Giving a lock up needs no memory, and does not fail.
int begin_locking(bool unlocks) {
  return unlocks ? world->begin_call("unlock", 0, {}) : world->begin_call("lock", 0, {ENOLCK, EINTR});
}

}  // namespace

SYSTEM_CALL(ssize_t, pread, (int descriptor, char* target, size_t size, off_t offset)) {
  if (const int error = ask_server("pread", {EIO, ESTALE, EINTR})) return fail_with(error);
  const Description& file = *description_of(descriptor);
  if (file.inode->pool_of_node >= 0) {
    std::memcpy(target, world->node().memory.bytes().data() + offset, size);
    return static_cast<ssize_t>(size);
  }
  if ((file.flags & O_DIRECT) != 0) file.inode->renew_attributes(file.node);
  scheduler->trace("pread {} +{}", offset, size);
  return static_cast<ssize_t>(file.inode->read(file.node, offset, size).copy(target, size));
}

// As where holes cannot be found.
SYSTEM_CALL(off_t, lseek, (int /*descriptor*/, off_t offset, int /*whence*/)) { return offset; }

SYSTEM_CALL(ssize_t, read, (int descriptor, char* target, size_t size)) {
  return descriptor < 0 ? fail_with(EBADF) : simulated_pread(descriptor, target, size, 0);
}

SYSTEM_CALL(ssize_t, pwritev, (int descriptor, const iovec* parts, int count, off_t offset)) {
  const int error = world->begin_call("pwrite", 80 * kMicrosecond, {EIO, ENOSPC, ESTALE, EINTR});
  if (error != 0 && error != EINTR) return fail_with(error);
  const Description& file = *description_of(descriptor);
  if ((file.flags & O_ACCMODE) == O_RDONLY) return fail_with(EBADF);
  std::string bytes;
  for (const iovec& part : std::span(parts, count)) bytes.append(static_cast<char*>(part.iov_base), part.iov_len);
  if (PoolMemory& memory = world->node().memory; file.inode->pool_of_node >= 0) {
    memory.flush(std::memcpy(memory.bytes().data() + offset, bytes.data(), bytes.size()), bytes.size());
    memory.fence();
    return static_cast<ssize_t>(bytes.size());
  }
  if (error == EINTR) bytes.resize(divide_up(bytes.size(), 2));
  scheduler->trace("pwrite {} +{} to {}", offset, bytes.size(), file.path);
  scheduler->thread().naps = 0;
  file.inode->write(file.node, offset, bytes);
  return static_cast<ssize_t>(bytes.size());
}

SYSTEM_CALL(ssize_t, pwrite, (int descriptor, void* bytes, size_t size, off_t offset)) {
  const iovec part{bytes, size};
  return simulated_pwritev(descriptor, &part, 1, offset);
}

SYSTEM_CALL(ssize_t, write, (int descriptor, void* bytes, size_t size)) {
  return simulated_pwrite(descriptor, bytes, size, 0);
}

SYSTEM_CALL(int, ftruncate, (int descriptor, off_t size)) {
  if (const int error = ask_server("ftruncate", {EIO, ESTALE, EINTR})) return fail_with(error);
  const Description& file = *description_of(descriptor);
  const bool is_pool = file.inode->pool_of_node >= 0;  // Its inode counts in MiB.
  if (is_pool && size == 0) {
    world->node().memory.reset(static_cast<uint64_t>(Geometry(kSmallestPool).payload(world->hardware.segments)));
  }
  scheduler->trace("ftruncate {} to {}", file.path, size);
  file.inode->truncate(file.node, is_pool ? size / kMiB : size);
  return 0;
}

SYSTEM_CALL(int, fallocate, (int descriptor, int mode, off_t offset, off_t size)) {
  if (const int error = ask_server("fallocate", {EIO, ENOSPC, EOPNOTSUPP})) return fail_with(error);
  const Description& file = *description_of(descriptor);
  scheduler->trace("fallocate up to {}", offset + size);
  if (mode == 0) file.inode->allocate(file.node, offset + size);
  return 0;
}

SYSTEM_CALL(int, posix_fadvise, (int descriptor, off_t /*offset*/, off_t /*size*/, int /*advice*/)) {
  description_of(descriptor)->inode->drop_pages(scheduler->process().node);
  return 0;
}

SYSTEM_CALL(int, fsync, (int descriptor)) {
  const int error = world->begin_call("fsync", 200 * kMicrosecond, {EIO, ENOSPC});
  Description& file = *description_of(descriptor);
  scheduler->trace("fsync {}", file.path);
  const int result = report_write_back(file, error);
  file.inode->sync(file.node);
  return result;
}

SYSTEM_CALL(int, sync_file_range, (int descriptor, off_t /*offset*/, off_t /*size*/, unsigned /*flags*/)) {
  return report_write_back(*description_of(descriptor), world->begin_call("sync_file_range", 0, {EIO}));
}

// Only NFS needs these.
SYSTEM_CALL(int, io_setup, ()) { return -ENOSYS; }
SYSTEM_CALL(int, io_destroy, ()) { return -ENOSYS; }
SYSTEM_CALL(int, io_submit, ()) { return -ENOSYS; }
SYSTEM_CALL(int, io_getevents, ()) { return -ENOSYS; }

SYSTEM_CALL(int, fdatasync, (int descriptor)) { return simulated_fsync(descriptor); }

SYSTEM_CALL(int, close, (int descriptor)) {
  Description& file = *description_of(descriptor);
  // Only the close of a duplicate is meant to report anything.
  const bool reports =
      file.inode->caches && std::ranges::count(scheduler->process().descriptors, description_of(descriptor)) > 1;
  const int result = reports ? report_write_back(file, ask_server("close", {EIO, ENOSPC})) : 0;
  file.inode->send_held_writes(file.node);
  scheduler->process().descriptors[descriptor].reset();
  return result;
}

SYSTEM_CALL(int, dup3, (int from, int to, int /*flags*/)) {
  if (const int error = world->begin_call("dup3", 0, {EINTR, EBUSY})) return fail_with(error);
  scheduler->process().descriptors.at(to) = description_of(from);
  return to;
}

SYSTEM_CALL(int, flock, (int descriptor, int operation)) {
  if (const int error = begin_locking(operation == LOCK_UN)) return fail_with(error);
  return set_lock(*description_of(descriptor), kWholeFile, operation == LOCK_UN ? F_UNLCK : F_WRLCK);
}

SYSTEM_CALL(int, fcntl, (int descriptor, int command, struct flock* lock)) {
  const Description& file = *description_of(descriptor);
  if (command == F_GETFL) return file.flags;
  if (command == F_DUPFD_CLOEXEC) {
    const int error = world->begin_call("dup", 0, {EMFILE});
    return error != 0 ? fail_with(error) : add_descriptor(description_of(descriptor));
  }
  if (const int error = begin_locking(lock->l_type == F_UNLCK)) return fail_with(error);
  if (command == F_OFD_GETLK) {
    const Inode::Lock* other = find_conflict(file, lock->l_start, lock->l_len, true);
    *lock = {.l_type = static_cast<short>(other != nullptr ? F_RDLCK : F_UNLCK),
             .l_start = other != nullptr ? static_cast<off_t>(other->name) : 0};
    return 0;
  }
  while (set_lock(file, lock->l_start, lock->l_type) != 0) {
    if (command != F_OFD_SETLKW) return -1;
    scheduler->nap(0);
  }
  return 0;
}

}  // namespace pmembb::simulation
