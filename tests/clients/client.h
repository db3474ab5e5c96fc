// What the clients in C share. Each writes a file in the current folder, reads it back, and aborts on a wrong value.
#pragma once

#include <mpi.h>
#include <stdio.h>

#define EXPECT(condition)                                                      \
  do {                                                                         \
    if (!(condition)) {                                                        \
      fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition); \
      MPI_Abort(MPI_COMM_WORLD, 1);                                            \
    }                                                                          \
  } while (0)

// Each rank owns kColumns columns of a table of kRows rows, so that the ranks' data is interleaved in the file.
enum { kRows = 96, kColumns = 125, kCells = kRows * kColumns, kFill = -7 };

static int rank;
static int ranks;

static inline void Start(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

// With ranks placed on two nodes by halves, a rank of the other node.
static inline int Opposite(void) { return (rank + ranks / 2) % ranks; }

static inline int Cell(int owner, int version, int index) { return (version * ranks + owner) * kCells + index; }

// This rank's columns. Valid until the next call.
static inline const int* MyCells(int version) {
  static int cells[kCells];
  for (int i = 0; i < kCells; ++i) cells[i] = Cell(rank, version, i);
  return cells;
}

// `cells` are the opposite rank's columns, of which it wrote the first `rows` rows.
static inline void ExpectOppositeCells(const int* cells, int version, int rows) {
  for (int i = 0; i < kCells; ++i) EXPECT(cells[i] == (i < rows * kColumns ? Cell(Opposite(), version, i) : kFill));
}
