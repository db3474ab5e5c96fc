"""What a history is: a list of jobs, and of shell commands between them.

A job's steps are listed in one order that every run agrees with wherever the order matters. Their operations:

  open, close, sync, resize, size, delete    the MPI-IO calls
  stat, truncate, rename                     the POSIX calls
  read, write                                `count` pieces of `length` bytes, `stride` apart, and `how`:
      at, pointer, nonblocking, all, posix       one call for each piece
      view, view_all                             one call for all pieces, through a view
      view_pieces                                one call for each piece, through a view
  barrier, allreduce, bcast, reduce          the collectives
  send, isend, ssend                         a message and its receive
  window, flag                               a one-sided flag that the target polls, and the window for it
  sleep
  stop, await_stops                          a rank idles for good; the last rank waits for that outside MPI
  finalize, abort, exit, crash               the job ends itself
  await_kill                                 the runner ends the job, as Job.kill says
"""

from dataclasses import dataclass, field

NODES = 3


@dataclass
class Step:
    number: int  # Unique in the history. It also decides the bytes of a write.
    ranks: tuple
    operation: str
    arguments: dict

    def __getitem__(self, key):
        return self.arguments[key]

    def __str__(self):
        arguments = "".join(f" {key}={value}" for key, value in self.arguments.items())
        return f"{self.number:5} {','.join(map(str, self.ranks)):8}{self.operation}{arguments}"


@dataclass
class Job:
    number: int
    nodes: tuple  # The node of each rank.
    steps: list = field(default_factory=list)
    kill: str = ""  # At await_kill, "ranks" get SIGKILL, "mpiexec" gets SIGTERM, or "all" but the agents get SIGKILL.
    killed_agents: tuple = ()  # The nodes whose agents get SIGKILL just before that.

    def script(self):
        return "".join(f"{step}\n" for step in self.steps)

    def __str__(self):
        title = f"{self.number:5} job with ranks on nodes {list(self.nodes)}"
        if self.killed_agents:
            title += f", kill the agents on nodes {list(self.killed_agents)}"
        if self.kill:
            title += f", kill {self.kill}"
        return "\n".join([title, *(f"    {step}" for step in self.steps)])


@dataclass
class Command:
    number: int
    words: tuple  # cp, mv, rm, ln, touch, chmod or truncate; or `pmembb drain`, which a run under stock leaves out.
    node: int

    def __str__(self):
        return f"{self.number:5} node{self.node}$ {' '.join(self.words)}"


def text(history):
    return "\n".join(map(str, history))
