"""An MPI program that runs the code that it is given, with these names."""

import ctypes
import os
import random
import signal
import sys
import time
from pathlib import Path

MIB = 1 << 20
NOISE = random.Random(1).randbytes(100003)


def content(offset, size):
    """The bytes that belong at an offset of any file."""
    start = offset % len(NOISE)
    return (NOISE * ((start + size) // len(NOISE) + 1))[start:start + size]


def info(**hints):
    result = MPI.Info.Create()
    for key, value in hints.items():
        result[f"pmembb_{key}"] = value
    return result


def create(path="file", comm=None, **hints):
    return MPI.File.Open(comm or world, path, MPI.MODE_CREATE | MPI.MODE_RDWR, info(**hints))


def write(file, end=4 * MIB, first=0, piece=5000, alone=False):
    """The ranks write alternating pieces."""
    data = memoryview(content(first, end - first))
    for start in range(0 if alone else rank * piece, end - first, piece if alone else world.size * piece):
        file.Write_at(first + start, data[start:start + piece])


def burst(file, end=4 * MIB, piece=256):
    """The same in one call, which even `sync` mode is sure to log."""
    starts = range(rank * piece, end, world.size * piece)
    data = content(0, end)
    file.Set_view(rank * piece, MPI.BYTE, MPI.BYTE.Create_contiguous(piece).Create_resized(0, starts.step).Commit())
    file.Write_at(0, b"".join(data[start:start + piece] for start in starts))


def checkpoint(path="file", end=4 * MIB, **hints):
    file = create(path, **hints)
    write(file, end)
    file.Close()


def read(path="file"):
    file = MPI.File.Open(world, path, MPI.MODE_RDONLY)
    data = bytearray(file.Get_size())
    file.Read_at(0, data)
    file.Close()
    return data


def whole(path="file", size=4 * MIB):
    return Path(path).read_bytes() == content(0, size)


def wait_until(condition):
    """Without calling MPI."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def error_of(call, *arguments):
    try:
        call(*arguments)
    except MPI.Exception as error:
        return error.Get_error_class()
    return MPI.SUCCESS


def counter(name):
    """A function that reads how much an MPI_T performance variable has grown since."""
    mpi = ctypes.CDLL("libmpi.so.40")
    index, unused, value = ctypes.c_int(), ctypes.c_int(), ctypes.c_ulonglong()
    session, handle = ctypes.c_void_p(), ctypes.c_void_p()
    counter_class = 6
    assert not any([
        mpi.MPI_T_init_thread(0, ctypes.byref(unused)),
        mpi.MPI_T_pvar_get_index(f"io_pmembb_{name}".encode(), counter_class, ctypes.byref(index)),
        mpi.MPI_T_pvar_session_create(ctypes.byref(session)),
        mpi.MPI_T_pvar_handle_alloc(session, index, None, ctypes.byref(handle), ctypes.byref(unused)),
    ])

    def growth():
        assert mpi.MPI_T_pvar_read(session, handle, ctypes.byref(value)) == 0
        return value.value
    return growth


def die():
    world.Barrier()
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    import mpi4py
    mpi4py.rc.threads = False
    from mpi4py import MPI
    world = MPI.COMM_WORLD
    rank = world.rank
    try:
        exec(sys.argv[1])
    except BaseException:
        sys.excepthook(*sys.exc_info())
        world.Abort(1)
