// PnetCDF: fill values, independent mode, nonblocking records, and a header that grows and moves all data.

#include <pnetcdf.h>

#include "tests/clients/client.h"

#define CALL(call) EXPECT((call) == NC_NOERR)

enum { kRecords = 3 };
enum { kFilled, kSeries, kLate };  // variables, in the order of their definition

static void DefineVariable(int file, const char* name, int dimension_count, const int* dimensions) {
  int variable;
  CALL(ncmpi_def_var(file, name, NC_INT, dimension_count, dimensions, &variable));
  CALL(ncmpi_def_var_fill(file, variable, 0, &(int){kFill}));
}

static void WriteRecords(int file) {
  CALL(ncmpi_buffer_attach(file, sizeof(int) * kRecords * kCells));
  for (int record = 0; record < kRecords; ++record) {
    CALL(ncmpi_bput_vara_int(file, kSeries, (MPI_Offset[]){record, 0, rank * kColumns},
                             (MPI_Offset[]){1, kRows, kColumns}, MyCells(record), NULL));
  }
  CALL(ncmpi_wait_all(file, NC_REQ_ALL, NULL, NULL));
  CALL(ncmpi_buffer_detach(file));
}

static void WriteIndependently(int file, int variable, int rows) {
  CALL(ncmpi_begin_indep_data(file));
  CALL(ncmpi_put_vara_int(file, variable, (MPI_Offset[]){0, rank * kColumns}, (MPI_Offset[]){rows, kColumns},
                          MyCells(kRecords + variable)));
  CALL(ncmpi_end_indep_data(file));
  MPI_Barrier(MPI_COMM_WORLD);
}

static void GrowHeader(int file, const int* table_dimensions) {
  MPI_Offset before, after;
  CALL(ncmpi_inq_varoffset(file, kFilled, &before));
  CALL(ncmpi_redef(file));
  CALL(ncmpi_put_att_int(file, NC_GLOBAL, "long", NC_INT, kCells, (const int[kCells]){1, 2, 3}));
  DefineVariable(file, "late", 2, table_dimensions);
  CALL(ncmpi_enddef(file));
  CALL(ncmpi_inq_varoffset(file, kFilled, &after));
  EXPECT(after > before);
}

static void ExpectContents(int file) {
  static int cells[kCells];
  const MPI_Offset count[] = {1, kRows, kColumns};
  MPI_Offset start[] = {0, 0, Opposite() * kColumns};
  for (int record = 0; record < kRecords; ++record) {
    start[0] = record;
    CALL(ncmpi_get_vara_int_all(file, kSeries, start, count, cells));
    ExpectOppositeCells(cells, record, kRows);
  }
  CALL(ncmpi_begin_indep_data(file));
  CALL(ncmpi_get_vara_int(file, kFilled, start + 1, count + 1, cells));
  ExpectOppositeCells(cells, kRecords + kFilled, kRows / 2);
  CALL(ncmpi_get_vara_int(file, kLate, start + 1, count + 1, cells));
  ExpectOppositeCells(cells, kRecords + kLate, kRows / 3);
  CALL(ncmpi_end_indep_data(file));
}

int main(void) {
  Start();
  int file, dimensions[3];
  CALL(ncmpi_create(MPI_COMM_WORLD, "client.nc", NC_CLOBBER | NC_64BIT_DATA, MPI_INFO_NULL, &file));
  CALL(ncmpi_def_dim(file, "time", NC_UNLIMITED, &dimensions[0]));
  CALL(ncmpi_def_dim(file, "row", kRows, &dimensions[1]));
  CALL(ncmpi_def_dim(file, "column", ranks * kColumns, &dimensions[2]));
  DefineVariable(file, "filled", 2, dimensions + 1);
  DefineVariable(file, "series", 3, dimensions);
  CALL(ncmpi_enddef(file));
  MPI_Barrier(MPI_COMM_WORLD);
  WriteIndependently(file, kFilled, kRows / 2);
  WriteRecords(file);
  GrowHeader(file, dimensions + 1);
  MPI_Barrier(MPI_COMM_WORLD);
  WriteIndependently(file, kLate, kRows / 3);
  ExpectContents(file);
  CALL(ncmpi_close(file));

  CALL(ncmpi_open(MPI_COMM_WORLD, "client.nc", NC_NOWRITE, MPI_INFO_NULL, &file));
  ExpectContents(file);
  CALL(ncmpi_close(file));
  return MPI_Finalize();
}
