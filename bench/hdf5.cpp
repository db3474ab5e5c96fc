// The subarray as one contiguous HDF5 dataset, moved collectively.

#include <hdf5.h>

#include <stdexcept>

#include "bench/interface.hpp"

namespace pmembb::bench {
namespace {

constexpr const char* kDataset = "field";

template <typename Result>
Result check(Result result) {
  if (result < 0) throw std::runtime_error("an HDF5 call failed");
  return result;
}

class Id {
 public:
  explicit Id(hid_t id) : id_(check(id)) {}
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;
  ~Id() { H5Idec_ref(id_); }

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

std::array<hsize_t, 3> widen(const std::array<int, 3>& sizes) {
  return {static_cast<hsize_t>(sizes[0]), static_cast<hsize_t>(sizes[1]), static_cast<hsize_t>(sizes[2])};
}

struct Selection {
  explicit Selection(const Subarray& array)
      : in_memory(H5Screate_simple(3, widen(array.part).data(), nullptr)),
        in_file(H5Screate_simple(3, widen(array.whole).data(), nullptr)) {
    check(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, widen(array.start).data(), nullptr, widen(array.part).data(),
                              nullptr));
  }

  Id in_memory;
  Id in_file;
};

class Hdf5 final : public Interface {
 public:
  Hdf5(const Options& options, MPI_Info hints) : sync_(options.sync) {
    check(H5Pset_fapl_mpio(access_, MPI_COMM_WORLD, hints));
    check(H5Pset_alignment(access_, kLibraryHeaderSize, kLibraryHeaderSize));
    check(H5Pset_dxpl_mpio(transfer_, H5FD_MPIO_COLLECTIVE));
  }

  void write(const Layout& layout, const std::byte* data) override {
    const Share& share = layout.shares.front();
    const Selection selection(*share.subarray);
    const Id file(H5Fcreate(share.path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access_));
    const Id set(
        H5Dcreate2(file, kDataset, H5T_NATIVE_UCHAR, selection.in_file, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    if (H5Dget_offset(set) != kLibraryHeaderSize) throw std::runtime_error("hdf5 needs a dataset of 4 KiB or more");
    check(H5Dwrite(set, H5T_NATIVE_UCHAR, selection.in_memory, selection.in_file, transfer_, data));
    if (sync_) check(H5Fflush(file, H5F_SCOPE_GLOBAL));
  }

  void read(const Layout& layout, std::byte* data) override {
    const Share& share = layout.shares.front();
    const Selection selection(*share.subarray);
    const Id file(H5Fopen(share.path.c_str(), H5F_ACC_RDONLY, access_));
    const Id set(H5Dopen2(file, kDataset, H5P_DEFAULT));
    check(H5Dread(set, H5T_NATIVE_UCHAR, selection.in_memory, selection.in_file, transfer_, data));
  }

 private:
  bool sync_;
  Id access_{H5Pcreate(H5P_FILE_ACCESS)};
  Id transfer_{H5Pcreate(H5P_DATASET_XFER)};
};

}  // namespace

std::unique_ptr<Interface> make_hdf5(const Options& options, MPI_Info hints) {
  return std::make_unique<Hdf5>(options, hints);
}

}  // namespace pmembb::bench
