#pragma once

#include <array>
#include <charconv>
#include <climits>
#include <cstdint>
#include <string_view>

namespace pmembb::guard {

// A file's name, put together without the heap. One that grows too long becomes empty, and so names nothing.
template <size_t kCapacity = PATH_MAX>
class Path {
 public:
  Path& operator<<(std::string_view text) {
    too_long_ = too_long_ || text.size() >= kCapacity - size_;
    if (!too_long_) size_ += text.copy(&text_[size_], text.size());
    text_[size_] = '\0';
    return *this;
  }
  Path& append(uint64_t number, int base) {
    std::array<char, 20> digits{};
    return *this << std::string_view(digits.begin(), std::to_chars(digits.begin(), digits.end(), number, base).ptr);
  }

  const char* c_str() const { return too_long_ || size_ == 0 ? "" : text_.data(); }

 private:
  std::array<char, kCapacity> text_;
  size_t size_ = 0;
  bool too_long_ = false;
};

// Reaches the file that a descriptor is open on, whatever has happened to its name.
inline Path<32> link_to(int file) { return (Path<32>() << "/proc/self/fd/").append(file, 10); }

// With its last slash.
inline std::string_view folder_of(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }
inline std::string_view name_in(std::string_view path) { return {path.begin() + folder_of(path).size(), path.end()}; }

}  // namespace pmembb::guard
