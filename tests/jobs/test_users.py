"""Several users on one node, and root among them. Runs under `nodes 3`, whose mounts are private."""

import json
import os
import subprocess
from pathlib import Path

from jobs import MIB
from nodes import NodesTest

ALICE, BOB, PROJECT = 61001, 61002, 61100


class UsersTest(NodesTest):
    def setUp(self):
        super().setUp()
        self.folder.chmod(0o777)
        self.addCleanup(lambda: [path.unlink() for node in range(3) for path in self.pools_on(node)])

    def pools_on(self, node):
        return sorted(self.pool_of(node).parent.glob("pmembb-*"))

    def mount(self, *words):
        subprocess.run(["mount", *words], check=True)
        self.addCleanup(subprocess.run, ["umount", words[-1]], check=True)

    def give_pools(self, user, *nodes):
        """Makes what root's jobs have left look like the work of `user`, who has written root into the header."""
        self.await_agents()
        for pool in map(self.pool_of, nodes):
            os.chown(pool, user, user)
            pool.rename(pool.with_name(pool.name.replace("-0-", f"-{user}-")))

    def give_file(self, name, user, group, mode):
        os.chown(self.folder / name, user, group)
        (self.folder / name).chmod(mode)

    def contents(self, *names):
        return [((self.folder / name).read_bytes(), os.listxattr(self.folder / name)) for name in names]


class RootsDrain(UsersTest):
    def test_it_has_the_owners_rights_and_groups_and_none_of_its_own(self):
        for name, line in ("passwd", f"alice:x:{ALICE}:{ALICE}::/:"), ("group", f"project:x:{PROJECT}:alice"):
            (self.folder / name).write_text(f"{line}\n")
            self.mount("--bind", self.folder / name, f"/etc/{name}")
        rights = {"own": (ALICE, ALICE, 0o600), "projects": (BOB, PROJECT, 0o660), "bobs": (BOB, BOB, 0o644),
                  "roots": (0, 0, 0o644), "roots group": (BOB, 0, 0o664), "roots other group": (BOB, 6, 0o664)}
        self.job(f"for name in {list(rights)}: checkpoint(name, MIB)", ranks=1, nodes=1, drain="keep")
        self.give_pools(ALICE, 0)
        for name, terms in rights.items():
            self.give_file(name, *terms)
        forbidden = list(rights)[2:]
        before = self.contents(*forbidden)

        # With this secure bit, a change of user keeps the capabilities.
        root = ["setpriv", "--groups", "0,6", "--securebits", "+no_setuid_fixup"]
        result = self.pmembb("drain", ok=False, prefix=root)
        self.assertEqual(["Permission denied" in line for line in self.messages(result)], [True] * len(forbidden))
        for name in "own", "projects":
            self.assert_whole(MIB, self.folder / name)
        for words in ["status"], ["verify"], ["gc"], ["drain", "roots", "--into", "bobs"]:
            self.pmembb(*words, ok=None, prefix=root)
        self.assertTrue(self.contents(*forbidden) == before)

    def test_it_finds_a_users_moved_file_by_its_handle_and_frees_a_deleted_ones_log(self):
        self.job("for name in 'moved', 'deleted': checkpoint(name, MIB)", ranks=1, nodes=1, drain="keep")
        self.give_pools(ALICE, 0)
        for name in "moved", "deleted":
            self.give_file(name, ALICE, ALICE, 0o600)
        unlisted = self.folder / "unlisted"
        unlisted.mkdir(0o711)  # No search of the user's gets into it.
        (self.folder / "moved").rename(unlisted / "moved")
        (self.folder / "deleted").unlink()
        self.pmembb("drain")
        self.assert_whole(MIB, unlisted / "moved")
        self.assertEqual(self.pending_files(), [])

    def test_it_does_not_lend_its_working_folder(self):
        self.job("checkpoint(end=MIB)", ranks=1, nodes=1, drain="keep")
        self.give_pools(ALICE, 0)
        self.give_file("file", ALICE, ALICE, 0o600)
        behind = self.folder / "closed" / "open"
        behind.mkdir(parents=True)
        behind.chmod(0o777)
        behind.parent.chmod(0o700)
        inherited = ["bash", "-c", 'cd closed/open; exec "$@" 7<.', "bash"]
        for target in "copy", "/proc/self/fd/7/copy":
            self.pmembb("drain", self.file, "--into", target, ok=False, prefix=inherited)
        self.assertEqual(os.listdir(behind), [])
        self.pmembb("drain", "file")
        self.assert_whole(MIB)

    def test_a_name_that_another_user_has_made_is_no_pool(self):
        self.job("checkpoint(end=MIB)", ranks=1, nodes=1, drain="keep")
        self.await_agents()
        before = self.contents("file")
        planted = self.pool_of(0)
        os.chown(planted, ALICE, ALICE)
        (link := planted.with_name(f"pmembb-{BOB}-node0.pool")).symlink_to(self.file)
        os.lchown(link, ALICE, ALICE)
        os.mkfifo(planted.with_name(f"pmembb-{ALICE}-node0.pool"))
        for command in "drain", "gc", "status", "verify":
            self.assertEqual(self.pmembb(command).stderr.count("is passed over"), 3)
        self.assertTrue(self.contents("file") == before)
        self.assertEqual(len(self.pools_on(0)), 3)

    def test_a_users_link_does_not_turn_a_command_against_others(self):
        self.job("checkpoint(end=MIB)", ranks=1, nodes=1, drain="keep")
        self.give_pools(BOB, 0)
        self.give_file("file", BOB, BOB, 0o600)
        (self.folder / "roots").write_bytes(b"r" * MIB)
        self.give_file("roots", 0, 0, 0o600)
        for link, target, user in (("to bobs", "file", ALICE), ("to roots", "roots", ALICE), ("up", ".", ALICE),
                                   ("by way of", "to bobs", 0), ("own", "file", BOB)):
            (self.folder / link).symlink_to(target)
            os.lchown(self.folder / link, user, user)
        before = self.contents("file", "roots")
        for words in (["discard", "to bobs"], ["discard", "up/file"], ["discard", "by way of"],
                      ["drain", "file", "--into", "to roots"], ["format", "--wipe", "--path", "to roots"]):
            self.assert_one_message(self.run_command("pmembb", *words, ok=False), f"link that user {ALICE} has made")
        self.assertTrue(self.contents("file", "roots") == before)
        self.pmembb("drain", "own")
        self.assert_whole(MIB)

    def test_under_mpiexec_it_drains_every_users_pools(self):
        for name, user, nodes in ("alices", ALICE, [0, 1]), ("bobs", BOB, [1, 2]), ("roots", 0, [0, 2]):
            self.job(f"checkpoint('{name}', MIB)", nodes=nodes, drain="keep")
            self.give_pools(user, *nodes)
            self.give_file(name, user, user, 0o600)
        two_a_node = list(map(str, self.mpiexec(6)))
        pools = json.loads(self.pmembb("drain", "--json", prefix=two_a_node).stdout)["pools"]
        self.assertEqual({(pool["owner"], Path(file["path"]).name) for pool in pools for file in pool["files"]},
                         {(ALICE, "alices"), (BOB, "bobs"), (0, "roots")})
        for name in "alices", "bobs", "roots":
            self.assert_whole(MIB, self.folder / name)
        self.assert_no_logs()

    def test_under_mpiexec_a_node_may_have_logged_nothing(self):
        self.job("""
            file = create()
            if rank == 1:
                write(file, MIB, alone=True)
            file.Sync()
            die()
        """, ranks=3, ok=False, drain="keep", path=None, size=None)
        self.run_command(*self.mpiexec(3), "pmembb", "drain")
        self.assert_whole(MIB)
        self.assertEqual([self.pools_on(node) for node in range(3)], [[], [], []])


class SharedMedium(UsersTest):
    def as_user(self, user):
        """The capability only lets the user reach the build."""
        return ["env", f"HOME={self.folder}", f"OMPI_MCA_orte_tmpdir_base={self.folder}", "setpriv", f"--reuid={user}",
                f"--regid={user}", "--clear-groups", "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]

    def job_of(self, user):
        launch = self.mpiexec(1, nodes=1, size=None, drain="keep")
        return self.run_command(*launch, *self.program("checkpoint()"), prefix=self.as_user(user))

    def test_an_idle_pool_that_fills_it_fails_no_job_and_is_freed(self):
        self.pool = self.folder / "medium"
        self.pool.mkdir()
        self.mount("-t", "tmpfs", "-o", "size=32m", "medium", self.pool)
        self.pmembb("format", "--size", "32M", prefix=self.as_user(ALICE))
        self.assert_one_message(self.job_of(BOB), "No space left", "The stock component takes the files")
        self.assert_whole()

        self.assertEqual(self.pmembb("gc", prefix=self.as_user(BOB)).stdout, "nothing to free\n")
        self.assertIn("freed an idle pool of 32 MiB", self.pmembb("gc").stdout)
        self.file.unlink()
        self.assertEqual(self.messages(self.job_of(BOB)), [])
        self.assertEqual([file["path"] for file in self.pending_files()], [str(self.file)])
        self.await_agents()
        self.pmembb("drain")
        self.assert_whole()
