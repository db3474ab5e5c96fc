#pragma once

#include "logstore/log/file_log.hpp"

namespace pmembb {

// Holds a log's lock, and keeps its version odd, so that readers on any node discard what they see meanwhile. A change
// that ends in a death or an exception leaves the version odd, and the next one finishes it first.
class FileLog::Change {
 public:
  explicit Change(FileLog& log);
  Change(const Change&) = delete;
  ~Change();

  // False if the log has gone.
  explicit operator bool() const { return log_.exists(); }

 private:
  FileLog& log_;
  const PoolLocks::Held lock_;
  const int exceptions_ = std::uncaught_exceptions();
};

}  // namespace pmembb
