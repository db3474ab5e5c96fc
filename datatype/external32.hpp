#pragma once

#include <mpi.h>

#include <cstddef>

#include "datatype/layout.hpp"

// The standard's portable representation: big-endian numbers of fixed sizes.
namespace pmembb {

// For a basic datatype of `size` bytes.
Element element_of(MPI_Datatype type, int size);

// Converts `count` elements. A value that does not fit is an error.
void to_external(const Element& element, const std::byte* native, std::byte* external, uint64_t count);
void to_native(const Element& element, const std::byte* external, std::byte* native, uint64_t count);

}  // namespace pmembb
