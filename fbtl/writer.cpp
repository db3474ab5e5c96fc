#include "fbtl/writer.hpp"

namespace pmembb {

void Writer::set_mode(DrainMode mode, const BackgroundDrain::Order& keep_up) {
  defers_ = mode != DrainMode::kSync;
  if (!defers_) deferred_.end();
  deferred_.set_mode(mode, keep_up);
}

void Writer::write_rest(Pattern pattern, const std::byte* data, uint64_t done) {
  if (done == 0 && overwriter_ && overwriter_->is_needed()) return overwriter_->write(pattern, data);
  while (true) {
    if (done != 0 && done < pattern.length && pattern.count > 1) {
      write({pattern.start + done, pattern.length - done}, data + done);
      done = pattern.length;
    }
    if (done == pattern.bytes()) return;
    data += done;
    if (done < pattern.length) {
      pattern.start += done;
      pattern.length -= done;
    } else {
      pattern.start += done / pattern.length * pattern.stride;
      pattern.count -= done / pattern.length;
    }
    done = append(pattern, data);
    if (done == 0) done = defers_ ? deferred_.write_slowly(pattern, data) : bursts_.write_slowly(pattern, data);
  }
}

}  // namespace pmembb
