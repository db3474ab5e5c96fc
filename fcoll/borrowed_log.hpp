#pragma once

#include "fcoll/holders.hpp"

namespace pmembb {

// Makes this node a holder of a file for as long as it lives, with an empty log, if the file can take a mark.
class BorrowedLog {
 public:
  BorrowedLog(Holders& holders, BufferedFile& file)
      : file_(file), log_(holders.begin_writing(file, DrainMode::kSync)) {}
  BorrowedLog(const BorrowedLog&) = delete;
  ~BorrowedLog() {
    // The end of the job removes an empty log that is left.
    failure_of([&] {
      if (log_ && log_->add_writers(-1)) file_.remove_if_unused(*log_);
    });
  }

  const std::optional<FileLog>& log() const { return log_; }

 private:
  BufferedFile& file_;
  std::optional<FileLog> log_;
};

}  // namespace pmembb
