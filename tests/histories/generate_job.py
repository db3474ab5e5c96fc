"""Draws the steps of one job."""

import math

from content import Pieces, Write
from history import NODES, Job
from model import LONE_WRITES
from races import Access
from script import Script

KIB = 1 << 10
NAMES = ("a", "b", "c")
MAX_OFFSET = 1024 * KIB
MAX_BURST_SPAN = 768 * KIB


class JobGenerator:
    def __init__(self, model, dice, numbers):
        self.model, self.dice = model, dice
        nodes = dice.sample(range(NODES), dice.choice([1, 1, 2, 2, 2, 3]))
        nodes += dice.choices(nodes, k=dice.randint(0, min(2, 4 - len(nodes))))
        self.job = Job(next(numbers), tuple(nodes))
        model.start_job()
        self.script = Script(self.job, model, dice, numbers)
        self.everyone = self.script.everyone
        self.next_handle = 0

    def generate(self):
        actions = {self.burst: 14, self.interleaved_bursts: 12, self.lone_write: 8, self.lone_write_for_posix: 4,
                   self.large_write: 5, self.read: 16, self.collective_read: 4, self.size: 6, self.posix_write: 5,
                   self.posix_read: 6, self.posix_size: 2, self.resize: 4, self.sync: 2, self.script.barrier: 2,
                   self.open_any: 6, self.close: 3, self.change_name: 2, self.misuse: 1, self.sleep: 0.1}
        # Every rank opens a file, so that every node of the job has an agent.
        self.open(self.everyone, "world", self.dice.choice(NAMES[:1] * 4 + NAMES), "create")
        if self.dice.random() < 0.4:
            self.read()
        for action in self.dice.choices(list(actions), actions.values(), k=self.dice.randint(3, 16)):
            action()
        self.end()
        self.model.end_job(self.job)
        return self.job

    # Choices

    def handle(self, unless_mode=None):
        """An open handle, which is opened now if need be."""
        while not (handles := [handle for handle in self.model.handles.values() if handle.mode != unless_mode]):
            self.open(self.everyone, "world", self.dice.choice(NAMES), "create")
        return self.dice.choice(handles)

    def existing_name(self):
        """Mostly that of an open file. None if the folder is empty."""
        open_files = [handle.file for handle in self.model.handles.values()]
        names = [name for name, file in self.model.names.items() for _ in range(5 if file in open_files else 1)]
        return self.dice.choice(names) if names else None

    def offset(self, file):
        """Mostly in or just before a recent write."""
        recent = [change.pieces for change in file.changes[-4:] if isinstance(change, Write)]
        choice = self.dice.random()
        if recent and choice < 0.7:
            pieces = self.dice.choice(recent)
            offset = self.dice.choice([pieces.start, pieces.end - pieces.length,
                                       self.dice.randrange(max(0, pieces.start - 100), pieces.end)])
        elif choice < 0.85:
            offset = file.size() + self.dice.choice([0, 0, 1, 5000])
        else:
            offset = self.dice.choice([0, self.dice.randrange(64 * KIB)])
        return offset if offset <= MAX_OFFSET else self.dice.randrange(MAX_OFFSET)

    def small_length(self):
        return self.dice.choice([1, 3, 8, 24, 64, 100, 512, 1000, 3000, 4096, self.dice.randint(1, 300)])

    def one_piece(self, file, length):
        return Pieces(self.offset(file), length, length, 1)

    def many_pieces(self, file, lanes=1):
        """The pieces of the first of several lanes that interleave."""
        count = self.dice.choice([self.dice.randint(10, 250), self.dice.randint(250, 600),
                                  self.dice.randint(250, 600), self.dice.randint(600, 3000)])
        spacing = lanes + self.dice.choice([0, 0, 1])
        length = max(1, min(self.small_length(), MAX_BURST_SPAN // (count * spacing)))
        return Pieces(self.offset(file), length, length * spacing + self.dice.choice([0, 0, 0, 7]), count)

    def pieces_to_read(self, file):
        """Only a single piece may pass the end of the file: for others the stock components report wrong counts."""
        pieces = self.many_pieces(file)
        pieces = pieces._replace(count=min(pieces.count, 200, (file.sure_size() - pieces.offset) // pieces.stride))
        if pieces.count > 0 and self.dice.random() < 0.3:
            return pieces
        if self.dice.random() < 0.25:
            return Pieces(0, file.size() + 100, file.size() + 100, 1)
        return self.one_piece(file, self.dice.choice([self.small_length(), self.dice.randint(1, 200 * KIB)]))

    # Reads and writes

    def prepare(self, operation, parts):
        """Orders a group of transfers after what they conflict with, and returns a function that appends them.

        Each part is (rank, how, handle or name, pieces). The parts must not conflict with each other.
        """
        steps = []
        for rank, how, where, pieces in parts:
            posix = how == "posix"
            file = self.model.names[where] if posix else where.file
            access = Access(rank, file, operation == "write", pieces.start, pieces.end, posix)
            if access.write:
                access.old_size = file.sure_size()
            elif pieces.end > file.sure_size():
                access.end = math.inf
            accesses = [access] * (pieces.count > 0) + [Access(rank, where, False)] * posix
            self.script.order_before(accesses)
            place = {"name": where} if posix else {"handle": where.number}
            steps.append((rank, accesses, {"how": how, **place, **pieces._asdict()}))

        def append():
            for rank, accesses, arguments in steps:
                self.script.add([rank], operation, accesses, **arguments)
        return append

    def transfer(self, operation, rank, how, where, pieces):
        parts = [(rank, how, where, pieces)]
        if how.startswith("view"):  # Setting a view is collective.
            parts += [(other, how, where, pieces._replace(count=0)) for other in where.ranks if other != rank]
        self.prepare(operation, parts)()

    def burst(self):
        handle = self.handle("read")
        how = self.dice.choice(["at"] * 5 + ["pointer", "nonblocking", "view", "view_all", "view_pieces"])
        pieces = self.many_pieces(handle.file)
        if how == "nonblocking":  # Stock hands each to a thread, which is slow.
            pieces = pieces._replace(count=min(pieces.count, 300))
        if how == "at" and self.dice.random() < 0.2:
            pieces = pieces._replace(offset=pieces.end - pieces.length, stride=-pieces.stride)
        self.transfer("write", self.dice.choice(handle.ranks), how, handle, pieces)

    def interleaved_bursts(self):
        """A lane for each rank of a handle, and sometimes one for POSIX writes between theirs."""
        handle = self.handle("read")
        how = self.dice.choice(["at", "at", "at", "pointer", "all", "view", "view_all", "view_all", "view_pieces"])
        lanes = [(rank, how, handle) for rank in handle.ranks]
        if self.model.names.get(handle.name) is handle.file and self.dice.random() < 0.15:
            lanes.append((self.dice.choice(self.everyone), "posix", handle.name))
        first = self.many_pieces(handle.file, len(lanes))
        if how == "all":
            first = first._replace(count=min(first.count, 300))
        distance = first.length
        if self.dice.random() < 0.25:  # One block for each lane instead.
            first, distance = first._replace(stride=first.length), first.length * first.count
        places = self.dice.sample(range(len(lanes)), len(lanes))
        self.prepare("write", [(*lane, first._replace(offset=first.offset + place * distance))
                               for lane, place in zip(lanes, places)])()

    def single_write(self, length):
        handle = self.handle("read")
        how = self.dice.choice(["at", "at", "pointer", "nonblocking"])
        self.transfer("write", self.dice.choice(handle.ranks), how, handle, self.one_piece(handle.file, length))

    def lone_write(self):
        self.single_write(self.small_length())

    def large_write(self):
        self.single_write(self.dice.choice([256 * KIB, self.dice.randint(256 * KIB, 1100 * KIB)]))

    def lone_write_for_posix(self):
        """Writes that are surely lone, which POSIX must see after any ordering."""
        handle = self.handle("read")
        self.script.barrier()
        pieces = self.one_piece(handle.file, self.small_length())._replace(count=self.dice.randint(1, LONE_WRITES))
        self.transfer("write", self.dice.choice(handle.ranks), "at", handle, pieces)
        if self.model.names.get(handle.name) is handle.file:
            self.transfer(self.dice.choice(["read", "read", "write"]), self.dice.choice(self.everyone), "posix",
                          handle.name, pieces)

    def read(self):
        handle = self.handle("write")
        pieces = self.pieces_to_read(handle.file)
        hows = ["at", "at", "pointer"] + ["nonblocking", "view"] * (pieces.end <= handle.file.sure_size())
        self.transfer("read", self.dice.choice(handle.ranks), self.dice.choice(hows), handle, pieces)

    def collective_read(self):
        handle = self.handle("write")
        parts = [(rank, "view_all", handle, self.pieces_to_read(handle.file)) for rank in handle.ranks]
        self.prepare("read", [(*part, pieces if pieces.end <= handle.file.sure_size() else pieces._replace(count=0))
                              for *part, pieces in parts])()

    def posix_write(self):
        if name := self.existing_name():
            pieces = self.one_piece(self.model.names[name], self.small_length() * self.dice.choice([1, 1, 30]))
            self.transfer("write", self.dice.choice(self.everyone), "posix", name, pieces)

    def posix_read(self):
        if name := self.existing_name():
            pieces = self.pieces_to_read(self.model.names[name])
            self.transfer("read", self.dice.choice(self.everyone), "posix", name, pieces)

    def misuse(self):
        """A read or write that the handle's mode forbids."""
        name = self.existing_name()
        if name:
            operation, mode = self.dice.choice([("write", "read"), ("read", "write")])
            rank = self.dice.choice(self.everyone)
            handle = self.open([rank], "self", name, mode)
            self.script.add([rank], operation, how="at", handle=handle, **Pieces(0, 8, 8, 1)._asdict())

    # Sizes

    def size(self):
        handle = self.handle()
        rank = self.dice.choice(handle.ranks)
        self.script.add_ordered([rank], "size", [Access(rank, handle.file, False)], handle=handle.number)

    def resize(self):
        handle = self.handle("read")
        size = self.dice.choice([0, self.offset(handle.file), self.offset(handle.file)])
        self.script.order_before([Access(rank, handle.file, True) for rank in handle.ranks])
        # A rank that returns from the call sees the new size, so only ranks outside it can race with it.
        outsiders = len(handle.ranks) < len(self.everyone)
        self.script.add(handle.ranks, "resize", [Access(handle.ranks[0], handle.file, True)] * outsiders,
                        handle=handle.number, size=size)

    def posix_size(self):
        if name := self.existing_name():
            rank, file, write = self.dice.choice(self.everyone), self.model.names[name], self.dice.random() < 0.4
            accesses = [Access(rank, file, write, posix=True), Access(rank, name, False)]
            if write:
                self.script.add_ordered([rank], "truncate", accesses, name=name, size=self.offset(file))
            else:
                self.script.add_ordered([rank], "stat", accesses, name=name)

    # Handles and names

    def open(self, ranks, comm, name, mode):
        creates = name not in self.model.names and mode not in ("read", "update")
        self.script.order_before([Access(rank, name, creates) for rank in ranks])
        # A rank that returns from the call sees the new name, so only ranks outside it can race with it.
        accesses = [Access(rank, name, creates and comm == "self") for rank in ranks]
        self.next_handle += 1
        self.script.add(ranks, "open", accesses, handle=self.next_handle, comm=comm, name=name, mode=mode)
        return self.next_handle

    def open_any(self):
        """This one may fail."""
        name = self.dice.choice([self.existing_name() or NAMES[0], self.dice.choice(NAMES)])
        mode = self.dice.choice(["create", "create", "update", "update", "read", "write", "exclusive"])
        if self.dice.random() < 0.5:
            self.open(self.everyone, "world", name, mode)
        else:
            self.open([self.dice.choice(self.everyone)], "self", name, mode)

    def sync(self):
        handle = self.handle("read")
        self.script.add(handle.ranks, "sync", handle=handle.number)

    def close(self, handle=None):
        handle = handle or self.handle()
        self.script.add(handle.ranks, "close", handle=handle.number)

    def change_name(self):
        """Deletes or renames a file, which may be open."""
        rank = self.dice.choice(self.everyone)
        name, to = self.dice.sample(NAMES, 2)
        file = self.model.names.get(name)
        if file and file is not self.model.names.get(to) and self.dice.random() < 0.6:
            accesses = [Access(rank, name, True), Access(rank, to, True)]
            self.script.add_ordered([rank], "rename", accesses, name=name, to=to)
        else:
            self.script.add_ordered([rank], "delete", [Access(rank, name, True)], name=name)

    def sleep(self):
        """Long enough for a drain to start by itself."""
        self.script.add(self.everyone, "sleep", milliseconds=self.dice.randint(100, 1200))

    # The end

    def end(self):
        ending, = self.dice.choices(["close", "finalize", "abort", "exit", "crash", "kill", "kill agents"],
                                    [25, 5, 10, 8, 14, 16, 22])
        if self.dice.random() < 0.7:
            self.dice.choice([self.burst, self.interleaved_bursts])()
        if ending == "close":
            for handle in list(self.model.handles.values()):
                self.close(handle)
        if ending in ("close", "finalize"):
            self.script.add(self.everyone, "finalize")
            return

        # The last rank ends the job once the others have stopped, and often in the middle of a burst of its own.
        last, append_burst = self.dice.choice(self.everyone), None
        if self.dice.random() < 0.5:
            handle = self.handle("read")
            last = self.dice.choice(handle.ranks)
            append_burst = self.prepare("write", [(last, "at", handle, self.many_pieces(handle.file))])
        if others := [rank for rank in self.everyone if rank != last]:
            self.script.add(others, "stop")
            self.script.add([last], "await_stops")
        if append_burst:
            append_burst()
        self.script.add([last], "await_kill" if ending.startswith("kill") else ending)
        if ending == "kill":
            self.job.kill = self.dice.choice(["ranks", "mpiexec", "all"])
        elif ending == "kill agents":
            nodes = sorted(set(self.job.nodes))
            self.job.kill = self.dice.choice(["ranks", "all"])
            self.job.killed_agents = tuple(self.dice.choice([nodes, nodes, [self.dice.choice(nodes)]]))
