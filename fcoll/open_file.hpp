#pragma once

#include "fcoll/job.hpp"

namespace pmembb {

// A handle's hold on a file.
class OpenFile {
 public:
  OpenFile(Job& job, std::shared_ptr<RealFile> real);
  OpenFile(const OpenFile&) = delete;
  ~OpenFile();

  BufferedFile& operator*() const { return *file_; }
  BufferedFile* operator->() const { return file_.get(); }
  const std::shared_ptr<BufferedFile>& shared() const { return file_; }

  // The file stops counting as open, so that deleting it drops its data. It can still be drained.
  void let_go();

 private:
  Job& job_;
  std::shared_ptr<BufferedFile> file_;
  bool held_ = true;
};

// Deletes a file, and drops its logs on the nodes that do not have it open.
void remove_file(Job& job, const std::string& path);

}  // namespace pmembb
