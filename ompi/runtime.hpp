#pragma once

#include "mpiio/handle.hpp"

// pmembb's life in a process, from the end of MPI_Init to the start of MPI_Finalize. Thread-safe in between.
namespace pmembb::runtime {

// The MCA parameters' storage, in the order of the settings table.
std::vector<char*>& parameter_texts();

// Collective over MPI_COMM_WORLD. It arranges for its own end.
void start();

// Null if pmembb has not started, or could not have its default pool. Throws what made the user's settings unusable.
Job* job();

// Keeps a handle until it is closed, or the job ends.
Handle* keep(std::unique_ptr<Handle> handle);
// Does nothing for a handle that the end of the job has taken.
void close(MPI_File file);

inline Handle* handle_of(MPI_File file) { return reinterpret_cast<Handle*>(file->f_io_selected_data); }

// Over all files. It still answers after the job has ended.
uint64_t total(Counter counter);

}  // namespace pmembb::runtime
