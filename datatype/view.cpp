#include "datatype/view.hpp"

#include "base/units.hpp"
#include "rma/communicator.hpp"

namespace pmembb {

View::View(int64_t displacement, MPI_Datatype etype, MPI_Datatype filetype, bool external, bool writable)
    : start_(displacement), external_(external), contiguous_(false) {
  const auto form = external ? Datatype::Form::kExternal : Datatype::Form::kNative;
  const Datatype tile = Datatype::of(filetype, form);
  const uint64_t tile_size = tile.layout->size();
  etype_size_ = Datatype::of(etype, form).layout->size();
  MPI_Aint first = 0;
  MPI_Aint reach = 0;
  check(PMPI_Type_get_true_extent(filetype, &first, &reach));

  if (displacement < 0) throw Error(Cause::kBadArgument, "the view's displacement is negative");
  if (etype_size_ == 0) throw Error(Cause::kBadType, "the view's etype is empty");
  if (tile_size % etype_size_ != 0) throw Error(Cause::kBadType, "the view's filetype is not made of whole etypes");
  size_ = 0;
  if (tile_size == 0) return;
  if (first < 0) throw Error(Cause::kBadType, "the view's filetype reaches backwards");
  // The standard forbids both, but PnetCDF makes such filetypes and never goes past their first copy.
  only_one_tile_ = tile.extent <= 0 || (writable && static_cast<uint64_t>(tile.extent) < tile_size);
  const uint64_t room = INT64_MAX - displacement;
  if (static_cast<uint64_t>(first + reach) > room)
    throw Error(Cause::kBadArgument, "the view ends past the largest offset");
  tiles_ =
      tile.repeated(only_one_tile_ ? 1 : std::min((room - first - reach) / tile.extent + 1, INT64_MAX / tile_size));
  size_ = tiles_.size();
  if (tiles_.is_contiguous()) {
    start_ = offset_of(0);
    contiguous_ = true;
  }
}

void View::refuse_range() const {
  if (empty()) throw Error(Cause::kBadArgument, "the view's filetype is empty");
  if (only_one_tile_) {
    throw Error(Cause::kBadType, "the access reaches a second copy of the view's filetype, which overlaps the first")
        .worth_telling();
  }
  throw Error(Cause::kBadArgument, "the access ends past the largest offset");
}

FileOffset View::offset_of(uint64_t position) const {
  FileOffset offset = start_;
  if (empty()) return offset;
  check_range(position, 1);
  walk(position, 1, [&](const Pattern& pattern) {
    offset = pattern.start;
    return false;
  });
  return offset;
}

uint64_t View::position_from(FileOffset offset) const {
  uint64_t low = 0;
  for (uint64_t high = size_; low < high;) {
    const uint64_t middle = low + (high - low) / 2;
    if (offset_of(middle) < offset) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return round_up(low, etype_size_);
}

}  // namespace pmembb
