#include "fbtl/transfer.hpp"

#include <cstring>

#include "datatype/external32.hpp"
#include "fbtl/download.hpp"
#include "fbtl/upload.hpp"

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

// How much of a long piece of memory to write at once, so that the cut falls between the view's pieces if it can. That
// keeps their records regular.
uint64_t slotful(const View& view, uint64_t position) {
  uint64_t last = 0;
  view.walk(position, DeviceStage::kSlotSize + 1, [&](const Pattern& pattern) {
    last = pattern.length;
    return true;
  });
  return last > DeviceStage::kSlotSize ? DeviceStage::kSlotSize : DeviceStage::kSlotSize + 1 - last;
}

void download_each_piece(const View& view, uint64_t position, const Transfer::Memory& memory, Download::Take take) {
  Download download(*memory.accelerator, take);
  for_each_piece(view, memory, [&](std::byte* piece, uint64_t length, const Element& element) {
    while (length != 0) {
      const uint64_t part = length <= DeviceStage::kSlotSize || view.external() ? length : slotful(view, position);
      download.add(piece, part, element);
      piece += part;
      position += part;
      length -= part;
    }
    return true;
  });
  download.finish();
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

  const auto take = [&](const std::byte* piece, uint64_t length, const Element& element) {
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
  };

  memory.accelerator == nullptr ? for_each_piece(view, memory, take)
                                : download_each_piece(view, position, memory, take);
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

  // Returns the bytes filled, which are fewer at the end of the file.
  const auto fill = [&](std::byte* piece, const uint64_t size, const Element& element) {
    uint64_t length = size;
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
        break;
      } else if (element.kind == Element::kRaw && length >= kDirectPiece) {
        done = get(piece, length);
      } else {
        std::ranges::copy(staged, staging_.begin());  // The front of an element.
        staged = {staging_.data(), staged.size() + get(staging_.data() + staged.size(), kStagingSize - staged.size())};
      }
      piece += done;
      length -= done;
    }
    moved += size - length;
    return size - length;
  };

  if (memory.accelerator == nullptr) {
    for_each_piece(view, memory, [&](std::byte* piece, uint64_t length, const Element& element) {
      return fill(piece, length, element) == length;
    });
  } else {
    Upload upload(*memory.accelerator);
    for_each_piece(view, memory, [&](std::byte* piece, uint64_t length, const Element& element) {
      return upload.add(piece, length, element, fill);
    });
    upload.finish();
  }
  return moved;
}

}  // namespace pmembb
