#pragma once

#include "logstore/pool/medium.hpp"
#include "tests/simulation/world/inode.hpp"
#include "tests/simulation/world/pool_memory.hpp"

namespace pmembb::simulation {

// What a scenario's cluster is made of.
struct Hardware {
  int nodes = 1;
  MediumKind medium = MediumKind::kTmpfs;
  uint32_t segments = 0;  // In each pool.
  bool has_nics = false;
  bool caches = false;  // The file system's clients do, as Inode describes.
  bool has_attributes = true;
  bool agents_start = true;
  // Times have a resolution of a second, files have stripes, and the even nodes have attributes in any case.
  bool like_lustre = false;

  bool has_attributes_on(int node) const { return has_attributes || (like_lustre && node % 2 == 0); }
};

struct Node {
  uint64_t boot = 1;
  uint64_t booted_at = 0;
  int64_t clock_error = 0;  // Of the time of day.
  int64_t drift = 0;        // In millionths.
  PoolMemory memory;
  std::map<std::string, std::shared_ptr<Inode>> shared_memory;
};

// The nodes and the file system of the run under way.
struct World {
  static constexpr const char* kDataFolder = "/data";
  static constexpr const char* kPoolFolder = "/pool";

  explicit World(const Hardware& hardware);

  Node& node() { return nodes.at(scheduler->process().node); }
  uint64_t monotonic_time();
  uint64_t time_of_day();

  // Null if nothing has that name.
  std::shared_ptr<Inode> find(const std::string& path) const;
  std::shared_ptr<Inode> create(const std::string& path);
  void remove(const std::string& path);
  // Null if the node has no pool.
  std::shared_ptr<Inode> pool_file(int node) const;

  // Kills the processes of the nodes in a set of bits, and restarts those. Does not return on one of them.
  void cut_power(uint32_t chosen, bool destroys_pools);

  // For the start of a call that can fail: takes its time, lets a mishap strike, and returns 0 or one of `errors`.
  int begin_call(std::string_view name, uint64_t time, std::initializer_list<int> errors);

  const Hardware hardware;
  std::array<Node, kMostNodes> nodes;
  std::map<std::string, std::shared_ptr<Inode>> names;
  std::vector<std::weak_ptr<Inode>>
      inodes;  // By number. A number is used again once its file has gone, except on Lustre.

  std::function<void(const std::string&)> on_stderr;
  std::function<void(const Inode&)> on_lost_write_back;
};

inline World* world = nullptr;

// Gives the current process a descriptor, and finds it again.
int add_descriptor(std::shared_ptr<Description> description);
const std::shared_ptr<Description>& description_of(int descriptor);

}  // namespace pmembb::simulation
