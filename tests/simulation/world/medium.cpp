// The pool's medium.

#include <cstring>

#include "base/error.hpp"
#include "tests/simulation/world/system_call.hpp"

namespace pmembb {
namespace simulation {
namespace {

class SimulatedMedium : public Medium {
 public:
  explicit SimulatedMedium(PoolMemory& memory) : Medium(memory.bytes(), world->hardware.medium), memory_(memory) {}

  void stream(std::byte* target, const std::byte* source, size_t size) override {
    std::memcpy(target, source, size);
    if (kind() == MediumKind::kFsdax) memory_.flush(target, size);
  }

  void flush(const void* start, size_t size) override {
    if (kind() == MediumKind::kDisk) {
      const int error = world->begin_call("msync", 0, {EIO});
      if (error != 0) throw Error::system("cannot write back the pool", "pool", error).worth_telling();
    }
    if (persistent()) memory_.flush(start, size);
    if (kind() == MediumKind::kDisk) memory_.fence();
  }

  void fence() override {
    scheduler->step(StepKind::kFence);
    memory_.fence();
  }

  bool reserve(std::span<std::byte> /*page*/) override { return world->begin_call("reserve", 0, {ENOSPC}) == 0; }
  void fault_in(std::span<std::byte> /*range*/) override {}

 private:
  PoolMemory& memory_;
};

}  // namespace

// The linker puts this around Geometry's constructor. Pools of a few segments fill up within a short run.
void construct_geometry(Geometry*, uint64_t, const Shape&) asm("__real__ZN6pmembb8GeometryC1EmRKNS_5ShapeE");
void construct_small_geometry(Geometry*, uint64_t, const Shape&) asm("__wrap__ZN6pmembb8GeometryC1EmRKNS_5ShapeE");

void construct_small_geometry(Geometry* geometry, uint64_t pool_size, const Shape& shape) {
  construct_geometry(geometry, pool_size, shape);
  geometry->segment_count = world->hardware.segments;
}

}  // namespace simulation

std::unique_ptr<Medium> Medium::map(const Descriptor& /*file*/, const std::string& path) {
  if (const int error = simulation::world->begin_call("mmap", 0, {ENOMEM}))
    throw Error::system("cannot map", path, error);
  return std::make_unique<simulation::SimulatedMedium>(simulation::world->node().memory);
}

}  // namespace pmembb
