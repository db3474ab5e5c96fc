#pragma once

// Open MPI's internal headers, made fit for C++. They and the differences between its release series end here, in
// open_mpi.cpp, and in accelerator_4.cpp and accelerator_5.cpp.

#include <mpi.h>
#include <ompi_config.h>

#include <cmath>
#include <complex>
#include <map>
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
#else
#include <opal/class/opal_hash_table.h>
#define opal_hash_table_get_value_ptr(table, key, size, value) \
  opal_hash_table_get_value_ptr(table, key, size, (void**)(value))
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
#include <ompi/mca/pml/base/base.h>
#include <ompi/mca/coll/base/base.h>
#include <ompi/message/message.h>
#include <ompi/win/win.h>
#include <opal/mca/btl/base/base.h>
#include <opal/mca/base/mca_base_pvar.h>
#include <opal/mca/base/mca_base_vari.h>
#include <opal/runtime/opal.h>
#include <opal/runtime/opal_progress.h>
#if OMPI_MAJOR_VERSION < 5
#include <opal/runtime/opal_params.h>
#else
#include <opal/mca/accelerator/base/base.h>
#endif
}
// clang-format on

#include "rma/cluster.hpp"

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

// Empty if the running Open MPI has the series and the structures that this build is for. Otherwise what to tell the
// user.
std::string build_mismatch();

// Whether the user has selected this component by name.
bool named();

// The MCA parameters in the environment and in the parameter files, whether or not anyone has declared them.
std::map<std::string, std::string> parameters_set();
// The same for a process that does not start MPI.
std::map<std::string, std::string> parameters_before_start();

// With the network interfaces that it has been told to use. For after MPI_Init.
MpiLibrary library();

// For a send that ends only once it is received, and so can order ranks against the direction of the news.
void note_synchronous_send();

// Lets windows fall back on messages between nodes, where only the site's configuration file forbids it.
void allow_software_windows(int thread_level);

// MPI_Init for a program that runs a Job of its own, and so does without the components.
void start_without_components();

// Adds the components that naming pmembb has filtered out to those that Open MPI chooses from.
void load_stock_components();

std::vector<std::pair<std::string, std::string>> entries_of(opal_info_t* info);

// What Open MPI notes for itself in a file's info from MPI_File_set_info, unknown keys included. 4.1 would report those
// notes, as they were typed, in place of the values in force.
class InfoNotes {
 public:
  explicit InfoNotes(opal_info_t* info) : info_(info) {}
  InfoNotes(const InfoNotes&) = delete;
  ~InfoNotes() { reveal(); }

  // For the end of a subscriber's callback: entries that are added from now until `take` stay out of sight.
  void hide();
  // Removes the notes, and returns their keys.
  std::vector<std::string> take();

 private:
  void reveal();

  opal_info_t* info_;
  opal_list_item_t anchor_{};                 // Stands in as the list's last entry, though no entry leads to it.
  opal_list_item_t* last_visible_ = nullptr;  // Null unless hiding.
};

// The rank in MPI_COMM_WORLD of a peer, or -1 for a process of another job.
int world_rank(MPI_Comm comm, int peer);
// Whether all processes of an intracommunicator are this job's.
bool within_job(MPI_Comm comm);

}  // namespace pmembb::open_mpi
