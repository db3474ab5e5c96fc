#pragma once

#include "fbtl/accelerator.hpp"
#include "fbtl/reader.hpp"
#include "fbtl/writer.hpp"

namespace pmembb {

// Moves data between a buffer of any datatype and a view, through a small staging buffer where it has to be gathered or
// converted. Not thread-safe.
class Transfer {
 public:
  // `buffer` may be MPI_BOTTOM.
  struct Memory {
    void* buffer;
    uint64_t count;
    MPI_Datatype type;
    Accelerator* accelerator = nullptr;  // Null if the host may touch all of it.
  };

  // The bytes that `memory` takes in a file.
  static uint64_t file_bytes(const View& view, const Memory& memory);

  // These return the bytes of memory that were moved.
  uint64_t write(Writer& writer, const View& view, uint64_t position, const Memory& memory);
  uint64_t read(Reader& reader, const View& view, uint64_t position, const Memory& memory);

 private:
  std::vector<std::byte> staging_;
};

}  // namespace pmembb
