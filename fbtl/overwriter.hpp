#pragma once

#include "fcoll/job.hpp"

namespace pmembb {

// Whether part of the file is in logs that the job has not taken over, or it is a copy of an incomplete file.
bool is_incomplete(Job& job, const RealFile& file);

// Writes for a handle of an incomplete file, which its program may be about to replace. The bytes go straight to the
// real file, and the earlier logs and their marks are left alone. Not thread-safe.
class Overwriter {
 public:
  Overwriter(Job& job, BufferedFile& file, Error lack) : job_(job), file_(file), lack_(std::move(lack)) {}

  // Why the file cannot be read.
  const Error& lack() const { return lack_; }
  // False once another handle has replaced the file, and may have logged something.
  bool is_needed();
  void write(const Pattern& pattern, const std::byte* data);

  // The sum of all ranks' prints is the print of an extent if they have written each of its bytes once, and no other:
  // the ends of neighbouring pieces cancel out.
  uint64_t print() const { return print_; }
  static uint64_t print_of(const Extent& extent);

 private:
  uint64_t news() const;

  Job& job_;
  BufferedFile& file_;
  const Error lack_;
  uint64_t news_ = news();
  bool needed_ = true;
  uint64_t print_ = 0;
};

}  // namespace pmembb
