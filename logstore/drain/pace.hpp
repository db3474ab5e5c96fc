#pragma once

#include <functional>
#include <optional>

#include "logstore/file/buffered_file.hpp"

// What keeps a drain behind the program out of the program's way.
namespace pmembb {

// Writers that add nothing for this long are taken to be computing.
inline constexpr uint64_t kWritersPause = kSecond / 5;

// When such a drain may begin at the earliest. A write cannot be made to depend on the file's size, so one that meets a
// truncation undoes it. Libraries truncate right after they close, and get a moment to do so.
uint64_t earliest_drain_behind(const BufferedFile& file, const FileLog& log);

// Whether it must stop: someone needs the log, or the job has died and the file may be anyone's.
bool must_give_way(const FileLog& log);

// Waits until the node's rate allows `bytes` more. `rate` gives the cap in bytes a second, 0 for none, or nothing to
// end the wait, and then this returns false.
bool await_rate(Pool& pool, uint64_t bytes, const std::function<std::optional<uint64_t>()>& rate);

// The largest write that keeps to a cap smoothly. 0 if any will do.
uint64_t block_size_for(uint64_t rate);

// Whether a log is filling the pool so fast that its writers cannot be left alone.
bool is_pressing(const FileLog& log);

}  // namespace pmembb
