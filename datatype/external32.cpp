#include "datatype/external32.hpp"

#include <bit>
#include <cfloat>
#include <cstring>
#include <initializer_list>

#include "rma/communicator.hpp"

namespace pmembb {
namespace {

static_assert(std::endian::native == std::endian::little);

#if LDBL_MANT_DIG == 113
using Quadruple = long double;
#else
using Quadruple = __float128;
#endif

bool is_one_of(MPI_Datatype type, std::initializer_list<MPI_Datatype> types) {
  return std::ranges::find(types, type) != types.end();
}

// What stands in the bytes that external32 lacks, given the most significant one that it has.
std::byte extension(const Element& element, std::byte top) {
  return element.kind == Element::kSigned && top >= std::byte{0x80} ? std::byte{0xff} : std::byte{0};
}

template <typename Word>
void swap_all(const std::byte* source, std::byte* target, uint64_t count) {
  for (uint64_t i = 0; i < count; ++i) {
    Word word;
    std::memcpy(&word, source + i * sizeof word, sizeof word);
    word = static_cast<Word>(__builtin_bswap64(word) >> (64 - 8 * sizeof word));
    std::memcpy(target + i * sizeof word, &word, sizeof word);
  }
}

// The common elements, which only change their byte order.
bool convert_quickly(const Element& element, const std::byte* source, std::byte* target, uint64_t count) {
  if (element.kind == Element::kRaw) {
    std::memcpy(target, source, count);
  } else if (element.size == 4 && element.external_size == 4) {
    swap_all<uint32_t>(source, target, count);
  } else if (element.size == 8 && element.external_size == 8) {
    swap_all<uint64_t>(source, target, count);
  } else {
    return false;
  }
  return true;
}

}  // namespace

Element element_of(MPI_Datatype type, int size) {
  if (size <= 1) return {};
  if (type == MPI_LONG) return {Element::kSigned, sizeof(long), 4};
  if (type == MPI_UNSIGNED_LONG) return {Element::kUnsigned, sizeof(long), 4};
  if (type == MPI_WCHAR) return {Element::kUnsigned, sizeof(wchar_t), 2};
  if (is_one_of(type, {MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX})) {
    return {Element::kLongDouble, sizeof(long double), sizeof(Quadruple)};
  }
  int unused = 0;
  int combiner = 0;
  int length = 0;
  std::string name(MPI_MAX_OBJECT_NAME, '\0');
  check(PMPI_Type_get_envelope(type, &unused, &unused, &unused, &combiner));
  check(PMPI_Type_get_name(type, name.data(), &length));
  // Which of the sized Fortran types exist depends on the compiler, so these go by name.
  const bool two_numbers =
      combiner == MPI_COMBINER_F90_COMPLEX || name.starts_with("MPI_2") || name.find("COMPLEX") != std::string::npos;
  const auto width = static_cast<uint8_t>(two_numbers ? size / 2 : size);
  return {Element::kUnsigned, width, width};
}

void to_external(const Element& element, const std::byte* native, std::byte* external, uint64_t count) {
  if (convert_quickly(element, native, external, count)) return;
  for (; count != 0; --count, native += element.size, external += element.external_size) {
    if (element.kind == Element::kLongDouble) {
      long double value = 0;
      std::memcpy(&value, native, sizeof value);
      std::ranges::reverse_copy(std::bit_cast<std::array<std::byte, sizeof(Quadruple)>>(Quadruple{value}), external);
      continue;
    }
    std::reverse_copy(native, native + element.external_size, external);
    const std::byte rest = extension(element, external[0]);
    if (std::any_of(native + element.external_size, native + element.size, [&](std::byte b) { return b != rest; })) {
      throw Error(Cause::kConversion, "a value does not fit the {} bytes that external32 gives its type",
                  element.external_size)
          .worth_telling();
    }
  }
}

void to_native(const Element& element, const std::byte* external, std::byte* native, uint64_t count) {
  if (convert_quickly(element, external, native, count)) return;
  for (; count != 0; --count, native += element.size, external += element.external_size) {
    std::reverse_copy(external, external + element.external_size, native);
    std::fill(native + element.external_size, native + element.size, extension(element, external[0]));
    if (element.kind == Element::kLongDouble) {
      Quadruple wide = 0;
      std::memcpy(&wide, native, sizeof wide);
      const auto value = static_cast<long double>(wide);
      std::memcpy(native, &value, sizeof value);
    }
  }
}

}  // namespace pmembb
