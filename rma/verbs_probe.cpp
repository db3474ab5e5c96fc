#include "rma/verbs_probe.hpp"

#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <sys/resource.h>

#include <memory>
#include <system_error>

#include "base/units.hpp"

namespace pmembb {
namespace {

template <auto kRelease, typename T>
auto owned(T* object) {
  return std::unique_ptr<T, decltype([](T* held) { kRelease(held); })>(object);
}

bool has_active_port(ibv_context* context) {
  ibv_device_attr device{};
  if (ibv_query_device(context, &device) != 0) return false;
  for (int number = 1; number <= device.phys_port_cnt; ++number) {
    if (ibv_port_attr port{}; ibv_query_port(context, number, &port) == 0 && port.state == IBV_PORT_ACTIVE) return true;
  }
  return false;
}

std::string explain(int number, size_t size) {
  rlimit limit{};
  if (number == EOPNOTSUPP) return "pages of a file system cannot be pinned, which takes devdax or tmpfs";
  if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur < size) {
    return fmt::format("the memlock limit of {} is below the pool's {}", format_bytes(limit.rlim_cur),
                       format_bytes(size));
  }
  return std::generic_category().message(number);
}

}  // namespace

VerbsProbe probe_verbs(std::span<std::byte> memory) {
  int count = 0;
  const auto devices = owned<ibv_free_device_list>(ibv_get_device_list(&count));
  for (int index = 0; devices && index < count; ++index) {
    const auto context = owned<ibv_close_device>(ibv_open_device(devices.get()[index]));
    if (!context || !has_active_port(context.get())) continue;
    const auto domain = owned<ibv_dealloc_pd>(ibv_alloc_pd(context.get()));
    constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    const auto region =
        owned<ibv_dereg_mr>(domain ? ibv_reg_mr(domain.get(), memory.data(), memory.size(), kAccess) : nullptr);
    std::string problem = region ? "" : explain(errno, memory.size());
    return {ibv_get_device_name(context->device), std::move(problem)};
  }
  return {};
}

}  // namespace pmembb
