#include "datatype/datatype.hpp"

#include <array>
#include <mutex>
#include <optional>

#include "datatype/external32.hpp"
#include "rma/communicator.hpp"

namespace pmembb {
namespace {

using Form = Datatype::Form;

// Puts copies of datatypes together, and keeps their bounds.
class Builder {
 public:
  void add(int64_t offset, uint64_t count, int64_t stride, const Datatype& part) {
    if (count == 0) return;
    layout_->append(offset, count, stride, part.layout);
    const int64_t span = static_cast<int64_t>(count - 1) * stride;
    lower_ = std::min(lower_, offset + part.lower_bound + std::min<int64_t>(span, 0));
    upper_ = std::max(upper_, offset + part.lower_bound + part.extent + std::max<int64_t>(span, 0));
  }
  void add(int64_t offset, uint64_t count, const Datatype& part) { add(offset, count, part.extent, part); }

  Datatype build() const { return lower_ > upper_ ? Datatype{layout_} : Datatype{layout_, lower_, upper_ - lower_}; }
  Datatype build(int64_t extent) const { return {layout_, 0, extent}; }

 private:
  std::shared_ptr<Layout> layout_ = std::make_shared<Layout>();
  int64_t lower_ = INT64_MAX;
  int64_t upper_ = INT64_MIN;
};

Datatype contiguous(uint64_t count, const Datatype& part) {
  Builder builder;
  builder.add(0, count, part);
  return builder.build();
}

Datatype decode(MPI_Datatype type, Form form);

Datatype decode_basic(MPI_Datatype type, Form form) {
  int size = 0;
  check(PMPI_Type_size(type, &size));
  const std::array<std::array<MPI_Datatype, 2>, 5> pairs{{{MPI_FLOAT_INT, MPI_FLOAT},
                                                          {MPI_DOUBLE_INT, MPI_DOUBLE},
                                                          {MPI_LONG_INT, MPI_LONG},
                                                          {MPI_SHORT_INT, MPI_SHORT},
                                                          {MPI_LONG_DOUBLE_INT, MPI_LONG_DOUBLE}}};
  for (const auto& [pair, value_type] : pairs) {
    if (type != pair) continue;
    const Datatype value = decode(value_type, form);
    Builder builder;
    builder.add(0, 1, value);
    builder.add(form == Form::kExternal ? value.extent : std::max<int64_t>(value.extent, alignof(int)), 1,
                decode(MPI_INT, form));
    return builder.build();
  }
  const Element element = form == Form::kNative ? Element{} : element_of(type, size);
  const uint64_t length = form == Form::kExternal ? size / element.size * element.external_size : size;
  auto layout = std::make_shared<Layout>();
  layout->append({0, length, 0, 1, form == Form::kTyped ? element : Element{}});
  return {layout, 0, static_cast<int64_t>(length)};
}

// Builds an array from its fastest dimension outwards. `select` adds a dimension's chosen rows.
template <typename Select>
Datatype decode_array(std::span<const int> sizes, int order, Datatype row, Select&& select) {
  for (size_t step = 0; step < sizes.size(); ++step) {
    const size_t dimension = order == MPI_ORDER_C ? sizes.size() - 1 - step : step;
    Builder builder;
    select(builder, dimension, row);
    row = builder.build(sizes[dimension] * row.extent);
  }
  return row;
}

Datatype decode_darray(std::span<const int> integers, const Datatype& element) {
  const size_t dimensions = integers[2];
  const auto list = [&](size_t which) { return integers.subspan(3 + which * dimensions, dimensions); };
  const auto sizes = list(0), distributions = list(1), arguments = list(2), processes = list(3);
  return decode_array(sizes, integers.back(), element, [&](Builder& builder, size_t dimension, const Datatype& row) {
    int64_t rank = integers[1];  // The grid of processes is in row-major order, whatever the array's.
    for (size_t later = dimension + 1; later < dimensions; ++later) rank /= processes[later];
    const int64_t size = sizes[dimension];
    const bool whole = distributions[dimension] == MPI_DISTRIBUTE_NONE;
    const int64_t sharers = whole ? 1 : processes[dimension];
    const int64_t by_default = distributions[dimension] == MPI_DISTRIBUTE_CYCLIC ? 1 : (size + sharers - 1) / sharers;
    const int64_t block = whole || arguments[dimension] == MPI_DISTRIBUTE_DFLT_DARG ? by_default : arguments[dimension];
    const int64_t first = rank % sharers * block;
    const int64_t cycle = sharers * block;
    if (first >= size) return;
    const int64_t full = (size - first + cycle - block) / cycle;
    builder.add(first * row.extent, full, cycle * row.extent, contiguous(block, row));
    const int64_t rest = first + full * cycle;
    builder.add(rest * row.extent, std::max<int64_t>(size - rest, 0), row);
  });
}

Datatype construct(int combiner, std::span<const int> integers, std::span<const MPI_Aint> addresses,
                   std::span<const Datatype> parts) {
  Builder builder;
  const size_t count = integers.empty() ? 0 : integers[0];
  switch (combiner) {
    case MPI_COMBINER_DUP:
      return parts[0];
    case MPI_COMBINER_RESIZED:
      return {parts[0].layout, addresses[0], addresses[1]};
    case MPI_COMBINER_CONTIGUOUS:
      return contiguous(count, parts[0]);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
      builder.add(0, integers[1] == 0 ? 0 : count, addresses.empty() ? integers[2] * parts[0].extent : addresses[0],
                  contiguous(integers[1], parts[0]));
      return builder.build();
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_STRUCT:
      for (size_t i = 0; i < count; ++i) {
        const bool one_length = combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
        const Datatype& part = parts[combiner == MPI_COMBINER_STRUCT ? i : 0];
        const int64_t offset = addresses.empty() ? integers.last(count)[i] * part.extent : addresses[i];
        builder.add(offset, integers[one_length ? 1 : 1 + i], part);
      }
      return builder.build();
    case MPI_COMBINER_SUBARRAY:
      return decode_array(integers.subspan(1, count), integers.back(), parts[0],
                          [&](Builder& rows, size_t dimension, const Datatype& row) {
                            rows.add(integers[1 + 2 * count + dimension] * row.extent, integers[1 + count + dimension],
                                     row);
                          });
    case MPI_COMBINER_DARRAY:
      return decode_darray(integers, parts[0]);
    default:
      throw Error(Cause::kBadType, "a datatype was made by the unknown constructor {}", combiner).worth_telling();
  }
}

struct Envelope {
  explicit Envelope(MPI_Datatype type) {
    check(PMPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner));
  }
  bool is_basic() const {
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
  }

  int integers = 0, addresses = 0, types = 0, combiner = 0;
};

Datatype decode_derived(MPI_Datatype type, const Envelope& envelope, Form form) {
  std::vector<int> integers(envelope.integers);
  std::vector<MPI_Aint> addresses(envelope.addresses);
  std::vector<MPI_Datatype> types(envelope.types);
  check(PMPI_Type_get_contents(type, envelope.integers, envelope.addresses, envelope.types, integers.data(),
                               addresses.data(), types.data()));
  std::vector<Datatype> parts;
  const auto failure = failure_of([&] {
    for (size_t i = 0; i < types.size(); ++i) {
      parts.push_back(i != 0 && types[i] == types[i - 1] ? parts.back() : decode(types[i], form));
    }
  });
  for (MPI_Datatype& part : types) {
    if (!Envelope(part).is_basic()) PMPI_Type_free(&part);
  }
  if (failure) throw Error(*failure);
  return construct(envelope.combiner, integers, addresses, parts);
}

Datatype decode(MPI_Datatype type, Form form) {
  const Envelope envelope(type);
  Datatype decoded = envelope.is_basic() ? decode_basic(type, form) : decode_derived(type, envelope, form);
  if (form != Form::kExternal) {
    // MPI has the last word on bounds, which alignment and markers may have moved.
    MPI_Aint lower_bound = 0;
    MPI_Aint extent = 0;
    check(PMPI_Type_get_extent(type, &lower_bound, &extent));
    decoded = {decoded.layout, lower_bound, extent};
  }
  return decoded;
}

using Decoded = std::array<std::optional<Datatype>, 3>;  // By form.

int create_key() {
  int key = MPI_KEYVAL_INVALID;
  const auto release = [](MPI_Datatype, int, void* decoded, void*) {
    delete static_cast<Decoded*>(decoded);
    return MPI_SUCCESS;
  };
  check(PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, release, &key, nullptr));
  return key;
}

}  // namespace

Datatype Datatype::of(MPI_Datatype type, Form form) {
  if (Envelope(type).is_basic()) return decode(type, form);
  static const int key = create_key();
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  Decoded* decoded = nullptr;
  int found = 0;
  check(PMPI_Type_get_attr(type, key, &decoded, &found));
  if (found == 0) {
    auto fresh = std::make_unique<Decoded>();
    check(PMPI_Type_set_attr(type, key, fresh.get()));
    decoded = fresh.release();
  }
  auto& known = decoded->at(static_cast<size_t>(form));
  if (!known) known = decode(type, form);
  return *known;
}

bool Datatype::is_predefined(MPI_Datatype type) { return Envelope(type).is_basic(); }

Layout Datatype::repeated(uint64_t count) const {
  Layout copies;
  copies.append(0, count, extent, layout);
  return copies;
}

}  // namespace pmembb
