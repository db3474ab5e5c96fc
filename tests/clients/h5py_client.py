"""h5py: fill values, independent and collective writes, compression, and a dataset that grows after a reopen."""

import h5py
import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
OPPOSITE = (WORLD.rank + WORLD.size // 2) % WORLD.size
ROWS, COLUMNS, FILL = 96, 125, -7
SHAPE = (ROWS, COLUMNS * WORLD.size)


def cells_of(rank):
    return np.arange(ROWS * COLUMNS, dtype="i4").reshape(ROWS, COLUMNS) * WORLD.size + rank


def columns_of(rank):
    return slice(rank * COLUMNS, (rank + 1) * COLUMNS)


def append_table(series):
    series.resize(len(series) + ROWS, axis=0)
    with series.collective:
        series[-ROWS:, columns_of(WORLD.rank)] = cells_of(WORLD.rank)


with h5py.File("client.h5", "w", driver="mpio", comm=WORLD) as file:
    file.attrs["ranks"] = WORLD.size
    filled = file.create_dataset("filled", SHAPE, "i4", fillvalue=FILL)
    filled[::2, columns_of(WORLD.rank)] = cells_of(WORLD.rank)[::2]
    append_table(file.create_dataset("series", (0, SHAPE[1]), "i4", maxshape=(None, SHAPE[1]), chunks=(20, 90),
                                     compression="gzip"))

with h5py.File("client.h5", "r+", driver="mpio", comm=WORLD) as file:
    append_table(file["series"])

with h5py.File("client.h5", "r", driver="mpio", comm=WORLD) as file:
    np.testing.assert_equal(file["filled"][::2, columns_of(OPPOSITE)], cells_of(OPPOSITE)[::2])
    np.testing.assert_equal(file["filled"][1::2], FILL)
    np.testing.assert_equal(file["series"][:, columns_of(OPPOSITE)], np.tile(cells_of(OPPOSITE), (2, 1)))
