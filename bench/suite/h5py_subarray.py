"""pmembb-bench's subarray checkpoint through h5py, run under mpiexec. It verifies every byte and prints JSON."""

import argparse
import json
import os
from collections.abc import Callable

import h5py
import numpy
from mpi4py import MPI

ROWS_IN_PLANE = 128


def time_together(work: Callable[[], None]) -> float:
    MPI.COMM_WORLD.Barrier()
    start = MPI.Wtime()
    work()
    return float(MPI.COMM_WORLD.allreduce(MPI.Wtime() - start, MPI.MAX))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    for name in ("--size", "--transfer", "--warm-ups", "--repetitions"):
        parser.add_argument(name, type=int, required=True)
    options = parser.parse_args()

    world = MPI.COMM_WORLD
    planes, row = options.size // options.transfer // ROWS_IN_PLANE, options.transfer
    block = numpy.s_[:, :, world.rank * row:(world.rank + 1) * row]
    data = numpy.random.default_rng(world.rank).integers(256, size=(planes, ROWS_IN_PLANE, row), dtype=numpy.uint8)
    restored = numpy.empty_like(data)

    def write() -> None:
        with h5py.File(options.file, "w", driver="mpio", comm=world) as file:
            field = file.create_dataset("field", (planes, ROWS_IN_PLANE, row * world.size), data.dtype)
            with field.collective:
                field[block] = data

    def read() -> None:
        with h5py.File(options.file, "r", driver="mpio", comm=world) as file:
            field = file["field"]
            with field.collective:
                field.read_direct(restored, block)

    writes, reads = [], []
    for _ in range(options.warm_ups + options.repetitions):
        data += 1
        if world.rank == 0 and os.path.exists(options.file):
            MPI.File.Delete(options.file)
        writes.append(time_together(write))
        reads.append(time_together(read))
        if not numpy.array_equal(data, restored):
            raise SystemExit(f"{options.file}: wrong data")
    if world.rank == 0:
        print(json.dumps({"size": data.nbytes, "bytes": data.nbytes * world.size,
                          "write": {"seconds": writes[options.warm_ups:]},
                          "read": {"seconds": reads[options.warm_ups:]}}))


if __name__ == "__main__":
    main()
