"""An MPI program that runs the code that it is given, with the names of program.py, cluster.py, writes.py and these."""

import contextlib
import json
import os
import resource
import signal
import sys
from pathlib import Path

import mpi4py

import cluster
import program
import writes

# Python ignores these. A C program does not, and would die of them even in MPI_Init.
for number in signal.SIGXFSZ, signal.SIGPIPE:
    signal.signal(number, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

mpi4py.rc.threads = False
from mpi4py import MPI  # noqa: E402 (this calls MPI_Init)

world = MPI.COMM_WORLD
rank = world.rank
program.MPI, program.world, program.rank = MPI, world, rank


def raise_flag(name="flag"):
    os.close(os.open(name, os.O_CREAT | os.O_WRONLY))


def await_flag(name="flag"):
    cluster.wait_until(lambda: os.path.exists(name), name)


def open_for(kind, writer, path="file", comm=None, version=0):
    """Returns a file and a function that writes to it. Only the rank `writer` may call that."""
    file = program.create(path, comm)
    kind.set_view(file, rank == writer)
    return file, kind.prepare(file, version)


def save(kind, path="file", version=0):
    """The last rank writes a file."""
    file, write = open_for(kind, world.size - 1, path, version=version)
    if rank == world.size - 1:
        write()
    file.Close()
    world.Barrier()


def read_at(file, offset, size):
    data, status = bytearray(size), MPI.Status()
    file.Read_at(offset, data, status)
    return data[:status.Get_count()]


def holds(path, image):
    return Path(path).read_bytes() == image


def kill_self(number=signal.SIGKILL):
    os.kill(os.getpid(), number)


def resume(pid):
    cluster.wait_until(lambda: cluster.is_stopped(pid), "the rank to stop")
    os.kill(pid, signal.SIGCONT)


def agent():
    """The process id of this node's only agent."""
    return cluster.wait_until(lambda: len(pids := cluster.agents_of_this_node()) == 1 and pids[0], "one agent")


@contextlib.contextmanager
def case(*names):
    """Names one pass of a loop, for the traceback, and gives it an empty folder."""
    folder = Path(", ".join(map(str, names)))
    folder.mkdir(exist_ok=True)
    try:
        with contextlib.chdir(folder):
            yield
            world.Barrier()
    except Exception as error:
        error.add_note(f"rank {rank}, in the case: {folder}")
        raise


def run(code):
    exec(code, {**vars(program), **vars(cluster), **vars(writes), **globals()})


def serve():
    """Runs each piece of code that arrives on stdin, in the folder that comes with it."""
    while line := world.bcast(sys.stdin.readline() if rank == 0 else None):
        folder, code = json.loads(line)
        with contextlib.chdir(folder):
            run(code)
        world.Barrier()
        if rank == 0:
            raise_flag(f"{folder}/passed")


def main():
    try:
        run(sys.argv[1])
    except BaseException:
        sys.excepthook(*sys.exc_info())
        world.Abort(1)
