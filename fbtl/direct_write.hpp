#pragma once

#include "fbtl/reader.hpp"

// Writes that go straight to the real file.
namespace pmembb {

// Writes a pattern to the real file, after draining whatever logged bytes would hide it or be drained over it.
void write_past_logs(Job& job, BufferedFile& file, Reader& reader, const Pattern& pattern, const std::byte* data);

// Writes one extent to the real file, whatever the logs hold there. `bursts` is the node's burst log of the file.
void write_directly(BufferedFile& file, const std::optional<FileLog>& bursts, const Extent& extent,
                    const std::byte* data);

}  // namespace pmembb
