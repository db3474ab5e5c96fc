// A planted ordering fault, linked into a second copy of the model test through MPI's profiling interface.
//
// Each rank's latest independent write lands once more, just before that rank's next independent read, as if a drain
// had been late with it. That changes nothing unless a later write has overlapped it.
#include <mpi.h>

#include <optional>
#include <string>

namespace {

struct Write {
  MPI_File file;
  MPI_Offset offset;
  std::string bytes;
};

std::optional<Write> late;

}  // namespace

int MPI_File_write_at(MPI_File file, MPI_Offset offset, const void* data, int count, MPI_Datatype type,
                      MPI_Status* status) {
  late = Write{file, offset, std::string(static_cast<const char*>(data), count)};
  return PMPI_File_write_at(file, offset, data, count, type, status);
}

int MPI_File_read_at(MPI_File file, MPI_Offset offset, void* data, int count, MPI_Datatype type, MPI_Status* status) {
  if (late) {
    PMPI_File_write_at(late->file, late->offset, late->bytes.data(), late->bytes.size(), MPI_BYTE, MPI_STATUS_IGNORE);
  }
  late.reset();
  return PMPI_File_read_at(file, offset, data, count, type, status);
}

// After these calls the write would land elsewhere, or nowhere, which is a cruder fault.

int MPI_File_set_view(MPI_File file, MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype,
                      const char* datarep, MPI_Info info) {
  late.reset();
  return PMPI_File_set_view(file, displacement, etype, filetype, datarep, info);
}

int MPI_File_close(MPI_File* file) {
  late.reset();
  return PMPI_File_close(file);
}
