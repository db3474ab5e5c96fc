"""The bytes of a file, computed from the changes that were made to it.

A byte's *author* is the number of the step that wrote it, modulo 255, or HOLE. Value and offset give the author back.
"""

import functools
from typing import NamedTuple

import numpy

HOLE = 255


class Pieces(NamedTuple):
    """`count` ranges of `length` bytes, `stride` apart. A negative stride goes backwards from `offset`."""
    offset: int
    length: int
    stride: int
    count: int

    @property
    def start(self):
        return min(self.offset, self.offset + (self.count - 1) * self.stride)

    @property
    def end(self):
        return max(self.offset, self.offset + (self.count - 1) * self.stride) + self.length

    def within(self, array):
        """The array's elements that these ranges cover, one row for each, as a view."""
        return numpy.ndarray((self.count, self.length), array.dtype, array, self.offset * array.itemsize,
                             (self.stride * array.itemsize, array.itemsize))

    def offsets(self):
        return (self.offset + self.stride * numpy.arange(self.count)[:, None] + numpy.arange(self.length)).ravel()


class Write(NamedTuple):
    step: int
    pieces: Pieces
    doubtful: bool = False  # It was not synced when its node's agent was killed, so any of its bytes may be missing.


class Resize(NamedTuple):
    size: int


def size(changes, doubtful=True):
    """The file's size, with or without its doubtful writes."""
    result = 0
    for change in changes:
        if isinstance(change, Resize):
            result = change.size
        elif doubtful or not change.doubtful:
            result = max(result, change.pieces.end)
    return result


def _extent(changes):
    return max((change.size if isinstance(change, Resize) else change.pieces.end for change in changes), default=0)


def _noise(offsets):
    return offsets.astype(numpy.uint32) * numpy.uint32(2654435761) >> 16


@functools.lru_cache(maxsize=8)
def authors(changes):
    """The author of each byte of the file, if no write is missing."""
    result = numpy.full(_extent(changes), HOLE, numpy.uint8)
    for change in changes:
        if isinstance(change, Resize):
            result[change.size:] = HOLE
        else:
            change.pieces.within(result)[:] = change.step % 255
    return result[:size(changes)]


def expected(changes, offsets):
    """The bytes at these offsets, if no write is missing."""
    author = authors(changes)[offsets]
    return numpy.where(author == HOLE, 0, 1 + (author + _noise(offsets)) % 255).astype(numpy.uint8).tobytes()


def authors_of(data, offsets):
    values = numpy.frombuffer(data, numpy.uint8)
    return numpy.where(values == 0, HOLE, (values.astype(numpy.int64) - 1 - _noise(offsets)) % 255)


def possible(changes, offsets, data):
    """Whether each byte of `data` is from the last sure change at its offset, or from a doubtful write after that."""
    found = numpy.full(_extent(changes), HOLE, numpy.uint8)
    found[offsets] = authors_of(data, offsets)
    result = found == HOLE
    for change in changes:
        if isinstance(change, Resize):
            result[change.size:] = found[change.size:] == HOLE
            continue
        matches = change.pieces.within(found) == change.step % 255
        covered = change.pieces.within(result)
        covered[:] = matches | covered if change.doubtful else matches
    return result[offsets]
