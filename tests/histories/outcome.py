"""What a run of a history showed, and a folder that keeps the outcomes of the stock component."""

import hashlib
import json
import os
import zlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import history as histories


def summary(error, value, data=b""):
    return f"error {error}, value {value}" + (f", checksum {zlib.crc32(data):08x}" if data else "")


@dataclass
class Outcome:
    """An observation's key is (step number, rank), or (number of a job or command, "status" or "file NAME")."""
    summaries: dict = field(default_factory=dict)
    details: dict = field(default_factory=dict)  # (error, value, data), by the same keys. A store does not keep them.
    problems: list = field(default_factory=list)  # What is wrong whatever stock does, as (number, text).
    output: str = ""
    unseen: set = field(default_factory=set)  # The keys of what may differ from stock because a file is incomplete.
    counts: Counter = field(default_factory=Counter)  # Of what has happened, for the summary.

    def observe(self, key, error, value, data=b""):
        self.summaries[key] = summary(error, value, data)
        self.details[key] = error, value, data


class Store:
    """Outcomes by a hash of their history. Without a folder it keeps nothing."""

    def __init__(self, folder):
        self._folder = folder and Path(folder)

    def load(self, history):
        if not self._folder or not (path := self._path(history)).exists():
            return None
        return Outcome({(number, what): text for number, what, text in json.loads(path.read_text())})

    def save(self, history, outcome):
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = self._folder / f"draft-{os.urandom(8).hex()}"
            draft.write_text(json.dumps([[*key, text] for key, text in outcome.summaries.items()]))
            draft.rename(self._path(history))

    def _path(self, history):
        return self._folder / f"{hashlib.sha256(histories.text(history).encode()).hexdigest()[:32]}.json"
