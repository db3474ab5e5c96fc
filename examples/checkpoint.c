// A checkpoint loop whose files drain while it computes. It deletes a checkpoint only once the next one is whole on
// the parallel file system.
//
//   mpicc checkpoint.c -o checkpoint
//   mpiexec --mca io pmembb -n 4 ./checkpoint

#include <mpi.h>
#include <stdio.h>

enum { kSteps = 4, kRows = 256, kColumns = 128 };

// This rank's columns of the global field.
static double field[kRows][kColumns];

static void Compute(int rank) {
  for (int row = 0; row < kRows; ++row) {
    for (int column = 0; column < kColumns; ++column) field[row][column] += row + 0.5 * (rank * kColumns + column);
  }
}

static const char* PathOf(int step) {
  static char path[32];
  snprintf(path, sizeof path, "checkpoint.%d", step);
  return path;
}

// Returns when the data is persistent in the node's log. The drain goes on behind the program.
static MPI_File BeginCheckpoint(int step, MPI_Datatype my_columns) {
  MPI_Info hints;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "pmembb_drain", "background");
  MPI_Info_set(hints, "pmembb_consistency", "mpi");  // no rank reads or overwrites what another wrote
  MPI_File file;
  MPI_File_open(MPI_COMM_WORLD, PathOf(step), MPI_MODE_CREATE | MPI_MODE_WRONLY, hints, &file);
  MPI_Info_free(&hints);
  MPI_File_set_view(file, 0, MPI_DOUBLE, my_columns, "native", MPI_INFO_NULL);
  MPI_File_write_all(file, field, kRows * kColumns, MPI_DOUBLE, MPI_STATUS_IGNORE);
  MPI_File_sync(file);
  return file;
}

// Returns when the real file is whole and synced: at once, if the computation took longer than the drain.
static void FinishCheckpoint(MPI_File file) {
  MPI_Info command;
  MPI_Info_create(&command);
  MPI_Info_set(command, "pmembb_flush", "wait");
  MPI_File_set_info(file, command);
  MPI_Info_free(&command);
  MPI_File_close(&file);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);  // by default, file errors are only returned
  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Datatype my_columns;
  MPI_Type_create_subarray(2, (int[]){kRows, ranks * kColumns}, (int[]){kRows, kColumns}, (int[]){0, rank * kColumns},
                           MPI_ORDER_C, MPI_DOUBLE, &my_columns);
  MPI_Type_commit(&my_columns);

  for (int step = 0; step < kSteps; ++step) {
    MPI_File file = BeginCheckpoint(step, my_columns);
    Compute(rank);
    FinishCheckpoint(file);
    if (rank == 0 && step > 0) MPI_File_delete(PathOf(step - 1), MPI_INFO_NULL);
  }

  MPI_Type_free(&my_columns);
  return MPI_Finalize();
}
