#include "rma/node_memory.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include "base/descriptor.hpp"
#include "base/host.hpp"

namespace pmembb {

NodeMemory::NodeMemory(const Communicator& comm, const std::string& name, size_t size) : start_(nullptr, {size}) {
  const std::string path = "/pmembb-" + name;
  const auto own = failure_of([&] {
    const auto fail = [&](int reason) { throw Error::system("cannot create shared memory", path, reason); };
    if (size > resource_limit(RLIMIT_FSIZE)) fail(EFBIG);  // Rather than SIGXFSZ.
    const Descriptor memory(shm_open(path.c_str(), O_RDWR | O_CREAT, S_IRUSR | S_IWUSR));
    if (!memory) fail(errno);
    if (const int reason = posix_fallocate(memory.get(), 0, static_cast<off_t>(size))) fail(reason);
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
    if (address == MAP_FAILED) fail(errno);
    start_.reset(static_cast<std::byte*>(address));
  });
  const auto failure = failure_of([&] { comm.share_failure(own); });
  shm_unlink(path.c_str());
  if (failure) throw Error(*failure);
}

void NodeMemory::Unmap::operator()(std::byte* start) const { munmap(start, size); }

}  // namespace pmembb
