"""For ranks: one writes, something tells another, and that one must find the write done."""

from program import create
from ranks import case, holds, rank, read_at, world
from writes import KINDS, LARGE, LONE, RUN, VIEW


def finish(file, first, second):
    """Closing would drain the burst, so `first` waits until `second` is through."""
    if rank == second:
        world.send(None, first, tag=1)
    if rank == first:
        world.recv(source=second, tag=1)
    file.Close()
    world.Barrier()


def check_handover(hand_over, first=1, second=0, kinds=KINDS):
    """All ranks call `hand_over`, which must hold `second` back until `first` has called it."""

    def write_and_hand_over(file, kind):
        write = kind.prepare(file)
        assert read_at(file, 0, 1) == b"" and file.Get_size() == 0  # What a rank has learnt must not stick.
        world.Barrier()
        if rank == first:
            write()
        hand_over()

    def open_with_views(kind, later=LONE):
        file = create()
        (kind if rank == first else later).set_view(file)
        return file

    for kind in kinds:
        image = kind.image()
        with case(kind, "then a read"):
            file = open_with_views(kind)
            write_and_hand_over(file, kind)
            assert rank != second or read_at(file, 0, kind.end) == image
            finish(file, first, second)

        with case(kind, "then the size"):
            file = open_with_views(kind)
            write_and_hand_over(file, kind)
            assert rank != second or file.Get_size() == kind.end
            finish(file, first, second)

        for later in LARGE, RUN, VIEW:
            with case(kind, "then", later):
                file = open_with_views(kind, later)
                overwrite = later.prepare(file, version=1)
                write_and_hand_over(file, kind)
                if rank == second:
                    overwrite()
                finish(file, first, second)
                assert rank != second or holds("file", later.image(1, over=image))
