#include "fbtl/direct_write.hpp"

#include "fcoll/direct_change.hpp"
#include "fcoll/drain.hpp"
#include "logstore/file/witness.hpp"

namespace pmembb {
namespace {

// Each part of a long write is announced anew to the deferred logs.
constexpr uint64_t kLongestPart = 256 * kMiB;

}  // namespace

void write_directly(BufferedFile& file, const std::optional<FileLog>& bursts, const Extent& extent,
                    const std::byte* data) {
  if (bursts) Witness(*bursts).announce(extent);
  file.real().expect(extent);
  file.writing_back_on_failure([&] { file.real().write(extent.first, data, extent.size()); });
  file.note_unsynced();
  file.counters().add(kBytesWrittenThrough, extent.size());
}

void write_past_logs(Job& job, BufferedFile& file, Reader& reader, const Pattern& pattern, const std::byte* data) {
  while (reader.logged(pattern.bounds())) drain(job, job.self(), file, Thoroughness::kWhole);
  const auto bursts = file.burst_log();
  change_directly(job, file, reader.has_deferred_logs(), [&](BufferedFile::OwnChange& own_change) {
    for (uint64_t index = 0; index < pattern.count; ++index) {
      const Extent piece = pattern.piece(index);
      for (uint64_t done = 0; done < piece.size(); done += kLongestPart) {
        own_change.renew();
        write_directly(file, bursts, piece & Extent{piece.first + done, piece.first + done + kLongestPart},
                       data + index * pattern.length + done);
      }
    }
  });
}

}  // namespace pmembb
