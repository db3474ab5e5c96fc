"""The setting `rules` in jobs on two nodes."""

from nodes import NodesTest

RULES = "*.scratch:drain=keep;ckpt/*:drain=background,cache=true;*.txt:enable=false"


class Rules(NodesTest):
    def test_a_hint_wins_over_the_first_rule_and_that_over_the_parameter(self):
        (self.folder / "ckpt").mkdir()
        self.job("""
            def in_force(path, **hints):
                file = create(path, **hints)
                found = file.Get_info()
                file.Close()
                return found.Get("pmembb_drain"), found.Get("pmembb_cache")
            assert in_force("result") == ("manual", "false")
            assert in_force("ckpt/1") == in_force("ufs:./ckpt/2") == ("background", "true")
            assert in_force("ckpt/1.scratch") == ("keep", "false")
            assert in_force("ckpt/1", drain="sync") == ("sync", "true")
            assert in_force("notes.txt") == (None, None)
            assert in_force("notes.txt", enable="true") == ("manual", "false")
            checkpoint("a.scratch")
            checkpoint("result")
        """, rules=RULES, drain="manual")
        self.assert_whole(path=self.folder / "result")
        self.assertEqual([file["path"] for file in self.files_on(1)], [str(self.folder / "a.scratch")])
        self.drain()
        self.assert_whole(path=self.folder / "a.scratch")

    def test_ranks_agree_despite_other_rules_and_other_names(self):
        rules = ('if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then r="*.a:drain=keep"; else r="*.b:drain=manual"; fi;'
                 'OMPI_MCA_io_pmembb_rules=$r exec "$@"')
        (self.folder / "link").symlink_to("file.a")
        self.run_command(*self.mpiexec(2), "sh", "-c", rules, "sh", *self.program("""
            for names, mode in (("file.a", "link"), "keep"), (("file.b", "file.b"), "sync"):
                file = create(names[rank])
                assert file.Get_info()["pmembb_drain"] == mode
                file.Close()
            # A hint that only repeats the rule is no disagreement, but another one is.
            create("file.a", **({"drain": "keep"} if rank == 1 else {})).Close()
            assert error_of(lambda: create("file.a", **({"drain": "sync"} if rank == 1 else {}))) == MPI.ERR_NOT_SAME
        """))

    def test_a_bad_rule_gets_one_line(self):
        result = self.job("assert error_of(create) != MPI.SUCCESS != error_of(create)",
                          rules="*.a:drain=keep;*.b:drain=kepe")
        self.assert_one_message(result, "'*.b:drain=kepe'", "accepts sync")
