"""Follows a history without running it, and knows which changes each read, size and file must show."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import content
from content import Pieces, Resize, Write
from history import Job

LONE_WRITES = 4  # So many writes after a barrier are too few to be a burst.


class File:
    """An inode."""

    def __init__(self):
        self.changes = ()

    def size(self):
        return content.size(self.changes)

    def sure_size(self):
        return content.size(self.changes, doubtful=False)


@dataclass(eq=False)
class Handle:
    number: int
    ranks: tuple
    name: str
    mode: str
    file: File


class View(NamedTuple):
    """What an observation shows of a file: its "size", the pieces of a "read", or the "whole" of it."""
    kind: str
    changes: tuple
    pieces: Pieces = None


def pieces_of(step):
    return Pieces(*(step[key] for key in Pieces._fields))


class Model:
    def __init__(self):
        self.names = {}
        self.views = {}  # By the key of the observation: see outcome.py.
        self.start_job()

    def start_job(self):
        self.handles = {}
        self.unsynced = {}  # The rank and the handle of each write that may still be in a log, by step number.
        self._writes_since_barrier = Counter()

    def end_job(self, job):
        lost = {number for number, (rank, _) in self.unsynced.items() if job.nodes[rank] in job.killed_agents}
        for file in set(self.names.values()):
            file.changes = tuple(change._replace(doubtful=True) if isinstance(change, Write) and change.step in lost
                                 else change for change in file.changes)
        self._view_files(job)

    def step(self, step):
        handle = self.handles.get(step.arguments.get("handle"))
        file = handle.file if handle else self.names.get(step.arguments.get("name"))
        match step.operation:
            case "open":
                self._open(step, file)
            case "write" if step["count"] and not (handle and handle.mode == "read"):
                self._write(step, handle, file)
            case "read" if step["count"] and not (handle and handle.mode == "write"):
                self.views[step.number, step.ranks[0]] = View("read", file.changes, pieces_of(step))
            case "size" | "stat" if file:
                self.views[step.number, step.ranks[0]] = View("size", file.changes)
            case "resize" | "truncate":
                file.changes += (Resize(step["size"]),)
            case "close":
                del self.handles[handle.number]
            case "delete":
                self.names.pop(step["name"], None)
            case "rename":
                self.names[step["to"]] = self.names.pop(step["name"])
            case "barrier":
                self.unsynced.clear()
                self._writes_since_barrier.clear()
        if step.operation in ("sync", "resize", "close"):
            self.unsynced = {number: write for number, write in self.unsynced.items() if write[1] is not handle}

    def command(self, command):
        match command.words:
            case ("cp", *options, source, target):
                if "-a" in options and list(self.names.values()).count(self.names.get(target)) > 1:
                    del self.names[target]  # cp -a does not write through a hard link.
                self.names.setdefault(target, File()).changes = self.names[source].changes
            case ("mv", source, target):
                self.names[target] = self.names.pop(source)
            case ("ln", source, target):
                self.names[target] = self.names[source]
            case ("rm", name):
                del self.names[name]
            case ("truncate", "-s", size, name):
                self.names[name].changes += (Resize(int(size)),)
        self._view_files(command)

    def _open(self, step, file):
        if step["mode"] == "exclusive" if file else step["mode"] in ("read", "update"):
            return
        file = self.names.setdefault(step["name"], File())
        self.handles[step["handle"]] = Handle(step["handle"], step.ranks, step["name"], step["mode"], file)

    def _write(self, step, handle, file):
        file.changes += (Write(step.number, pieces_of(step)),)
        if handle:
            rank, = step.ranks
            self._writes_since_barrier[rank] += step["count"]
            if self._writes_since_barrier[rank] > LONE_WRITES or step["how"].startswith("view"):
                self.unsynced[step.number] = rank, handle

    def _view_files(self, entry):
        for name, file in self.names.items():
            self.views[entry.number, f"file {name}"] = View("whole", file.changes)


def views_of(history):
    model = Model()
    for entry in history:
        if isinstance(entry, Job):
            model.start_job()
            for step in entry.steps:
                model.step(step)
            model.end_job(entry)
        else:
            model.command(entry)
    return model.views
