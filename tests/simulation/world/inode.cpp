#include "tests/simulation/world/inode.hpp"

namespace pmembb::simulation {
namespace {

void paint(std::string& file, uint64_t offset, std::string_view bytes) {
  if (file.size() < offset + bytes.size()) file.resize(offset + bytes.size());
  bytes.copy(file.data() + offset, bytes.size());
}

}  // namespace

Inode::Inode(uint64_t number, bool caches, bool like_lustre)
    : number(number), birth(kEpoch + scheduler->now()), caches(caches), like_lustre(like_lustre) {
  set_modified();
}

// A local file system dates its files in timer ticks.
void Inode::set_modified() {
  modified_ = round_down(kEpoch + scheduler->now(), caches ? 1 : like_lustre ? kSecond : 4 * kMillisecond);
}

Inode::Attributes Inode::attributes(int node) {
  Client& client = clients_.at(node);
  if (!caches || scheduler->now() >= client.attributes_expire) renew_attributes(node);
  return client.attributes;
}

void Inode::renew_attributes(int node) {
  send_held_writes(node);
  clients_.at(node).attributes = {data_.size(), modified_, links};
  clients_.at(node).attributes_expire = scheduler->now() + kSecond;
}

std::string_view Inode::read(int node, uint64_t offset, uint64_t size) {
  Client& client = clients_.at(node);
  if (caches && (!client.pages || scheduler->now() >= client.pages_expire)) {
    send_held_writes(node);
    client.pages = data_;
    client.pages_expire = scheduler->now() + kSecond;
  }
  const std::string_view file = caches ? *client.pages : data_;
  return file.substr(std::min<uint64_t>(offset, file.size()), size);
}

void Inode::write(int node, uint64_t offset, std::string_view bytes) {
  if (!caches) return apply(node, offset, bytes);
  Client& client = clients_.at(node);
  client.held_writes.emplace_back(offset, bytes);
  if (client.pages) paint(*client.pages, offset, bytes);
  client.attributes.size = std::max(client.attributes.size, offset + bytes.size());
  if (scheduler->dice().one_in(8)) send_held_writes(node);
}

void Inode::apply(int node, uint64_t offset, std::string_view bytes) {
  const Extent extent{offset, offset + bytes.size()};
  // A node must write its bytes back before another may change them.
  for (int other = 0; other < kMostNodes; ++other) {
    if (other == node) continue;
    const auto meets = [&](const Extent& unsynced) { return unsynced.meets(extent); };
    if (std::ranges::none_of(clients_.at(other).unsynced, meets)) continue;
    for (const Extent& unsynced : std::exchange(clients_.at(other).unsynced, {})) make_durable(unsynced);
  }
  paint(data_, offset, bytes);
  clients_.at(node).unsynced.push_back(extent);
  set_modified();
}

void Inode::make_durable(const Extent& extent) {
  if (extent.first < data_.size())
    paint(durable_, extent.first, std::string_view(data_).substr(extent.first, extent.size()));
}

void Inode::truncate(int node, uint64_t size) {
  send_held_writes(node);
  data_.resize(size);
  durable_.resize(size);
  for (Client& client : clients_) {
    for (Extent& unsynced : client.unsynced) unsynced = unsynced & Extent{0, size};
    client.allocated = std::min(client.allocated, size);
  }
  set_modified();
  drop_pages(node);
  renew_attributes(node);
}

void Inode::allocate(int node, uint64_t end) {
  send_held_writes(node);
  if (end > data_.size()) apply(node, data_.size(), std::string(end - data_.size(), '\0'));
  clients_.at(node).allocated = std::max(clients_.at(node).allocated, end);
  drop_pages(node);
  renew_attributes(node);
}

void Inode::send_held_writes(int node) {
  Client& client = clients_.at(node);
  if (client.held_writes.empty()) return;
  for (const auto& [offset, bytes] : std::exchange(client.held_writes, {})) apply(node, offset, bytes);
  client.attributes = {data_.size(), modified_, links};
}

void Inode::sync(int node) {
  renew_attributes(node);
  for (const Extent& extent : std::exchange(clients_.at(node).unsynced, {})) make_durable(extent);
  durable_.resize(std::max(durable_.size(), std::exchange(clients_.at(node).allocated, 0)));
}

void Inode::lose_unsynced(int node) {
  const std::vector<Extent> unsynced = std::exchange(clients_.at(node).unsynced, {});
  for (const Extent& extent : unsynced) {
    if (scheduler->dice().one_in(3)) make_durable(extent);
  }
  std::string before = durable_;
  before.resize(data_.size());
  for (const Extent& extent : unsynced) {
    if (!extent.empty()) paint(data_, extent.first, std::string_view(before).substr(extent.first, extent.size()));
  }
}

void Inode::fail_write_back(int node) {
  Client& client = clients_.at(node);
  caches ? client.held_writes.clear() : lose_unsynced(node);
  client.pages.reset();
  client.attributes_expire = 0;
  ++client.failures;
}

void Inode::cut_power(int node) {
  lose_unsynced(node);
  clients_.at(node) = {};
  uint64_t size = durable_.size();
  for (const Client& client : clients_) {
    for (const Extent& extent : client.unsynced) size = std::max(size, extent.empty() ? 0 : extent.end);
    size = std::max(size, client.allocated);
  }
  data_.resize(size);
}

Description::Description(std::shared_ptr<Inode> inode, std::string path, int flags, int node)
    : inode(std::move(inode)),
      path(std::move(path)),
      flags(flags),
      node(node),
      failures_reported(this->inode->write_back_failures(node)) {}

Description::~Description() {
  std::erase_if(inode->locks, [&](const Inode::Lock& lock) { return lock.owner == this; });
  inode->send_held_writes(node);
}

}  // namespace pmembb::simulation
