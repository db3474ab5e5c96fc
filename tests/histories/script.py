"""Appends steps to a job, each after as little ordering as keeps the job free of races."""

from history import Step
from races import Races


class Script:
    def __init__(self, job, model, dice, numbers):
        self.everyone = tuple(range(len(job.nodes)))
        self._job, self._model, self._dice, self._numbers = job, model, dice, numbers
        self._races = Races(len(self.everyone))
        self._means = ["send", "send", "isend", "ssend", "ssend", "chain", "bcast", "reduce", "allreduce", "barrier"]
        if len(self.everyone) > 1 and dice.random() < 0.25:
            self.add(self.everyone, "window")
            self._means += ["flag"] * 6

    def add(self, ranks, operation, accesses=(), **arguments):
        """Appends a step. Its accesses must have been through order_before()."""
        step = Step(next(self._numbers), tuple(ranks), operation, arguments)
        self._job.steps.append(step)
        self._model.step(step)
        for access in accesses:
            self._races.record(access, step.number, step.number in self._model.unsynced)
        self._races.record_syncs(self._model.unsynced)

    def add_ordered(self, ranks, operation, accesses, **arguments):
        self.order_before(accesses)
        self.add(ranks, operation, accesses, **arguments)

    def order_before(self, accesses):
        for access in accesses:
            while earlier := self._races.first_race(access):
                if not access.posix or earlier.synced is not None:
                    self.order(earlier.rank, access.rank)
                elif self._dice.random() < 0.7:
                    self.barrier()
                else:
                    _, handle = self._model.unsynced[earlier.step]
                    self.add(handle.ranks, "sync", handle=handle.number)

    def barrier(self):
        self.add(self.everyone, "barrier")
        self._races.record_order(self.everyone, self.everyone)

    def order(self, source, target):
        """Orders what `source` has done before what `target` does next, by any means that MPI has."""
        means = self._dice.choice(self._means)
        others = [rank for rank in self.everyone if rank not in (source, target)]
        if means == "barrier":
            self.barrier()
        elif means == "allreduce":
            self.add(self.everyone, means)
            self._races.record_order(self.everyone, self.everyone)
        elif means == "bcast":
            self.add(self.everyone, means, **{"from": source})
            self._races.record_order([source], self.everyone)
        elif means == "reduce":
            self.add(self.everyone, means, to=target)
            self._races.record_order(self.everyone, [target])
        elif means == "ssend":  # Backwards: the send returns only once the receive has started.
            self.add((source, target), means, **{"from": target, "to": source})
            self._races.record_order([source, target], [source, target])
        elif means == "chain" and others:
            between = self._dice.choice(others)
            self.order(source, between)
            self.order(between, target)
        else:
            self.add((source, target), "send" if means == "chain" else means, **{"from": source, "to": target})
            self._races.record_order([source], [target])
