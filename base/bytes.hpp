#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "base/error.hpp"

// Objects as bytes, for messages between the processes of one job.
namespace pmembb {

template <typename T>
std::string_view bytes_of(const T& object) {
  return {reinterpret_cast<const char*>(&object), sizeof object};
}

template <typename T>
T object_from(std::string_view bytes) {
  T object{};
  bytes.copy(reinterpret_cast<char*>(&object), sizeof object);
  return object;
}

// Each part is a plain object, or a string or a vector of such.
template <typename... Parts>
std::string pack(const Parts&... parts) {
  std::string bytes;
  const auto add = [&]<typename Part>(const Part& part) {
    if constexpr (std::is_trivially_copyable_v<Part>) {
      bytes += bytes_of(part);
    } else {
      bytes.append(bytes_of(part.size()))
          .append(reinterpret_cast<const char*>(part.data()), part.size() * sizeof part[0]);
    }
  };
  (add(parts), ...);
  return bytes;
}

// Throws if `bytes` are too few.
template <typename... Parts>
void unpack(std::string_view bytes, Parts&... parts) {
  const auto require = [&](size_t count, size_t size) {
    if (count > bytes.size() / size) throw Error(Cause::kIo, "a message is cut short");
  };
  const auto take = [&](void* target, size_t size) {
    require(size, 1);
    bytes.remove_prefix(bytes.copy(static_cast<char*>(target), size));
  };
  const auto fill = [&]<typename Part>(Part& part) {
    if constexpr (std::is_trivially_copyable_v<Part>) {
      take(&part, sizeof part);
    } else {
      size_t count = 0;
      take(&count, sizeof count);
      require(count, sizeof part[0]);
      part.resize(count);
      take(part.data(), count * sizeof part[0]);
    }
  };
  (fill(parts), ...);
}

}  // namespace pmembb
