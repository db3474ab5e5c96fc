#include "rma/nic.hpp"

#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>

#include <list>

#include "base/bytes.hpp"
#include "base/host.hpp"
#include "base/worker.hpp"
#include "rma/connection.hpp"
#include "rma/port.hpp"

namespace pmembb {
namespace {

constexpr uint32_t kFabricVersion = FI_VERSION(1, 9);
constexpr int kOneSecond = 1000;

// The rest of libfabric is reached through the objects that these return.
#define FABRIC(name) reinterpret_cast<decltype(&(name))>(fabric_function(#name))

void* fabric_function(const char* name) {
  static void* const library = dlopen("libfabric.so.1", RTLD_NOW);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) throw Error(Cause::kIo, "cannot load libfabric.so.1 on {}", host_name());
  return function;
}

std::string fabric_error(int64_t code) { return FABRIC(fi_strerror)(static_cast<int>(std::abs(code))); }

void require(int64_t code, std::string_view action) {
  if (code < 0) throw Error(Cause::kIo, "libfabric on {} cannot {}: {}", host_name(), action, fabric_error(code));
}

struct Release {
  void operator()(fi_info* info) const { FABRIC(fi_freeinfo)(info); }
  void operator()(auto* object) const { fi_close(&object->fid); }
};
template <typename T>
using Owned = std::unique_ptr<T, Release>;

// `open` stores the new object through its argument.
template <typename T, typename Open>
Owned<T> opened(std::string_view action, Open&& open) {
  T* object = nullptr;
  require(open(&object), action);
  return Owned<T>(object);
}

struct NicAddress {
  sockaddr_in listener;
  uint64_t region_key;
  uint64_t pool_start;  // What to add to an offset in the pool.
};

// An event, with room for the greeting that a connection request brings.
struct Event {
  uint32_t kind = 0;
  alignas(fi_eq_cm_entry) std::array<char, sizeof(fi_eq_cm_entry) + 256> bytes{};

  const fi_eq_cm_entry& entry() const { return *reinterpret_cast<const fi_eq_cm_entry*>(bytes.data()); }
  Greeting greeting() const { return object_from<Greeting>({&bytes[sizeof(fi_eq_cm_entry)], sizeof(Greeting)}); }
  // Returns a negative code if none has come.
  ssize_t await(fid_eq* queue, int milliseconds) {
    const ssize_t size = fi_eq_sread(queue, &kind, bytes.data(), bytes.size(), milliseconds, 0);
    fi_eq_err_entry error{};
    return size == -FI_EAVAIL && fi_eq_readerr(queue, &error, 0) > 0 ? -error.err : size;
  }
};

// One end of a connection.
struct Endpoint {
  Endpoint(fid_domain* domain, fi_info* info, fid_eq* events) {
    fi_cq_attr attributes{
        .size = info->tx_attr->size + info->rx_attr->size, .format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_UNSPEC};
    completions =
        opened<fid_cq>("make a queue", [&](auto made) { return fi_cq_open(domain, &attributes, made, nullptr); });
    endpoint = opened<fid_ep>("make an endpoint", [&](auto made) { return fi_endpoint(domain, info, made, nullptr); });
    require(fi_ep_bind(endpoint.get(), &events->fid, 0), "bind a queue");
    require(fi_ep_bind(endpoint.get(), &completions->fid, FI_TRANSMIT | FI_RECV), "bind a queue");
    require(fi_enable(endpoint.get()), "enable an endpoint");
  }

  Owned<fid_cq> completions;
  Owned<fid_ep> endpoint;
};

Owned<fid_eq> new_event_queue(fid_fabric* fabric) {
  fi_eq_attr attributes{.flags = FI_WRITE, .wait_obj = FI_WAIT_UNSPEC};
  return opened<fid_eq>("make a queue", [&](auto made) { return fi_eq_open(fabric, &attributes, made, nullptr); });
}

Owned<fid_mr> register_memory(fid_domain* domain, void* start, size_t size, uint64_t access) {
  return opened<fid_mr>("register memory",
                        [&](auto made) { return fi_mr_reg(domain, start, size, access, 0, 0, 0, made, nullptr); });
}

// The verbs devices, or with a `peer` the ways to reach it.
Owned<fi_info> find_devices(const sockaddr_in* peer = nullptr, const fi_info* own = nullptr) {
  const Owned<fi_info> hints(FABRIC(fi_dupinfo)(nullptr));
  hints->caps = FI_RMA | FI_READ | FI_REMOTE_READ;
  hints->addr_format = FI_SOCKADDR_IN;
  hints->ep_attr->type = FI_EP_MSG;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = strdup("verbs");
  if (peer != nullptr) {
    hints->domain_attr->name = strdup(own->domain_attr->name);
    hints->dest_addr = new (malloc(sizeof *peer)) sockaddr_in(*peer);
    hints->dest_addrlen = sizeof *peer;
  }
  return opened<fi_info>("find an RDMA device with an IPv4 address", [&](auto found) {
    return FABRIC(fi_getinfo)(kFabricVersion, nullptr, nullptr, 0, hints.get(), found);
  });
}

class VerbsLink : public Nic::Link {
 public:
  VerbsLink(fid_fabric* fabric, fid_domain* domain, const fi_info* own, const Directory& directory, uint32_t node,
            const NicAddress& address)
      : domain_(domain),
        directory_(directory),
        node_(node),
        address_(address),
        events_(new_event_queue(fabric)),
        end_(domain, find_devices(&address.listener, own).get(), events_.get()) {
    const Greeting greeting = Greeting::to(directory, node);
    require(fi_connect(end_.endpoint.get(), &address.listener, &greeting, sizeof greeting), "connect");
    Event event;
    patiently([&] { return event.await(events_.get(), kOneSecond); });
    if (event.kind != FI_CONNECTED) throw failure(FI_ECONNREFUSED);
  }

  void get(LogOffset offset, void* target, size_t size) override {
    void* const memory = fi_mr_desc(regions_.emplace_back(register_memory(domain_, target, size, FI_READ)).get());
    const uint64_t source = address_.pool_start + static_cast<uint64_t>(offset);
    ssize_t code = 0;
    while ((code = fi_read(end_.endpoint.get(), target, size, memory, 0, source, address_.region_key, this)) ==
           -FI_EAGAIN) {
      complete_one();
    }
    if (code < 0) throw failure(code);
    ++under_way_;
  }

  void wait() override {
    while (under_way_ != 0) complete_one();
    regions_.clear();
  }

 private:
  Error failure(int64_t code) const { return unreachable_agent(directory_, node_, "over RDMA, " + fabric_error(code)); }

  template <typename Await>
  void patiently(Await&& await) const {
    for (int silences = 0; silences < kSecondsOfPatience;) {
      const uint64_t start = nanoseconds();
      const ssize_t code = await();
      if (nanoseconds() - start > kSecond / 2) ++silences;  // A wait may also end early, for nothing.
      if (code > 0) return;
      if (code != -FI_EAGAIN && code != -FI_ETIMEDOUT && code != -FI_EINTR) throw failure(code);
    }
    throw failure(FI_ETIMEDOUT);
  }

  void complete_one() {
    patiently([&] {
      fi_cq_entry done{};
      fi_cq_err_entry error{};
      const ssize_t count = fi_cq_sread(end_.completions.get(), &done, 1, nullptr, kOneSecond);
      return count == -FI_EAVAIL && fi_cq_readerr(end_.completions.get(), &error, 0) > 0 ? -error.err : count;
    });
    --under_way_;
  }

  fid_domain* const domain_;
  const Directory& directory_;
  const uint32_t node_;
  const NicAddress address_;
  std::vector<Owned<fid_mr>> regions_;  // They outlive the endpoint, whose reads land in them.
  Owned<fid_eq> events_;
  Endpoint end_;
  size_t under_way_ = 0;
};

class VerbsNic : public Nic {
 public:
  VerbsNic(Pool& pool, const Directory& directory) : directory_(directory), devices_(find_devices()) {
    for (fi_info* device = devices_.get(); device != nullptr && device_ == nullptr; device = device->next) {
      const auto* address = static_cast<const sockaddr_in*>(device->src_addr);
      const bool local = address == nullptr || ntohl(address->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
      if (!local && (directory.devices().empty() || names(directory.devices(), device->domain_attr->name)))
        device_ = device;
    }
    require(device_ != nullptr ? 0 : -FI_ENODATA, "find the job's RDMA device");
    fabric_ = opened<fid_fabric>("open the fabric",
                                 [&](auto made) { return FABRIC(fi_fabric)(device_->fabric_attr, made, nullptr); });
    domain_ = opened<fid_domain>("open the device",
                                 [&](auto made) { return fi_domain(fabric_.get(), device_, made, nullptr); });
    const Geometry& geometry = pool.geometry();
    pool.note_pages_pinned();
    segments_ = register_memory(domain_.get(), pool.address(geometry.segments),
                                geometry.segment_count * geometry.segment_size, FI_REMOTE_READ);
    events_ = new_event_queue(fabric_.get());
    listener_ =
        opened<fid_pep>("listen", [&](auto made) { return fi_passive_ep(fabric_.get(), device_, made, nullptr); });
    require(fi_pep_bind(listener_.get(), &events_->fid, 0), "listen");
    require(fi_listen(listener_.get()), "listen");
    size_t size = sizeof address_.listener;
    require(fi_getname(&listener_->fid, &address_.listener, &size), "listen");
    address_.region_key = fi_mr_key(segments_.get());
    address_.pool_start = reinterpret_cast<uint64_t>(pool.address(LogOffset{0}));
    worker_.start("pmembb-nic", [this] { accept_peers(); });
  }

  ~VerbsNic() override {
    const fi_eq_entry nothing{};
    fi_eq_write(events_.get(), FI_NOTIFY, &nothing, sizeof nothing, 0);
    worker_.join();
  }

  std::string address() const override { return pack(address_); }

  std::unique_ptr<Link> connect(uint32_t node, std::string_view address) override {
    return std::make_unique<VerbsLink>(fabric_.get(), domain_.get(), device_, directory_, node,
                                       object_from<NicAddress>(address));
  }

 private:
  void accept_peers() {
    while (true) {
      Event event;
      if (event.await(events_.get(), -1) < 0) continue;
      if (event.kind == FI_NOTIFY) return;
      if (event.kind == FI_SHUTDOWN) {
        peers_.remove_if([&](const Endpoint& peer) { return &peer.endpoint->fid == event.entry().fid; });
      }
      if (event.kind != FI_CONNREQ) continue;
      const Owned<fi_info> request(event.entry().info);
      if (!Greeting::to(directory_, directory_.own_node()).matches(event.greeting())) {
        fi_reject(listener_.get(), request->handle, nullptr, 0);
        continue;
      }
      // After a failure, the peer reads by TCP.
      failure_of([&] {
        fi_accept(peers_.emplace_back(domain_.get(), request.get(), events_.get()).endpoint.get(), nullptr, 0);
      });
    }
  }

  const Directory& directory_;
  const Owned<fi_info> devices_;
  fi_info* device_ = nullptr;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_mr> segments_;
  Owned<fid_eq> events_;
  Owned<fid_pep> listener_;
  std::list<Endpoint> peers_;
  NicAddress address_{};
  Worker worker_;
};

}  // namespace

std::unique_ptr<Nic> Nic::open(Pool& pool, const Directory& directory) {
  return std::make_unique<VerbsNic>(pool, directory);
}

}  // namespace pmembb
