#include "fbtl/transfer.hpp"

#include <cstring>

#include "datatype/external32.hpp"

namespace pmembb {
namespace {

using Form = Datatype::Form;

constexpr uint64_t kStagingSize = 256 * kKiB;
// Pieces of this size skip the staging buffer.
constexpr uint64_t kDirectPiece = 16 * kKiB;

// Calls `visit` with each contiguous piece of `memory`, until it returns false.
template <typename Visit>
void for_each_piece(const View& view, const Transfer::Memory& memory, Visit&& visit) {
  const Layout layout =
      Datatype::of(memory.type, view.external() ? Form::kTyped : Form::kNative).repeated(memory.count);
  layout.walk(reinterpret_cast<intptr_t>(memory.buffer), 0, layout.size(), [&](const Layout::Stretch& stretch) {
    for (uint64_t i = 0; i < stretch.count; ++i) {
      auto* piece = reinterpret_cast<std::byte*>(stretch.offset + static_cast<int64_t>(i) * stretch.stride);
      if (!visit(piece, stretch.length, stretch.element)) return false;
    }
    return true;
  });
}

}  // namespace

uint64_t Transfer::file_bytes(const View& view, const Memory& memory) {
  uint64_t bytes = 0;
  const uint64_t size = Datatype::of(memory.type, view.external() ? Form::kExternal : Form::kNative).layout->size();
  return __builtin_mul_overflow(size, memory.count, &bytes) ? UINT64_MAX : bytes;
}

uint64_t Transfer::write(Writer& writer, const View& view, uint64_t position, const Memory& memory) {
  staging_.resize(kStagingSize);
  uint64_t staged = 0;
  uint64_t moved = 0;
  const auto put = [&](const std::byte* data, uint64_t bytes) {
    writer.write(view, position, data, bytes);
    position += bytes;
  };
  const auto flush = [&] { put(staging_.data(), std::exchange(staged, 0)); };

  for_each_piece(view, memory, [&](const std::byte* piece, uint64_t length, const Element& element) {
    moved += length;
    if (element.kind == Element::kRaw) {
      // Flushing between pieces, not inside one, keeps rows whole and their records regular.
      if (length >= kDirectPiece || staged + length > kStagingSize) flush();
      if (length >= kDirectPiece) {
        put(piece, length);
      } else {
        std::memcpy(staging_.data() + std::exchange(staged, staged + length), piece, length);
      }
      return true;
    }
    for (uint64_t left = length / element.size; left != 0;) {
      const uint64_t count = std::min(left, (kStagingSize - staged) / element.external_size);
      to_external(element, piece, staging_.data() + staged, count);
      staged += count * element.external_size;
      piece += count * element.size;
      left -= count;
      if (left != 0) flush();
    }
    return true;
  });
  flush();
  return moved;
}

uint64_t Transfer::read(Reader& reader, const View& view, uint64_t position, const Memory& memory) {
  staging_.resize(kStagingSize);
  uint64_t unread = file_bytes(view, memory);
  std::span<std::byte> staged;
  uint64_t moved = 0;
  const auto get = [&](std::byte* target, uint64_t bytes) {
    bytes = std::min(bytes, unread);
    const uint64_t got = bytes == 0 ? 0 : reader.read(view, position, target, bytes);
    position += got;
    unread = got < bytes ? 0 : unread - got;
    return got;
  };

  for_each_piece(view, memory, [&](std::byte* piece, uint64_t length, const Element& element) {
    while (length != 0) {
      uint64_t done = 0;
      if (element.kind == Element::kRaw && !staged.empty()) {
        done = std::min<uint64_t>(length, staged.size());
        std::memcpy(piece, staged.data(), done);
        staged = staged.subspan(done);
      } else if (staged.size() >= element.external_size) {
        const uint64_t count = std::min<uint64_t>(length / element.size, staged.size() / element.external_size);
        to_native(element, staged.data(), piece, count);
        staged = staged.subspan(count * element.external_size);
        done = count * element.size;
      } else if (unread == 0) {
        return false;
      } else if (element.kind == Element::kRaw && length >= kDirectPiece) {
        done = get(piece, length);
      } else {
        std::ranges::copy(staged, staging_.begin());  // The front of an element.
        staged = {staging_.data(), staged.size() + get(staging_.data() + staged.size(), kStagingSize - staged.size())};
      }
      piece += done;
      length -= done;
      moved += done;
    }
    return true;
  });
  return moved;
}

}  // namespace pmembb
