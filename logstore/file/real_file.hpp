#pragma once

#include <sys/stat.h>
#include <sys/uio.h>

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/descriptor.hpp"
#include "logstore/file/file_system.hpp"
#include "logstore/log/file_id.hpp"
#include "logstore/pool/extent.hpp"

namespace pmembb {

// The file that the program named. Thread-safe. Short transfers and interruptions are retried; other failures throw.
// The virtual functions are the seam for simulated failures.
class RealFile {
 public:
  struct Status {
    uint64_t size;
    uint64_t modified;
    bool deleted;
    bool vanished;  // Its server no longer has it, so the rest means nothing, and no write can do any harm.
    bool touched;   // Its access time equals its modification time, as after touch(1), and unlike after a write.
  };

  // Every change to the file's bytes changes this, unless it comes within the same tick of the file system's clock.
  struct Version {
    uint64_t size;
    uint64_t modified;
    uint64_t changed;
    bool operator==(const Version&) const = default;
  };
  // If other nodes may write to a file, round trips are spent on getting past what this node has cached of it.
  enum class Writers { kThisNode, kSeveralNodes };

  RealFile(Descriptor file, std::string path, Writers writers = Writers::kThisNode);
  virtual ~RealFile() = default;

  // O_WRONLY allows reading too, where the file's permissions do. It first makes sure that the node's client does not
  // lead the name to a file that another node has deleted.
  static std::unique_ptr<RealFile> open(const std::string& path, int flags, mode_t mode = 0,
                                        Writers writers = Writers::kThisNode);
  // The same, where another process has just opened that name and found a file with `fingerprint`. It spends no round
  // trip on the name unless it finds something else.
  static std::unique_ptr<RealFile> open_like(const std::string& path, int flags, Writers writers, uint64_t fingerprint);
  // For writing if that is allowed, else for reading.
  static std::unique_ptr<RealFile> open_to_drain(const std::string& path, Writers writers = Writers::kThisNode);

  // For writing to a file that another process has open. The system reports a failed write-back once for each open, so
  // with a shared one, either process could take that news away from the other.
  static std::unique_ptr<RealFile> reopen(const Descriptor& file, const std::string& path, Writers writers,
                                          std::optional<int> access = std::nullopt);

  const FileId& id() const { return id_; }
  // What release 0.1.0 took for its id, which differs on some file systems.
  FileId former_id() const { return {id_.inode, former_birth_, id_.device}; }
  // Whether a log with this id, made on any node at any time, is of this file.
  bool is(const FileId& id) const { return id.same_inode(id_) || id.same_inode(former_id()); }
  const FileSystem& file_system() const { return *file_system_; }
  Writers writers() const { return writers_; }
  // The kernel's handle for it. Empty if there is none.
  std::string handle() const;
  // As with O_TMPFILE.
  bool opened_nameless() const { return opened_nameless_; }
  uint64_t block_size() const { return block_size_; }
  const Descriptor& descriptor() const { return file_; }
  // Whether all clients of its file system are known to have extended attributes for users.
  bool keeps_attributes() const;
  // Its absolute name now, or the last one that it had.
  std::string path() const;
  bool is_in_folder_of(const std::string& other) const;
  // As the file system's servers see it.
  Status status() const;
  // As fresh as the bytes that a read would get.
  Version version() const;
  // Whether a call on the descriptor has failed with `number` because another node has deleted the file. A client also
  // gives such errors when it loses its server, so the file's name must be gone too.
  bool deleted_elsewhere(int number) const;

  // Makes this object write through the descriptor of `other`, which is open for writing on the same file.
  void share_access(const RealFile& other);
  bool writable() const { return access_ != O_RDONLY; }
  bool readable() const { return access_ != O_WRONLY; }
  // The same, through a new descriptor, if this one is only for reading. With `despite_mode`, the caller knows that a
  // program has the file open for writing.
  void make_writable(bool despite_mode = false);

  // Makes a call that needs write permission, which the file's mode may deny even to a program that has it open for
  // writing. The call returns 0 on success. This returns 0 or an errno value.
  static int with_write_permission(const Descriptor& file, const std::function<int()>& call);

  // Returns less than `size` only at the end of the file.
  uint64_t read(FileOffset offset, std::byte* target, uint64_t size) const;
  // The first offset from `offset` on that may hold something other than zeros.
  FileOffset next_data(FileOffset offset) const;
  // Consumes `parts`.
  virtual void write(FileOffset offset, std::span<iovec> parts);
  void write(FileOffset offset, const std::byte* data, uint64_t size);
  // Tells the file system that all of `extent` is about to be written.
  void expect(const Extent& extent);

  void truncate(FileOffset size);
  // Allocates `extent`, lengthening the file if need be, without touching any byte. False if the file system cannot.
  bool allocate(const Extent& extent);

  // Puts this node's writes where other nodes find them, and reports those that are known to have failed.
  void flush();
  virtual void sync();
  // Forgets what this node has cached, where the file system does not do so by itself.
  void revalidate() const;
  // The same for its extended attributes alone.
  void revalidate_attributes() const;
  // The same for which names its folder has, in two steps: whoever has added a name to `folder` calls the first.
  void publish_names(const std::string& folder) const;
  void revalidate_names() const;
  // Where the cache is bypassed, drops what the program's own POSIX reads have left in it.
  void drop_bypassed_pages() const;

 private:
  void identify(const struct statx& status);
  std::string linked_name() const;
  bool renamed_for_deletion(std::string_view name) const;
  void fail_unless_deleted(std::string_view action, int reason) const;

  // In client_caches.cpp, as are the five public functions above.
  static void forget_stale_name(const std::string& path);
  static void list_folder_up_to(const std::string& path);
  static int renew_folder_of(const std::string& path);
  void renew_size() const;

  Descriptor file_;
  std::string path_;
  const Writers writers_;
  std::atomic<int> access_;
  FileId id_;
  uint64_t former_birth_;
  uint64_t block_size_;
  bool opened_nameless_;
  const FileSystem* file_system_;
};

}  // namespace pmembb
