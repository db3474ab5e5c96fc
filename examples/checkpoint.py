"""A checkpoint loop with h5py, whose files drain while it computes. It needs an h5py that was built with MPI.

    mpiexec --mca io pmembb -n 4 python3 -m mpi4py checkpoint.py
"""

import h5py
import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

STEPS, ROWS, COLUMNS = 3, 256, 128


def write_checkpoint(step: int, field: NDArray[np.float64], world: MPI.Intracomm, hints: MPI.Info) -> None:
    """Returns when the data is persistent in the node's log. The real file is whole by the end of MPI_Finalize."""
    with h5py.File(f"checkpoint.{step}.h5", "w", driver="mpio", comm=world, info=hints) as file:
        file.attrs["step"] = step
        dataset = file.create_dataset("field", (ROWS, COLUMNS * world.size), field.dtype)
        with dataset.collective:
            dataset[:, COLUMNS * world.rank:COLUMNS * (world.rank + 1)] = field


def main() -> None:
    world = MPI.COMM_WORLD
    hints = MPI.Info.Create()
    hints.Set("pmembb_drain", "background")
    hints.Set("pmembb_drain_rate", "500M")  # leaves the network some room for the computation
    field = np.zeros((ROWS, COLUMNS))  # this rank's columns of the global field
    random = np.random.default_rng(seed=world.rank)
    for step in range(STEPS):
        field += random.normal(size=field.shape)
        write_checkpoint(step, field, world, hints)
    hints.Free()


if __name__ == "__main__":
    main()
