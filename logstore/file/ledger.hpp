#pragma once

#include "logstore/file/real_file.hpp"
#include "logstore/log/holder.hpp"

namespace pmembb {

// A file with one log's tables and records, and without its payloads. It tells other nodes which bytes that log had,
// and how new they were, after the log has gone. An index reads it as it would that log's pool.
class Ledger : public RemotePool {
 public:
  // The log is sealed and verified, and the caller holds its drain lock.
  static void write(const FileLog& log, RealFile& target);

  // Throws if the file is no ledger.
  explicit Ledger(std::unique_ptr<RealFile> file);

  Holder holder() { return {this, header_.slot, header_.token}; }
  const Extent& bounds() const { return header_.bounds; }

  const Geometry& geometry() const override { return geometry_; }
  void get(uint64_t token, LogOffset offset, void* target, size_t size) override;
  void wait() override {}

 private:
  struct Header {
    Magic magic;
    uint64_t pool_size;
    Shape shape;
    uint64_t token;
    uint32_t slot;
    uint32_t segments;  // Entries of the table.
    Extent bounds;
  };
  struct Layout;

  static Header read_header(const RealFile& file);
  uint64_t position_of(LogOffset offset, size_t size) const;

  const std::unique_ptr<RealFile> file_;
  const Header header_;
  const Geometry geometry_;
};

}  // namespace pmembb
