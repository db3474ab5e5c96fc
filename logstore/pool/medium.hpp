#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"

namespace pmembb {

enum class MediumKind { kTmpfs, kDisk, kFsdax, kDevdax };

inline std::string_view name_of(MediumKind kind) {
  return std::array{"tmpfs", "disk", "fsdax", "devdax"}.at(static_cast<size_t>(kind));
}

// A mapped pool, and the way to make stores to it persistent. Thread-safe.
class Medium {
 public:
  // Maps all of a file or a devdax device. `file` must outlive the medium.
  static std::unique_ptr<Medium> map(const Descriptor& file, const std::string& path);

  virtual ~Medium() = default;

  std::span<std::byte> bytes() const { return bytes_; }
  MediumKind kind() const { return kind_; }
  bool persistent() const { return kind_ != MediumKind::kTmpfs; }
  bool streams_need_flush() const { return kind_ == MediumKind::kDisk; }

  // Copies whole cache lines past the cache. Other cores see them only after a `fence`.
  virtual void stream(std::byte* target, const std::byte* source, size_t size) = 0;
  // Starts to write a range back.
  virtual void flush(const void* start, size_t size) = 0;
  // Returns when this thread's streams and flushes have arrived.
  virtual void fence() = 0;

  template <typename T>
  void persist(const T& object) {
    flush(&object, sizeof object);
    fence();
  }

  // Puts space behind one huge page, so that storing to it cannot raise SIGBUS. False if there is none.
  virtual bool reserve(std::span<std::byte> page) = 0;
  // Gives the memory behind a reserved range of tmpfs back. Other media keep theirs.
  virtual void release(std::span<std::byte> /*range*/) {}
  // Takes the page faults of a reserved range in one go.
  virtual void fault_in(std::span<std::byte> range) = 0;
  // These two are advice, and only a disk takes it. The first is for a reserved range that is about to be filled, and
  // may lose its contents. The second begins to write a range back that is full, and does not wait.
  virtual void expect_stores(std::span<std::byte> /*range*/) {}
  virtual void write_behind(std::span<std::byte> /*range*/) {}

 protected:
  Medium(std::span<std::byte> bytes, MediumKind kind) : bytes_(bytes), kind_(kind) {}

 private:
  std::span<std::byte> bytes_;
  MediumKind kind_;
};

}  // namespace pmembb
