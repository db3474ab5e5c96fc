#pragma once

#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "base/host.hpp"
#include "logstore/drain/node_drain.hpp"
#include "logstore/log/appender.hpp"

namespace pmembb {

inline std::string contents_of(const std::string& path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// A folder that goes with the object.
class Scratch {
 public:
  Scratch() : path_(std::filesystem::temp_directory_path() / fmt::format("pmembb-test-{:x}", random_word())) {
    std::filesystem::create_directory(path_);
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// A pool in a folder of any file system, mapped as if on tmpfs, which spares the tests its msync.
inline PoolOptions volatile_pool(const std::string& path, uint64_t size = kSmallestPool) {
  struct Volatile : Medium {
    explicit Volatile(std::unique_ptr<Medium> real)
        : Medium(real->bytes(), MediumKind::kTmpfs), real(std::move(real)) {}
    void stream(std::byte* target, const std::byte* source, size_t size) override { std::copy_n(source, size, target); }
    void flush(const void* /*start*/, size_t /*size*/) override {}
    void fence() override {}
    bool reserve(std::span<std::byte> /*page*/) override { return true; }
    void fault_in(std::span<std::byte> /*range*/) override {}
    std::unique_ptr<Medium> real;
  };
  return {.path = path, .size = size, .job = random_word(), .map = [](const Descriptor& file, const std::string& name) {
            return std::make_unique<Volatile>(Medium::map(file, name));
          }};
}

inline std::shared_ptr<BufferedFile> buffered(Pool& pool, const std::string& path) {
  return std::make_shared<BufferedFile>(pool, RealFile::open(path, O_RDWR | O_CREAT, 0600),
                                        std::make_shared<Counters>());
}

// Appends all of a pattern. False if the pool fills up first.
inline bool append(Appender& appender, const Pattern& pattern, std::string_view data) {
  for (uint64_t done = 0; done < pattern.bytes();) {
    const uint64_t index = done / pattern.length;
    const uint64_t inside = done % pattern.length;
    const Pattern rest{pattern.piece(index).first + inside, pattern.length - inside, pattern.stride,
                       inside == 0 ? pattern.count - index : 1};
    const uint64_t appended = appender.append(rest, reinterpret_cast<const std::byte*>(data.data()) + done);
    if (appended == 0 && !appender.grow(rest)) return false;
    done += appended;
  }
  return true;
}

inline void paint(std::string& file, const Pattern& pattern, std::string_view data) {
  file.resize(std::max<size_t>(file.size(), pattern.bounds().end));
  for (uint64_t index = 0; index < pattern.count; ++index) {
    file.replace(pattern.piece(index).first, pattern.length, data.substr(index * pattern.length, pattern.length));
  }
}

// `file`, with what an index of logs in its own pool says over it.
inline std::string overlaid(std::string file, FileIndex& index) {
  Resolution resolution;
  for (FileOffset offset = 0; offset < index.bounds().end; offset = resolution.end) {
    index.resolve({offset, index.bounds().end}, resolution);
    for (const Piece& piece : resolution.pieces) {
      const LogOffset payload = index.pool().geometry().payload(index.segment(piece.segment).index);
      paint(file, {piece.offset, piece.length}, {&index.pool().at<char>(payload + piece.position), piece.length});
    }
  }
  return file;
}

inline std::unique_ptr<FileIndex> index_of(const FileLog& log) {
  auto index = std::make_unique<FileIndex>(log.pool());
  index->set_holders(std::array{Holder::of(log)});
  index->refresh(FileIndex::Poll::kAll);
  return index;
}

inline void drain_log(BufferedFile& file, FileLog log, const NodeDrain& drain = {}) {
  const DrainLock lock = DrainLock::take(log);
  write_node_log(file, log, drain);
  free_drained_records(file, log);
}

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t below(uint64_t limit) { return engine_() % limit; }
  std::string bytes(uint64_t size) {
    std::string data(size, '\0');
    for (char& byte : data) byte = static_cast<char>(engine_());
    return data;
  }
  // Mostly small, sometimes large enough to be streamed, and sometimes strided. It ends below `2 * span`.
  Pattern pattern(uint64_t span) {
    const uint64_t length = 1 + below(below(4) == 0 ? span / 8 : 200);
    const uint64_t stride = length + below(300);
    return {below(span), length, stride, below(3) == 0 ? 1 + below(std::min<uint64_t>(span / stride / 2, 30) + 1) : 1};
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace pmembb
