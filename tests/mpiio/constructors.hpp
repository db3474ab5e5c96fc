// MPI's datatype constructors, with lists where they take arrays.
#pragma once

#include <vector>

#include "tests/support/file.hpp"

namespace pmembb::test {

using Ints = std::vector<int>;
using Addresses = std::vector<MPI_Aint>;
using Types = std::vector<MPI_Datatype>;

inline Type indexed(const Ints& lengths, const Ints& places, MPI_Datatype element = MPI_INT) {
  return Type(MPI_Type_indexed, lengths.size(), lengths.data(), places.data(), element);
}

inline Type struct_of(const Ints& lengths, const Addresses& places, const Types& types) {
  return Type(MPI_Type_create_struct, lengths.size(), lengths.data(), places.data(), types.data());
}

inline Type subarray_of(const Ints& sizes, const Ints& part, const Ints& start, int order,
                        MPI_Datatype element = MPI_INT) {
  return Type(MPI_Type_create_subarray, sizes.size(), sizes.data(), part.data(), start.data(), order, element);
}

// What one process of a grid of 2 x 3 has.
inline Type darray(int process, const Ints& sizes, const Ints& distributions, const Ints& blocks, int order) {
  return Type(MPI_Type_create_darray, 6, process, 2, sizes.data(), distributions.data(), blocks.data(),
              Ints{2, 3}.data(), order, MPI_INT);
}

inline Type vector_of(int count, int length, int stride, MPI_Datatype element = MPI_INT) {
  return Type(MPI_Type_vector, count, length, stride, element);
}

inline Type resized(MPI_Datatype type, MPI_Aint lower_bound, MPI_Aint extent) {
  return Type(MPI_Type_create_resized, type, lower_bound, extent);
}

inline int size_of(MPI_Datatype type) {
  int size = 0;
  MPI_Type_size(type, &size);
  return size;
}

}  // namespace pmembb::test
