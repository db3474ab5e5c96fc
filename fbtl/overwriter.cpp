#include "fbtl/overwriter.hpp"

#include "fbtl/direct_write.hpp"

namespace pmembb {

bool is_incomplete(Job& job, const RealFile& file) {
  Marks marks = Marks::fresh(file);
  const Census census(job.pool(), job.cluster().directory(), job.self(), file, marks);
  const auto is_another_jobs = [&](const FileEntry& entry) { return entry.job != job.pool().job(); };
  return marks.copied() || !census.whole() ||
         std::ranges::any_of(job.holders().entries(job.self(), census.all), is_another_jobs);
}

uint64_t Overwriter::news() const {
  if (Mailbox* mailbox = job_.cluster().mailbox()) mailbox->poll(true);
  return job_.pool().state().files_version + job_.pool().state().remote_enrolments;
}

bool Overwriter::is_needed() {
  if (const uint64_t now = news(); needed_ && now != news_) {
    needed_ = is_incomplete(job_, file_.real());
    news_ = now;
  }
  return needed_;
}

void Overwriter::write(const Pattern& pattern, const std::byte* data) {
  for (uint64_t index = 0; index < pattern.count; ++index) {
    write_directly(file_, std::nullopt, pattern.piece(index), data + index * pattern.length);
    print_ += print_of(pattern.piece(index));
  }
  if (job_.cluster().spans_nodes()) file_.publish();
}

uint64_t Overwriter::print_of(const Extent& extent) {
  const auto scramble = [](uint64_t word) {
    for (int round = 0; round < 3; ++round) word = (word ^ word >> 31) * 0x9e3779b97f4a7c15;
    return word;
  };
  return scramble(extent.end) - scramble(extent.first);
}

}  // namespace pmembb
