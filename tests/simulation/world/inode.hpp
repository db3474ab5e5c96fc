#pragma once

#include <map>
#include <optional>

#include "logstore/pool/extent.hpp"
#include "tests/simulation/world/scheduler.hpp"

namespace pmembb::simulation {

// A file or folder that all nodes share.
//
// A node's writes are safe from its power cuts only once it has synced them. If the file system `caches`, it is like
// GlusterFS too: a node holds its writes back until a close, and trusts its copy of the pages and of the attributes for
// a second. Otherwise all nodes see each write at once.
class Inode {
 public:
  using Texts = std::map<std::string, std::string>;
  struct Attributes {
    uint64_t size = 0;
    uint64_t modified = 0;
    uint32_t links = 1;
  };
  struct Lock {
    const Description* owner;
    uint64_t name;
    bool exclusive;
  };

  Inode(uint64_t number, bool caches, bool like_lustre);

  const uint64_t number;
  const uint64_t birth;
  const bool caches;
  const bool like_lustre;
  bool is_folder = false;
  int pool_of_node = -1;  // For a pool's file, whose bytes are that node's PoolMemory.
  uint32_t links = 1;
  uint64_t accessed = 0;
  Texts extended_attributes;
  std::vector<Lock> locks;

  // As the servers have them.
  const std::string& contents() const { return data_; }

  Attributes attributes(int node);
  std::string_view read(int node, uint64_t offset, uint64_t size);
  void write(int node, uint64_t offset, std::string_view bytes);
  void truncate(int node, uint64_t size);
  void allocate(int node, uint64_t end);
  void touch() { set_modified(), accessed = modified_; }

  void send_held_writes(int node);
  void sync(int node);
  void renew_attributes(int node);
  void drop_pages(int node) { clients_.at(node).pages.reset(); }

  // Loses some of what the node has not synced. Each open file on the node is told of that once.
  void fail_write_back(int node);
  uint64_t write_back_failures(int node) const { return clients_.at(node).failures; }
  void cut_power(int node);

 private:
  struct Client {
    std::vector<std::pair<uint64_t, std::string>> held_writes;
    std::vector<Extent> unsynced;
    uint64_t allocated = 0;  // The file is at least this long for good, once the node has synced.
    std::optional<std::string> pages;
    uint64_t pages_expire = 0;
    Attributes attributes;
    uint64_t attributes_expire = 0;
    uint64_t failures = 0;
  };

  void apply(int node, uint64_t offset, std::string_view bytes);
  void make_durable(const Extent& extent);
  void lose_unsynced(int node);
  void set_modified();

  std::string data_;
  std::string durable_;
  uint64_t modified_ = 0;
  std::array<Client, kMostNodes> clients_;
};

// What a descriptor refers to. Its locks go with it.
struct Description {
  Description(std::shared_ptr<Inode> inode, std::string path, int flags, int node);
  ~Description();

  const std::shared_ptr<Inode> inode;
  const std::string path;
  const int flags;
  const int node;
  uint64_t failures_reported;
};

// The file servers' time of day, when simulated time is 0.
inline constexpr uint64_t kEpoch = 1'800'000'000 * kSecond;

}  // namespace pmembb::simulation
