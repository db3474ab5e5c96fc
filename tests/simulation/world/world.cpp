#include "tests/simulation/world/world.hpp"

#include <cstring>

#include "logstore/pool/pool_file.hpp"

namespace pmembb::simulation {

World::World(const Hardware& hardware) : hardware(hardware) {
  Dice& dice = scheduler->dice();
  for (Node& node : nodes) {
    node.booted_at = -dice.magnitude(46);
    node.clock_error = static_cast<int64_t>(dice.magnitude(32)) * dice.among({-1, 1});
    node.drift = static_cast<int64_t>(dice.below(401)) - 200;
  }
  for (const char* folder : {kDataFolder, kPoolFolder, kDefaultPoolDirectory}) create(folder)->is_folder = true;
}

uint64_t World::monotonic_time() {
  const uint64_t elapsed = scheduler->now() - node().booted_at;
  return elapsed + static_cast<int64_t>(elapsed) * node().drift / 1'000'000;
}

uint64_t World::time_of_day() { return kEpoch + scheduler->now() + node().clock_error; }

std::shared_ptr<Inode> World::find(const std::string& path) const {
  const auto place = names.find(path.ends_with("/.") ? path.substr(0, path.size() - 2) : path);
  return place == names.end() ? nullptr : place->second;
}

std::shared_ptr<Inode> World::create(const std::string& path) {
  auto place = hardware.like_lustre ? inodes.end() : std::ranges::find_if(inodes, &std::weak_ptr<Inode>::expired);
  if (place == inodes.end()) place = inodes.emplace(place);
  const bool shared = path.starts_with(kDataFolder);
  const auto inode =
      std::make_shared<Inode>(place - inodes.begin() + 1, shared && hardware.caches, shared && hardware.like_lustre);
  if (path.ends_with(".pool")) inode->pool_of_node = scheduler->process().node;
  *place = inode;
  return names[path] = inode;
}

void World::remove(const std::string& path) { names.extract(path).mapped()->links = 0; }

std::shared_ptr<Inode> World::pool_file(int node) const {
  const auto place = std::ranges::find(names, node, [](const auto& name) { return name.second->pool_of_node; });
  return place == names.end() ? nullptr : place->second;
}

void World::cut_power(uint32_t chosen, bool destroys_pools) {
  for (int index = 0; index < hardware.nodes; ++index) {
    if ((chosen >> index & 1) == 0) continue;
    scheduler->trace("node{} loses power", index);
    Node& node = nodes.at(index);
    ++node.boot;
    node.booted_at = scheduler->now();
    node.shared_memory.clear();
    for (const auto& known : inodes) {
      const auto inode = known.lock();
      if (inode && inode->pool_of_node < 0) inode->cut_power(index);
    }
    if (!destroys_pools) {
      node.memory.cut_power();
    } else {
      std::erase_if(names, [&](const auto& name) { return name.second->pool_of_node == index; });
    }
  }
  scheduler->kill_all([&](const Process& process) { return process.job >= 0 && (chosen >> process.node & 1) != 0; });
}

int World::begin_call(std::string_view name, uint64_t time, std::initializer_list<int> errors) {
  time == 0 ? scheduler->spend(500) : scheduler->sleep(time + scheduler->dice().below(time));
  scheduler->step(StepKind::kCall);
  int& calls_to_fail = scheduler->process().calls_to_fail;
  if (calls_to_fail == 0 || errors.size() == 0) return 0;
  --calls_to_fail;
  const int error = scheduler->dice().among(errors);
  scheduler->trace("{} fails: {}", name, strerrorname_np(error));
  return error;
}

int add_descriptor(std::shared_ptr<Description> description) {
  auto& descriptors = scheduler->process().descriptors;
  auto place = std::ranges::find(descriptors, nullptr);
  if (place == descriptors.end()) place = descriptors.emplace(place);
  *place = std::move(description);
  return static_cast<int>(place - descriptors.begin());
}

const std::shared_ptr<Description>& description_of(int descriptor) {
  const auto& descriptors = scheduler->process().descriptors;
  if (std::cmp_greater_equal(descriptor, descriptors.size()) || descriptor < 0 || !descriptors[descriptor]) {
    violation(fmt::format("bad descriptor: {}", descriptor));
  }
  return descriptors[descriptor];
}

}  // namespace pmembb::simulation
