// The subarray as one PnetCDF variable, moved collectively.

#include <pnetcdf.h>

#include <stdexcept>

#include "bench/interface.hpp"

namespace pmembb::bench {
namespace {

void Check(int status) {
  if (status != NC_NOERR) throw std::runtime_error(ncmpi_strerror(status));
}

std::array<MPI_Offset, 3> Widen(const std::array<int, 3>& sizes) { return {sizes[0], sizes[1], sizes[2]}; }

class Pnetcdf final : public Interface {
 public:
  Pnetcdf(const Options& options, MPI_Info hints) : sync_(options.sync), hints_(hints) {}

  void Write(const Layout& layout, const std::byte* data) override {
    const Share& share = layout.shares.front();
    const auto& [whole, part, start] = *share.subarray;
    int file = 0;
    int variable = 0;
    std::array<int, 3> axes{};
    Check(ncmpi_create(MPI_COMM_WORLD, share.path.c_str(), NC_CLOBBER | NC_64BIT_DATA, hints_, &file));
    Check(ncmpi_def_dim(file, "z", whole[0], axes.data()));
    Check(ncmpi_def_dim(file, "y", whole[1], &axes[1]));
    Check(ncmpi_def_dim(file, "x", whole[2], &axes[2]));
    Check(ncmpi_def_var(file, "field", NC_UBYTE, 3, axes.data(), &variable));
    Check(ncmpi__enddef(file, 0, kLibraryHeaderSize, 0, 4));
    Check(ncmpi_put_vara_uchar_all(file, variable, Widen(start).data(), Widen(part).data(),
                                   reinterpret_cast<const unsigned char*>(data)));
    if (sync_) Check(ncmpi_sync(file));
    Check(ncmpi_close(file));
  }

  void Read(const Layout& layout, std::byte* data) override {
    const Share& share = layout.shares.front();
    int file = 0;
    Check(ncmpi_open(MPI_COMM_WORLD, share.path.c_str(), NC_NOWRITE, hints_, &file));
    Check(ncmpi_get_vara_uchar_all(file, 0, Widen(share.subarray->start).data(), Widen(share.subarray->part).data(),
                                   reinterpret_cast<unsigned char*>(data)));
    Check(ncmpi_close(file));
  }

 private:
  bool sync_;
  MPI_Info hints_;
};

}  // namespace

std::unique_ptr<Interface> MakePnetcdf(const Options& options, MPI_Info hints) {
  return std::make_unique<Pnetcdf>(options, hints);
}

}  // namespace pmembb::bench
