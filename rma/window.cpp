#include "rma/transport.hpp"

namespace pmembb {
namespace {

class Window : public Transport {
 public:
  // `targets` has, for each rank, the one that exposes its pool. Empty if each exposes its own.
  Window(MPI_Win window, std::vector<int> targets) : window_(window), targets_(std::move(targets)) {
    check(PMPI_Win_set_errhandler(window_, MPI_ERRORS_RETURN));
    check(PMPI_Win_lock_all(MPI_MODE_NOCHECK, window_));
  }
  ~Window() override {
    PMPI_Win_unlock_all(window_);
    PMPI_Win_free(&window_);
  }

  static std::unique_ptr<Window> create(const Communicator& world, Pool& pool, std::vector<int> targets) {
    const bool exposes = targets.empty() || targets[world.rank()] == world.rank();
    MPI_Win window = MPI_WIN_NULL;
    uint64_t failed = PMPI_Win_create(pool.address(LogOffset{0}), exposes ? pool.geometry().size : 0, 1, MPI_INFO_NULL,
                                      world.get(), &window) != MPI_SUCCESS;
    world.reduce({&failed, 1}, MPI_MAX);
    return failed != 0 ? nullptr : std::make_unique<Window>(window, std::move(targets));
  }

  // Open MPI names a window after the component that serves it.
  bool built_on_messages() const {
    std::array<char, MPI_MAX_OBJECT_NAME> name{};
    int length = 0;
    check(PMPI_Win_get_name(window_, name.data(), &length));
    return std::string_view(name.data()).starts_with("pt2pt");
  }

  std::string_view name() const override { return targets_.empty() ? "software" : "rdma"; }

  void get(int rank, const PoolAccess& access, void* target) override {
    const auto [token, offset, size] = access;
    check(PMPI_Get(target, size, MPI_BYTE, exposer(rank), static_cast<MPI_Aint>(offset), size, MPI_BYTE, window_));
  }

  void wait(int rank) override { check(PMPI_Win_flush(exposer(rank), window_)); }

 private:
  int exposer(int rank) const { return targets_.empty() ? rank : targets_[rank]; }

  MPI_Win window_;
  std::vector<int> targets_;
};

}  // namespace

std::unique_ptr<Transport> make_window(const Communicator& world, Pool& pool, std::vector<int> leaders, bool has_nics) {
  // A NIC needs the pool registered only once. Software needs every rank to expose it, so that a reader can choose one
  // that is in the same call.
  if (has_nics) {
    auto window = Window::create(world, pool, std::move(leaders));
    if (!window || !window->built_on_messages()) return window;
  }
  return Window::create(world, pool, {});
}

}  // namespace pmembb
