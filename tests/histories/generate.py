"""Draws the history of a seed: two to four jobs, and what a batch script does between them."""

import itertools
import random

from generate_job import NAMES, JobGenerator
from history import NODES, Command
from model import Model


def generate(seed):
    dice, model, numbers = random.Random(seed), Model(), itertools.count(1)
    history = []
    dead_logs = set()  # The nodes on which a killed agent may have left a log.

    def add_command(words, node):
        history.append(Command(next(numbers), words, node))
        model.command(history[-1])

    for _ in range(dice.choice([2, 2, 2, 3, 3, 3, 4])):
        job = JobGenerator(model, dice, numbers).generate()
        history.append(job)
        dead_logs = dead_logs - set(job.nodes) | set(job.killed_agents)
        for _ in range(dice.choice([0, 0, 1, 1, 2, 3])):
            if dice.random() < (0.25 if dead_logs else 0.03):
                add_command(("pmembb", "drain"), dice.choice(sorted(dead_logs) or range(NODES)))
            elif model.names:
                add_command(file_command(model, dice), dice.randrange(NODES))
    # Whatever log is left gets its chance to land on newer data.
    for node in sorted(dead_logs):
        add_command(("pmembb", "drain"), node)
    return history


def file_command(model, dice):
    name = dice.choice(sorted(model.names))
    file = model.names[name]
    choices = [("rm", name), ("rm", name), ("touch", name), ("chmod", "640", name),
               ("truncate", "-s", str(dice.choice([0, dice.randint(0, file.size() + 100)])), name)]
    if others := [other for other in NAMES if model.names.get(other) is not file]:
        other = dice.choice(others)
        choices += [("cp", name, other), ("cp", "-p", name, other), ("cp", "-a", name, other), ("mv", name, other),
                    ("mv", name, other)]
        if other in model.names:  # Such as restoring a backup.
            choices += [("cp", "-p", other, name), ("cp", other, name)]
        else:
            choices += [("ln", name, other)]
    return dice.choice(choices)
