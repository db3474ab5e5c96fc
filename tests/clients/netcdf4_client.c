// netCDF-4: a variable written independently over its fill values, and a compressed series that grows after a reopen.

#include <netcdf.h>
#include <netcdf_par.h>

#include "tests/clients/client.h"

#define CALL(call) EXPECT((call) == NC_NOERR)

enum { kRecords = 4 };

static int Variable(int file, const char* name, int access) {
  int variable;
  CALL(nc_inq_varid(file, name, &variable));
  CALL(nc_var_par_access(file, variable, access));
  return variable;
}

static int Create(void) {
  int file, dimensions[3], variable;
  CALL(nc_create_par("client.nc", NC_NETCDF4, MPI_COMM_WORLD, MPI_INFO_NULL, &file));
  CALL(nc_def_dim(file, "time", NC_UNLIMITED, &dimensions[0]));
  CALL(nc_def_dim(file, "row", kRows, &dimensions[1]));
  CALL(nc_def_dim(file, "column", ranks * kColumns, &dimensions[2]));
  CALL(nc_def_var(file, "filled", NC_INT, 2, dimensions + 1, &variable));
  CALL(nc_def_var_fill(file, variable, NC_FILL, &(int){kFill}));
  CALL(nc_def_var(file, "series", NC_INT, 3, dimensions, &variable));
  CALL(nc_def_var_deflate(file, variable, NC_SHUFFLE, 1, 1));
  CALL(nc_enddef(file));
  return file;
}

static void WriteRecords(int file, int first, int end) {
  const int series = Variable(file, "series", NC_COLLECTIVE);
  for (int record = first; record < end; ++record) {
    CALL(nc_put_vara_int(file, series, (size_t[]){record, 0, rank * kColumns}, (size_t[]){1, kRows, kColumns},
                         MyCells(record)));
  }
}

static void ExpectContents(int file) {
  static int cells[kCells];
  const size_t count[] = {1, kRows, kColumns};
  size_t start[] = {0, 0, Opposite() * kColumns};
  CALL(nc_get_vara_int(file, Variable(file, "filled", NC_INDEPENDENT), start + 1, count + 1, cells));
  ExpectOppositeCells(cells, kRecords, kRows / 2);
  for (int record = 0; record < kRecords; ++record) {
    start[0] = record;
    CALL(nc_get_vara_int(file, Variable(file, "series", NC_COLLECTIVE), start, count, cells));
    ExpectOppositeCells(cells, record, kRows);
  }
}

int main(void) {
  Start();
  int file = Create();
  CALL(nc_put_vara_int(file, Variable(file, "filled", NC_INDEPENDENT), (size_t[]){0, rank * kColumns},
                       (size_t[]){kRows / 2, kColumns}, MyCells(kRecords)));
  WriteRecords(file, 0, kRecords / 2);
  CALL(nc_close(file));

  CALL(nc_open_par("client.nc", NC_WRITE, MPI_COMM_WORLD, MPI_INFO_NULL, &file));
  WriteRecords(file, kRecords / 2, kRecords);
  ExpectContents(file);
  CALL(nc_close(file));
  return MPI_Finalize();
}
