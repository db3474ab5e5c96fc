#pragma once

#include <mpi.h>

#include "datatype/layout.hpp"

namespace pmembb {

// What pmembb needs to know of an MPI datatype.
struct Datatype {
  enum class Form {
    kNative,
    kTyped,     // As in memory, with the elements that external32 must convert.
    kExternal,  // As in a file in external32.
  };

  std::shared_ptr<const Layout> layout;
  int64_t lower_bound = 0;
  int64_t extent = 0;

  // Decodes `type` through the standard's calls, once: the result is kept as an attribute of it.
  static Datatype of(MPI_Datatype type, Form form);

  // Such a type is never duplicated or freed.
  static bool is_predefined(MPI_Datatype type);

  // `count` of them, one after the other.
  Layout repeated(uint64_t count) const;
};

}  // namespace pmembb
