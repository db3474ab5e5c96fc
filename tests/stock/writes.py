"""The ways in which a rank writes, and the files that result."""

import functools

from program import content

PIECE = 200
PIECES = 2000


class Writes:
    """`count` pieces of `piece` bytes, `stride` apart, in a call each. Each `version` has other bytes."""

    def __init__(self, name, count, piece, stride):
        self.name, self.piece, self.stride = name, piece, stride
        self.offsets = range(0, count * stride, stride)
        self.end = self.offsets[-1] + piece

    def __repr__(self):
        return self.name

    def data(self, version):
        return content(1009 * version, len(self.offsets) * self.piece)

    @functools.lru_cache(16)
    def pieces(self, version):
        data = self.data(version)
        return [(offset, data[n * self.piece:(n + 1) * self.piece]) for n, offset in enumerate(self.offsets)]

    @functools.lru_cache(16)
    def image(self, version=0, over=b""):
        """The file after these writes, if it held `over` before."""
        result = bytearray(over).ljust(self.end, b"\0")
        for offset, data in self.pieces(version):
            result[offset:offset + self.piece] = data
        return bytes(result)

    def set_view(self, file, writing=True):
        """Collective. A rank that is not writing gets the plain view."""
        file.Set_view(0)

    def prepare(self, file, version=0):
        """Returns a function that only writes, since a pause between two calls ends a burst."""
        pieces, write_at = self.pieces(version), file.Write_at

        def write():
            for offset, data in pieces:
                write_at(offset, data)
        return write


class WritesThroughView(Writes):
    """All pieces in one call, which pmembb always logs."""

    def set_view(self, file, writing=True):
        from mpi4py.MPI import BYTE
        filetype = BYTE.Create_contiguous(self.piece).Create_resized(0, self.stride).Commit()
        file.Set_view(0, BYTE, filetype if writing else BYTE)
        filetype.Free()

    def prepare(self, file, version=0):
        data = self.data(version)
        return lambda: file.Write_at(0, data)


LONE = Writes("a lone write", 1, 8, 8)
LARGE = Writes("a large write", 1, 1 << 20, 1 << 20)
RUN = Writes("a run of small writes", PIECES, PIECE, PIECE)
VIEW = WritesThroughView("a write through a view", PIECES, PIECE, 2 * PIECE)
BURSTS = RUN, VIEW
KINDS = LONE, RUN, VIEW
