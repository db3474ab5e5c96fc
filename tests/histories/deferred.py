"""Runs a history in the deferred modes, under the guard. Logs stay from one entry to the next if they can."""

import random
import shutil

from execute import Execution
from history import NODES, Job, text

MODES = "background", "manual", "keep", "keep"
NEED_DATA = "cp", "truncate"
NEED_ALL_NODES = "in the middle of a joint step", "cannot tell by itself"


class DeferredExecution(Execution):
    def run(self, history):
        self.dice = random.Random(text(history))
        self.following = dict(zip((entry.number for entry in history), [*history[1:], None]))
        self.holding = set()  # The nodes that may have logs.
        self.died = False  # A job that has left some of them did not reach MPI_Finalize.
        return super().run(history)

    def note(self, words):
        self.outcome.output += f"[{words}]\n"

    def script(self, job):
        """After a one-sided flag, a reader may take a second to notice a new log."""
        return job.script().replace("flag from=", "send from=")

    def launcher(self):
        mode = self.dice.choice(MODES)
        self.note(mode)
        return ["pmembb", "run", "--mca", "io_pmembb_drain", mode]

    def run_job(self, job):
        self.holding |= set(job.nodes)
        self.died |= job.steps[-1].operation != "finalize"
        # A stat drains nothing.
        self.outcome.unseen |= {(step.number, step.ranks[0]) for step in job.steps if step.operation == "stat"}
        super().run_job(job)

    def check_pools(self, job):
        """They may stay until the logs are drained."""

    def shell(self, node, *words):
        if words[0] == "pmembb" or not self.holding:
            return super().shell(node, *words)
        return super().shell(min(self.holding) if words[0] in NEED_DATA else node, "pmembb", "exec", *words)

    def can_reach_logs(self, entry):
        if isinstance(entry, Job):
            return self.holding <= set(entry.nodes)
        if entry is None or (self.died and entry.words[0] in ("touch", "pmembb")):
            return False
        return len(self.holding) == 1 or entry.words[0] not in NEED_DATA

    def observe_files(self, entry):
        if self.holding and (not self.can_reach_logs(self.following[entry.number]) or self.dice.random() < 0.2):
            self.drain_all(entry)
        elif self.dice.random() < 0.3:
            self.require(entry, self.dice.randrange(NODES), "gc")
        super().observe_files(entry)

    def observe_file(self, entry, path):
        if self.holding and (path.is_dir() or self.shell(0, "pmembb", "check", path.name).returncode == 1):
            self.outcome.unseen.add((entry.number, f"file {path.name}"))
            self.outcome.counts["incomplete"] += path.is_file()
        else:
            super().observe_file(entry, path)

    def require(self, entry, node, *words, excuses=()):
        """Returns whether the command has succeeded."""
        self.note(f"node{node}$ pmembb {' '.join(words)}")
        result = self.shell(node, "pmembb", *words)
        if result.returncode != 0 and not any(excuse in result.stdout for excuse in excuses):
            self.problem(entry, f"pmembb {words[0]} returned {result.returncode} on node{node}")
        return result.returncode == 0

    def drain_all(self, entry):
        nodes = self.dice.sample(range(NODES), NODES)
        by_epilogs = self.dice.random() < 0.8
        if by_epilogs:
            by_epilogs = all([self.require(entry, node, "drain", excuses=NEED_ALL_NODES) for node in nodes])
            self.outcome.counts["by epilogs" if by_epilogs else "beyond epilogs"] += 1
        if not by_epilogs:
            hosts = ",".join(f"node{node}" for node in nodes)
            self.require(entry, nodes[0], "run", "--bind-to", "none", "-H", hosts, shutil.which("pmembb"), "drain")
        self.cluster.wait_for_all(self.timeout)
        self.require_no_pools(entry, nodes)
        self.holding, self.died, self.dead_logs = set(), False, {}
