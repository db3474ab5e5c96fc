#include "rma/directory.hpp"

#include "base/bytes.hpp"
#include "base/host.hpp"

namespace pmembb {

NodeRecord NodeRecord::of(const Pool& pool) {
  NodeRecord record{pool.id(), pool.geometry().size, pool.geometry().shape()};
  host_name().copy(record.host.data(), record.host.size() - 1);
  return record;
}

Directory::Directory(std::vector<NodeRecord> records, const Terms& terms, std::string devices)
    : records_(std::move(records)), terms_(terms), devices_(std::move(devices)) {
  for (const NodeRecord& record : records_) {
    node_with_.try_emplace(record.pool, geometries_.size());
    geometries_.emplace_back(record.pool_size, record.shape);
  }
}

std::string Directory::to_bytes() const { return pack(records_, terms_, devices_); }

Directory Directory::from_bytes(std::string_view bytes) {
  std::vector<NodeRecord> records;
  Terms terms;
  std::string devices;
  unpack(bytes, records, terms, devices);
  return {std::move(records), terms, std::move(devices)};
}

std::optional<uint32_t> Directory::node_with(uint64_t pool) const {
  const auto found = node_with_.find(pool);
  return found == node_with_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<uint32_t> Directory::addresses(uint32_t node) const {
  std::vector<uint32_t> all;
  std::vector<uint32_t> foreign;
  for (const uint32_t address : record(node).addresses) {
    if (address == 0) break;
    all.push_back(address);
    if (std::ranges::count(record(own_node()).addresses, address) == 0) foreign.push_back(address);
  }
  return foreign.empty() ? all : foreign;  // Two nodes with all the same addresses are two pools on one host.
}

}  // namespace pmembb
