"""Whatever orders two ranks also orders their reads and writes. Even ranks are on node 0, and odd ones on node 1."""

import textwrap

from defaults import OneJobTest


class HandoverTest(OneJobTest):
    def check(self, code, first=1, second=0, kinds="KINDS"):
        """`code` defines hand_over(): see handover.py."""
        self.on_ranks(f"from handover import check_handover\nnothing = bytearray()\n{textwrap.dedent(code)}\n"
                      f"check_handover(hand_over, {first}, {second}, {kinds})")


class TwoRanks(HandoverTest):
    def test_barrier(self):
        self.check("hand_over = world.Barrier")

    def test_nonblocking_barrier(self):
        self.check("def hand_over(): world.Ibarrier().Wait()")

    def test_allreduce(self):
        self.check("def hand_over(): world.Allreduce(MPI.IN_PLACE, bytearray(1), MPI.BOR)")

    def test_broadcast(self):
        self.check("def hand_over(): world.Bcast(bytearray(1), root=1)")

    def test_send(self):
        self.check("def hand_over(): world.Send(nothing, 0) if rank == 1 else world.Recv(nothing, 1)")

    def test_persistent_send(self):
        self.check("""
            request = world.Send_init(nothing, 0) if rank == 1 else world.Recv_init(nothing, 1)
            def hand_over():
                request.Start()
                request.Wait()
        """)

    def test_the_writer_receives_a_synchronous_send(self):
        self.check("def hand_over(): world.Recv(nothing, 0) if rank == 1 else world.Ssend(nothing, 1)")

    def test_the_writer_receives_a_synchronous_send_from_any_source(self):
        self.check("def hand_over(): world.Recv(nothing, MPI.ANY_SOURCE) if rank == 1 else world.Ssend(nothing, 1)")

    def test_the_writer_receives_a_synchronous_send_by_a_matched_probe(self):
        self.check("def hand_over(): world.Mprobe(0).Recv(nothing) if rank == 1 else world.Issend(nothing, 1).Wait()")

    def test_a_collective_call_on_another_file(self):
        self.check("""
            other = create("other")
            def hand_over(): other.Set_size(0)
        """)

    def test_opening_another_file(self):
        self.check("def hand_over(): create('other').Close()")

    def test_a_flag_after_a_lone_write(self):
        self.check("def hand_over(): raise_flag() if rank == 1 else await_flag()", kinds="[LONE, LARGE]")

    def test_a_large_write_some_time_after_a_flag(self):
        self.on_ranks("""
            for kind in Writes("three bytes", 1, 3, 3), *BURSTS:
                with case(kind):
                    file, write = open_for(kind, 0)
                    read_at(file, 0, 1)
                    world.Barrier()
                    if rank == 0:
                        write()
                        raise_flag()
                        await_flag("overwritten")
                    else:
                        await_flag()
                        wait_until(lambda: holds("file", kind.image()), "the write")
                        LARGE.prepare(file, version=1)()
                        raise_flag("overwritten")
                    file.Close()
                    world.Barrier()
                    assert holds("file", LARGE.image(1))
        """)

    def test_many_rounds_of_a_lone_write_and_a_flag(self):
        self.on_ranks("""
            file = create()
            descriptor = os.open("file", os.O_RDONLY)
            for turn in range(300):
                data = content(turn, 8)
                if rank == 1:
                    file.Write_at(0, data)
                    raise_flag(f"written {turn}")
                    await_flag(f"read {turn}")
                else:
                    await_flag(f"written {turn}")
                    assert (os.pread(descriptor, 8, 0) if turn % 2 else read_at(file, 0, 8)) == data, turn
                    raise_flag(f"read {turn}")
            file.Close()
        """)

    def test_many_rounds_of_bursts_that_change_hands(self):
        self.on_ranks("""
            file = create()
            VIEW.set_view(file)
            for turn in range(40):
                if rank == turn % 2:
                    VIEW.prepare(file, turn)()
                    world.send(None, 1 - rank)
                else:
                    world.recv(source=1 - rank)
                    assert read_at(file, 0, PIECES * PIECE) == VIEW.data(turn), turn
            file.Close()
            world.Barrier()
            assert holds("file", VIEW.image(turn))
        """)

    def test_another_handle_and_another_name(self):
        self.on_ranks("""
            for kind in KINDS:
                with case(kind):
                    file, write = open_for(kind, 1)
                    image = kind.image()
                    if rank == 1:
                        os.link("file", "link")
                        write()
                        world.send(None, 0)
                    else:
                        world.recv(source=1)
                    other = MPI.File.Open(MPI.COMM_SELF, "link", MPI.MODE_RDONLY)
                    assert read_at(other, 0, kind.end) == image
                    other.Close()
                    file.Close()
        """)


class FourRanks(HandoverTest):
    options = {"on": (0, 1, 0, 1)}

    def check_chain(self, *chain):
        self.check(f"""
            def hand_over():
                for sender, receiver in zip({chain}, {chain[1:]}):
                    if rank == sender:
                        world.Send(nothing, receiver)
                    if rank == receiver:
                        world.Recv(nothing, sender)
        """, chain[0], chain[-1])

    def test_a_message_within_a_node(self):
        self.check_chain(1, 3)

    def test_a_flag_within_a_node(self):
        self.check("def hand_over(): raise_flag() if rank == 1 else await_flag()", 1, 3)

    def test_a_chain_through_the_writers_node(self):
        self.check_chain(1, 3, 0)

    def test_a_chain_through_the_readers_node(self):
        self.check_chain(1, 2, 0)

    def test_a_barrier_within_the_writers_node_and_then_a_message(self):
        self.check("""
            node = world.Split_type(MPI.COMM_TYPE_SHARED)
            def hand_over():
                node.Barrier()
                if rank == 3:
                    world.Send(nothing, 0)
                if rank == 0:
                    world.Recv(nothing, 3)
        """)


class OneSided(HandoverTest):
    # Debian's settings allow no window between nodes.
    options = {"on": (0, 1, 0, 1), "osc": "sm,pt2pt"}

    def check_window(self, owner):
        """Rank 1 counts the flag up, and rank 0 polls it."""
        self.check(f"""
            window = MPI.Win.Create(bytearray(1), comm=world)
            turn = 0
            def hand_over():
                global turn
                turn += 1
                flag = bytearray([turn if rank == 1 else 0])
                while rank == 1 or rank == 0 and flag[0] != turn:
                    window.Lock({owner})
                    (window.Put if rank == 1 else window.Get)(flag, {owner})
                    window.Unlock({owner})
                    if rank == 1:
                        break
                    world.Iprobe()  # Polling its own window, a rank would never serve the other's Put.
        """)

    def test_a_flag_in_the_readers_window(self):
        self.check_window(0)

    def test_a_flag_in_the_writers_window(self):
        self.check_window(1)

    def test_a_fence(self):
        self.check("hand_over = MPI.Win.Create(bytearray(1), comm=world).Fence")

    def test_a_flag_in_shared_memory_and_then_a_message(self):
        self.check("""
            window = MPI.Win.Allocate_shared(1, comm=world.Split_type(MPI.COMM_TYPE_SHARED))
            flag = memoryview(window.Shared_query(0)[0])
            flag[0] = turn = 0
            def hand_over():
                global turn
                turn += 1
                if rank == 1:
                    window.Lock_all(MPI.MODE_NOCHECK)
                    window.Sync()
                    flag[0] = turn
                    window.Unlock_all()
                if rank == 3:
                    wait_until(lambda: flag[0] == turn, "the flag")
                    world.Send(nothing, 0)
                if rank == 0:
                    world.Recv(nothing, 3)
        """)
