// The subarray as one PnetCDF variable, moved collectively.

#include <pnetcdf.h>

#include <stdexcept>

#include "bench/interface.hpp"

namespace pmembb::bench {
namespace {

void check(int status) {
  if (status != NC_NOERR) throw std::runtime_error(ncmpi_strerror(status));
}

std::array<MPI_Offset, 3> as_offsets(const std::array<int, 3>& sizes) { return {sizes[0], sizes[1], sizes[2]}; }

class Pnetcdf final : public Interface {
 public:
  Pnetcdf(const Options& options, MPI_Info hints) : sync_(options.sync), hints_(hints) {}

  void write(const Layout& layout, const std::byte* data) override {
    const Share& share = layout.shares.front();
    const auto& [whole, part, start] = *share.subarray;
    int file = 0;
    int variable = 0;
    std::array<int, 3> axes{};
    check(ncmpi_create(MPI_COMM_WORLD, share.path.c_str(), NC_CLOBBER | NC_64BIT_DATA, hints_, &file));
    check(ncmpi_def_dim(file, "z", whole[0], axes.data()));
    check(ncmpi_def_dim(file, "y", whole[1], &axes[1]));
    check(ncmpi_def_dim(file, "x", whole[2], &axes[2]));
    check(ncmpi_def_var(file, "field", NC_UBYTE, 3, axes.data(), &variable));
    check(ncmpi__enddef(file, 0, kLibraryHeaderSize, 0, 4));
    check(ncmpi_put_vara_uchar_all(file, variable, as_offsets(start).data(), as_offsets(part).data(),
                                   reinterpret_cast<const unsigned char*>(data)));
    if (sync_) check(ncmpi_sync(file));
    check(ncmpi_close(file));
  }

  void read(const Layout& layout, std::byte* data) override {
    const Share& share = layout.shares.front();
    int file = 0;
    check(ncmpi_open(MPI_COMM_WORLD, share.path.c_str(), NC_NOWRITE, hints_, &file));
    check(ncmpi_get_vara_uchar_all(file, 0, as_offsets(share.subarray->start).data(),
                                   as_offsets(share.subarray->part).data(), reinterpret_cast<unsigned char*>(data)));
    check(ncmpi_close(file));
  }

 private:
  bool sync_;
  MPI_Info hints_;
};

}  // namespace

std::unique_ptr<Interface> make_pnetcdf(const Options& options, MPI_Info hints) {
  return std::make_unique<Pnetcdf>(options, hints);
}

}  // namespace pmembb::bench
