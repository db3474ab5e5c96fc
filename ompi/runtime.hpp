#pragma once

#include "ompi/served_file.hpp"

// pmembb's life in a process, from the end of MPI_Init to the start of MPI_Finalize. Thread-safe in between.
namespace pmembb::runtime {

// Null outside that time, where pmembb could not start, and in a forked child.
inline Job* running_job = nullptr;

void end_bursts_now();
// For the hooks: shows everybody what this process has written in `sync` mode. Two loads if that is nothing.
inline void end_bursts() {
  if (running_job != nullptr && running_job->bursts().any()) end_bursts_now();
}

// Collective over MPI_COMM_WORLD. It arranges for its own end.
void start();

// For a call that names a file. Null if pmembb has not started, or could not have its pool. Throws if a parameter is
// wrong. It prints what a job that opens no file is not bothered with.
Job* job();

// Keeps a file until it is closed, or the job ends.
ServedFile* keep(std::unique_ptr<ServedFile> file);
// Does nothing for a file that the end of the job has taken.
void close(MPI_File file);

inline ServedFile* served_file(MPI_File file) { return reinterpret_cast<ServedFile*>(file->f_io_selected_data); }

// Over all files. It still answers after the job has ended.
uint64_t total(Counter counter);

}  // namespace pmembb::runtime
