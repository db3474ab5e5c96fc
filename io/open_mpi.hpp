#pragma once

// Open MPI's internal headers, made fit for C++. They and the differences between its release series end here and in
// open_mpi.cpp.

#include <mpi.h>
#include <ompi_config.h>

#include <cmath>
#include <complex>
#include <string>
#include <utility>
#include <vector>

#undef BEGIN_C_DECLS
#undef END_C_DECLS
#define BEGIN_C_DECLS
#define END_C_DECLS

// clang-format off
extern "C" {
#if OMPI_MAJOR_VERSION < 5
#include <opal/threads/thread_usage.h>
#undef OPAL_THREAD_COMPARE_EXCHANGE_STRONG_PTR
#define OPAL_THREAD_COMPARE_EXCHANGE_STRONG_PTR(x, y, z) \
  opal_thread_compare_exchange_strong_ptr((volatile intptr_t*)(x), (void**)(y), (void*)(z))
#endif
#include <ompi/request/request.h>
#include <ompi/communicator/communicator.h>
#include <ompi/datatype/ompi_datatype.h>
#include <ompi/file/file.h>
#include <ompi/mca/coll/coll.h>
#include <ompi/mca/hook/hook.h>
#include <ompi/mca/io/io.h>
#include <ompi/mca/io/base/base.h>
#include <ompi/mca/osc/base/base.h>
#include <ompi/mca/pml/pml.h>
#include <opal/mca/base/mca_base_pvar.h>
#include <opal/runtime/opal.h>
#include <opal/runtime/opal_progress.h>
}
// clang-format on

namespace pmembb::open_mpi {

#if OMPI_MAJOR_VERSION < 5
using InfoText = char*;
#define PMEMBB_COLL_VERSION MCA_COLL_BASE_VERSION_2_0_0
#else
using InfoText = const char*;
#define PMEMBB_COLL_VERSION MCA_COLL_BASE_VERSION_2_4_0
#endif

// Such as "Open MPI v4.1.4".
std::string running_version();

// Empty if the running Open MPI is of the series that this build is for. Otherwise what to tell the user.
std::string series_mismatch();

// Whether the user has selected this component by name.
bool named();

// Lets windows fall back on messages between nodes, where only the site's configuration file forbids it.
void allow_software_windows(int thread_level);

// MPI_Init for a program that runs a Job of its own, and so does without the components.
void start_without_components();

// Adds the components that naming pmembb has filtered out to those that Open MPI chooses from.
void load_stock_components();

std::vector<std::pair<std::string, std::string>> entries_of(opal_info_t* info);
// Removes and returns the keys that Open MPI has noted for itself from MPI_File_set_info, unknown ones included.
std::vector<std::string> take_ignored_keys(opal_info_t* info);

// For a subscriber's callback that does not take the value as it was typed, which 4.1 would go on to publish all the
// same. Has the callback for `next_key` called next, with `next_value`, so that it can publish again. That callback
// must first call `end_follow_up`.
void follow_up(InfoText key, const std::string& next_key, const std::string& next_value);
void end_follow_up(InfoText key);

// The rank in MPI_COMM_WORLD of a peer, or -1 for a process of another job.
int world_rank(MPI_Comm comm, int peer);
// Whether all processes of an intracommunicator are this job's.
bool within_job(MPI_Comm comm);

}  // namespace pmembb::open_mpi
