"""mpi4py at its default thread level: a strided write, nonblocking reads, and threads that share a handle."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
OPPOSITE = (WORLD.rank + WORLD.size // 2) % WORLD.size
BLOCKS, BLOCK = 64, 125
TABLE_BYTES = 8 * BLOCKS * BLOCK * WORLD.size


def blocks_of(rank):
    return np.arange(BLOCKS * BLOCK, dtype="i8").reshape(BLOCKS, BLOCK) * WORLD.size + rank


def offset_of(rank, block):
    return 8 * BLOCK * (block * WORLD.size + rank)


def expect_opposite_blocks(file, table):
    found = np.empty((BLOCKS, BLOCK), dtype="i8")
    MPI.Request.Waitall([file.Iread_at(table * TABLE_BYTES + offset_of(OPPOSITE, block), found[block])
                         for block in range(BLOCKS)])
    np.testing.assert_equal(found, blocks_of(OPPOSITE))


assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
mine = blocks_of(WORLD.rank)
file = MPI.File.Open(WORLD, "client.dat", MPI.MODE_CREATE | MPI.MODE_RDWR)
strided = MPI.INT64_T.Create_vector(BLOCKS, BLOCK, BLOCK * WORLD.size).Commit()
file.Set_view(offset_of(WORLD.rank, 0), MPI.INT64_T, strided)
strided.Free()
file.Write_all(mine)
file.Set_view()
WORLD.Barrier()
expect_opposite_blocks(file, 0)

with ThreadPoolExecutor(3) as threads:
    list(threads.map(lambda block: file.Write_at(TABLE_BYTES + offset_of(WORLD.rank, block), mine[block]),
                     range(BLOCKS)))
WORLD.Barrier()
expect_opposite_blocks(file, 1)
file.Close()
