// Parallel HDF5: metadata that overflows its cache, fill values, and chunked, compressed data. Never calls H5Fflush.

#include <hdf5.h>

#include "tests/clients/client.h"

enum { kGroups = 400, kAttributeLength = 2000, kLeastCacheFlushes = 8 };

static long independent_writes;

// HDF5 writes metadata through this call. Counting them shows that its cache really was flushed.
__attribute__((visibility("default"))) int MPI_File_write_at(MPI_File file, MPI_Offset offset, const void* data,
                                                             int count, MPI_Datatype type, MPI_Status* status) {
  ++independent_writes;
  return PMPI_File_write_at(file, offset, data, count, type, status);
}

static hid_t Checked(hid_t result) {
  EXPECT(result >= 0);
  return result;
}

// The cache is small, so that entries which one rank wrote are evicted and read again by the others.
static hid_t FileAccess(void) {
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  Checked(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
  H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  Checked(H5Pget_mdc_config(access, &cache));
  cache.set_initial_size = 1;
  cache.initial_size = cache.min_size = cache.max_size = 1 << 20;
  Checked(H5Pset_mdc_config(access, &cache));
  return access;
}

static const char* GroupName(int group) {
  static char name[32];
  snprintf(name, sizeof name, "group%d", group);
  return name;
}

static void WriteAttribute(hid_t attribute, int value) {
  int values[kAttributeLength];
  for (int i = 0; i < kAttributeLength; ++i) values[i] = value + i;
  Checked(H5Awrite(attribute, H5T_NATIVE_INT, values));
  Checked(H5Aclose(attribute));
}

static void CreateGroups(hid_t file) {
  const hid_t space = H5Screate_simple(1, (hsize_t[]){kAttributeLength}, NULL);
  int flushes = 0;
  for (int g = 0; g < kGroups; ++g) {
    const long before = independent_writes;
    const hid_t group = Checked(H5Gcreate(file, GroupName(g), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    WriteAttribute(H5Acreate(group, "values", H5T_NATIVE_INT, space, H5P_DEFAULT, H5P_DEFAULT), g);
    Checked(H5Gclose(group));
    flushes += independent_writes > before;
  }
  EXPECT(flushes >= kLeastCacheFlushes);
  H5Sclose(space);
}

// Expects each attribute to start at its group's number plus `shift`, and raises it by one if `rewrite`.
static void VisitGroups(hid_t file, int shift, int rewrite) {
  for (int g = 0; g < kGroups; ++g) {
    const hid_t group = Checked(H5Gopen(file, GroupName(g), H5P_DEFAULT));
    const hid_t attribute = H5Aopen(group, "values", H5P_DEFAULT);
    int values[kAttributeLength];
    Checked(H5Aread(attribute, H5T_NATIVE_INT, values));
    for (int i = 0; i < kAttributeLength; ++i) EXPECT(values[i] == g + shift + i);
    if (rewrite) {
      WriteAttribute(attribute, g + shift + 1);
    } else {
      Checked(H5Aclose(attribute));
    }
    Checked(H5Gclose(group));
  }
}

static void CreateTable(hid_t file, const char* name, int compressed) {
  const hid_t space = H5Screate_simple(2, (hsize_t[]){kRows, ranks * kColumns}, NULL);
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  Checked(H5Pset_fill_value(creation, H5T_NATIVE_INT, &(int){kFill}));
  Checked(H5Pset_fill_time(creation, H5D_FILL_TIME_ALLOC));
  if (compressed) {
    Checked(H5Pset_chunk(creation, 2, (hsize_t[]){20, 90}));  // ranks share chunks
    Checked(H5Pset_deflate(creation, 1));
  }
  Checked(H5Dclose(H5Dcreate(file, name, H5T_NATIVE_INT, space, H5P_DEFAULT, creation, H5P_DEFAULT)));
  H5Pclose(creation);
  H5Sclose(space);
}

// Writes the first `rows` rows of this rank's columns, or with no `written`, reads the opposite rank's into `read`.
static void Transfer(hid_t file, const char* name, H5FD_mpio_xfer_t mode, hsize_t rows, const int* written, int* read) {
  const hid_t table = Checked(H5Dopen(file, name, H5P_DEFAULT));
  const hsize_t start[] = {0, (written ? rank : Opposite()) * kColumns}, count[] = {rows, kColumns};
  const hid_t in_memory = H5Screate_simple(2, count, NULL), in_file = H5Dget_space(table);
  Checked(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, count, NULL));
  const hid_t transfer = H5Pcreate(H5P_DATASET_XFER);
  Checked(H5Pset_dxpl_mpio(transfer, mode));
  Checked(written ? H5Dwrite(table, H5T_NATIVE_INT, in_memory, in_file, transfer, written)
                  : H5Dread(table, H5T_NATIVE_INT, in_memory, in_file, transfer, read));
  H5Pclose(transfer);
  H5Sclose(in_file);
  H5Sclose(in_memory);
  Checked(H5Dclose(table));
}

static void ExpectTables(hid_t file) {
  static int cells[kCells];
  Transfer(file, "filled", H5FD_MPIO_INDEPENDENT, kRows, NULL, cells);
  ExpectOppositeCells(cells, 0, kRows / 2);
  Transfer(file, "compressed", H5FD_MPIO_COLLECTIVE, kRows, NULL, cells);
  ExpectOppositeCells(cells, 2, kRows - 3);
}

int main(void) {
  Start();
  const hid_t access = FileAccess();
  hid_t file = Checked(H5Fcreate("client.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access));
  CreateGroups(file);
  VisitGroups(file, 0, 1);
  CreateTable(file, "filled", 0);
  Transfer(file, "filled", H5FD_MPIO_INDEPENDENT, kRows / 2, MyCells(0), NULL);
  CreateTable(file, "compressed", 1);
  Transfer(file, "compressed", H5FD_MPIO_COLLECTIVE, kRows / 2, MyCells(1), NULL);
  Transfer(file, "compressed", H5FD_MPIO_COLLECTIVE, kRows - 3, MyCells(2), NULL);
  MPI_Barrier(MPI_COMM_WORLD);
  ExpectTables(file);
  Checked(H5Fclose(file));

  file = Checked(H5Fopen("client.h5", H5F_ACC_RDONLY, access));
  VisitGroups(file, 1, 0);
  ExpectTables(file);
  Checked(H5Fclose(file));
  H5Pclose(access);
  return MPI_Finalize();
}
