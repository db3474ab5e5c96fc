// Two ranks that go on using MPI after main has returned, when the libraries' own exit handlers have run.
//   after_main FILE destructor|atexit single|multiple
// FILE is half written in main. Afterwards it is finished and closed, FILE.late is written, and MPI is finalized.
// In both files, the byte at each offset is that offset modulo 251.

#include <mpi.h>

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr int kRanks = 2;
constexpr int kPiece = 200;
constexpr int kHalf = 1000 * kPiece;  // of one rank's bytes

int own_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

// The ranks get alternating pieces, so that each write is a burst.
MPI_File open_interleaved(const std::string& path) {
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_Datatype piece = MPI_DATATYPE_NULL;
  MPI_Datatype filetype = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(kPiece, MPI_BYTE, &piece);
  MPI_Type_create_resized(piece, 0, kRanks * kPiece, &filetype);
  MPI_Type_commit(&filetype);
  MPI_File_set_view(file, own_rank() * kPiece, MPI_BYTE, filetype, "native", MPI_INFO_NULL);
  MPI_Type_free(&filetype);
  MPI_Type_free(&piece);
  return file;
}

void write_half(MPI_File file, int half) {
  const int rank = own_rank();
  std::vector<unsigned char> data;
  for (int position = half * kHalf; position < (half + 1) * kHalf; ++position) {
    data.push_back(((position / kPiece * kRanks + rank) * kPiece + position % kPiece) % 251);
  }
  MPI_File_write_at(file, half * kHalf, data.data(), kHalf, MPI_BYTE, MPI_STATUS_IGNORE);
}

struct Checkpoint {
  std::string path;
  MPI_File file = MPI_FILE_NULL;

  void finish() {
    write_half(file, 1);
    MPI_File_close(&file);
    MPI_File late = open_interleaved(path + ".late");
    write_half(late, 0);
    write_half(late, 1);
    MPI_File_close(&late);
    MPI_Finalize();
  }

  ~Checkpoint() {
    if (file != MPI_FILE_NULL) finish();
  }
};

Checkpoint checkpoint;

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  // Handlers run in reverse, so this one follows all that MPI_Init registers.
  if (std::string_view(argv[2]) == "atexit" && std::atexit([] { checkpoint.finish(); }) != 0) return 1;
  const int wanted = std::string_view(argv[3]) == "multiple" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int granted = 0;
  MPI_Init_thread(&argc, &argv, wanted, &granted);
  if (granted < wanted) return 1;
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  checkpoint.path = argv[1];
  checkpoint.file = open_interleaved(checkpoint.path);
  write_half(checkpoint.file, 0);
}
