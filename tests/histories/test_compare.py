"""The comparison accepts a burst that a killed agent lost, and nothing else."""

import unittest

import numpy

import content
from compare import compare, predict
from content import Pieces, Resize, Write
from generate import generate
from history import Job, Step, text
from model import View, views_of
from outcome import Outcome

KEY = (9, "file a")
OLD = Write(1, Pieces(0, 100, 100, 1))
BURST = Write(2, Pieces(50, 10, 20, 10))
DOUBTFUL_BURST = BURST._replace(doubtful=True)
NEW = Write(3, Pieces(40, 30, 30, 1))


def bytes_of(*changes):
    return content.expected(changes, numpy.arange(content.size(changes)))


def accepts(changes, data):
    view, stock, tested = View("whole", changes), Outcome(), Outcome()
    stock.observe(KEY, *predict(view))
    if data is not None:
        tested.observe(KEY, 0, len(data), data)
    return not compare({KEY: view}, stock, tested)[0]


class Compare(unittest.TestCase):
    def test_a_burst_must_be_whole_while_its_agent_lives(self):
        self.assertTrue(accepts((OLD, BURST), bytes_of(OLD, BURST)))
        self.assertFalse(accepts((OLD, BURST), bytes_of(OLD)))
        self.assertFalse(accepts((OLD, BURST), bytes_of(BURST, OLD)))

    def test_a_doubtful_burst_may_be_missing_wholly_or_partly(self):
        self.assertTrue(accepts((OLD, DOUBTFUL_BURST), bytes_of(OLD)))
        self.assertTrue(accepts((OLD, DOUBTFUL_BURST), bytes_of(OLD, Write(2, Pieces(70, 10, 20, 4)))))

    def test_doubt_does_not_cover_older_data(self):
        self.assertFalse(accepts((OLD, DOUBTFUL_BURST), None))
        self.assertFalse(accepts((OLD, DOUBTFUL_BURST), bytes_of(OLD)[:99]))
        self.assertFalse(accepts((OLD, DOUBTFUL_BURST), bytes_of(OLD)[:50] + b"\0" + bytes_of(OLD)[51:]))
        self.assertFalse(accepts((OLD, DOUBTFUL_BURST), bytes_of(OLD, Write(2, Pieces(50, 20, 20, 9)))))

    def test_a_doubtful_burst_must_not_land_on_later_changes(self):
        self.assertTrue(accepts((OLD, DOUBTFUL_BURST, NEW), bytes_of(OLD, NEW)))
        self.assertFalse(accepts((OLD, DOUBTFUL_BURST, NEW), bytes_of(OLD, NEW, BURST)))
        self.assertFalse(accepts((OLD, DOUBTFUL_BURST, Resize(60)), bytes_of(OLD, Resize(60), BURST)))
        self.assertFalse(accepts((DOUBTFUL_BURST, Resize(0), Resize(300)), bytes_of(Resize(300), BURST)))

    def test_errors_must_match(self):
        stock, tested = Outcome(), Outcome()
        stock.observe((1, 0), 0, 0)
        tested.observe((1, 0), 35, 0)
        self.assertTrue(compare({}, stock, tested)[0])

    def test_only_unsynced_bursts_on_nodes_that_lost_their_agent_are_doubtful(self):
        def write(number, rank, count):
            return Step(number, (rank,), "write", {"how": "at", "handle": 1, **Pieces(0, 8, 8, count)._asdict()})
        steps = [Step(2, (0, 1), "open", {"handle": 1, "name": "a", "mode": "create"}), write(3, 0, 500),
                 Step(4, (0, 1), "barrier", {}), write(5, 0, 1), write(6, 0, 500), write(7, 1, 500)]
        changes = views_of([Job(1, (2, 0), steps, "ranks", (2,))])[1, "file a"].changes
        self.assertEqual([change.step for change in changes if change.doubtful], [6])

    def test_a_seed_always_gives_the_same_history(self):
        for seed in range(20):
            self.assertEqual(text(generate(seed)), text(generate(seed)))


if __name__ == "__main__":
    unittest.main()
