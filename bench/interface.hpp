#pragma once

#include <mpi.h>

#include <cstddef>
#include <filesystem>
#include <memory>

#include "bench/layout.hpp"

namespace pmembb::bench {

// A way to store a checkpoint and to get it back. All ranks call `write` and `read` together, and each call runs from
// open to close. A failure throws or aborts the job.
class Interface {
 public:
  virtual ~Interface() = default;

  virtual void write(const Layout& layout, const std::byte* data) = 0;
  virtual void read(const Layout& layout, std::byte* data) = 0;

  // Deletes this rank's own files, and on rank 0 the shared ones.
  virtual void remove(const Layout& layout) {
    for (const Share& share : layout.shares) {
      if ((share.exclusive || layout.rank == 0) && std::filesystem::is_regular_file(share.path)) {
        MPI_File_delete(share.path.c_str(), MPI_INFO_NULL);
      }
    }
  }

  // For once every rank has called `remove`.
  virtual void finish_removing(const Layout& /*layout*/) {}
};

// `hints` outlives the interface. `layout` is the largest that this rank will write.
std::unique_ptr<Interface> make_mpi_io(const Options& options, MPI_Info hints);
std::unique_ptr<Interface> make_hdf5(const Options& options, MPI_Info hints);
std::unique_ptr<Interface> make_pnetcdf(const Options& options, MPI_Info hints);
std::unique_ptr<Interface> make_copy_limit(const Layout& layout);
std::unique_ptr<Interface> make_disk_limit(const Layout& layout);
std::unique_ptr<Interface> make_get_baseline(const Layout& layout);

}  // namespace pmembb::bench
