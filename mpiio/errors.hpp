#pragma once

#include <mpi.h>

#include "base/error.hpp"

namespace pmembb {

int error_class(const Error& error);

// The border with C: runs `work`, and returns MPI_SUCCESS or the class of what it throws.
template <typename Work>
int guarded(Work&& work) noexcept {
  try {
    work();
    return MPI_SUCCESS;
  } catch (const std::exception&) {
    Error error = Error::current();
    error.tell();
    return error_class(error);
  }
}

// Ends the job after a failure that the program could not be told of.
[[noreturn]] void abort_job(const Error& error);

}  // namespace pmembb
