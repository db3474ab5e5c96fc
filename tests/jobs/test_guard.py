"""The POSIX guard with real programs: pmembb exec, pmembb check, and the ranks of pmembb run."""

import os
import shutil
import signal
import subprocess
import tarfile
import textwrap
from pathlib import Path

from jobs import FAULTS, MIB, NODES, JobTest, as_root, one_node, several_nodes
from program import content

SIZE = MIB // 4
DATA = content(0, SIZE)
STATIC = "/sbin/ldconfig"
FORTRAN = """
    character(len=262144) :: bytes
    open (10, file='fortran', access='stream', status='old', action='read')
    read (10) bytes
    open (11, file='fortran.copy', access='stream', status='replace')
    write (11) bytes
    end
"""
# Each way to open, truncate or start something, through the C library. A file has the name of its function.
CALLS = """
    import ctypes, os
    from ctypes import c_char_p, c_long, c_void_p
    libc = ctypes.CDLL(None, use_errno=True)
    HERE = -100

    def stream(name, *arguments):
        call = getattr(libc, name)
        call.restype = c_void_p
        result = call(*arguments)
        return libc.fileno(c_void_p(result)) if result else -1

    def spare_stream():
        libc.tmpfile.restype = c_void_p
        return c_void_p(libc.tmpfile())

    def openers(flags, mode):
        how = (ctypes.c_uint64 * 3)(flags)
        calls = {"syscall": lambda path: libc.syscall(c_long(437), c_long(HERE), path, how, c_long(24))}
        for bits in "", "64":
            for name in f"open{bits}", f"__open{bits}_2":
                calls[name] = lambda path, name=name: getattr(libc, name)(path, flags)
            for name in f"openat{bits}", f"__openat{bits}_2":
                calls[name] = lambda path, name=name: getattr(libc, name)(HERE, path, flags)
            calls[f"fopen{bits}"] = lambda path, bits=bits: stream(f"fopen{bits}", path, mode)
            calls[f"freopen{bits}"] = lambda path, bits=bits: stream(f"freopen{bits}", path, mode, spare_stream())
        return calls
"""
OPENERS = ["syscall"] + [name.format(bits) for bits in ("", "64") for name in
                         ("open{}", "__open{}_2", "openat{}", "__openat{}_2", "fopen{}", "freopen{}")]


class GuardTest(JobTest):
    def keep(self, *names, **options):
        """Leaves incomplete files."""
        self.job(f"for name in {names}: checkpoint(name, {SIZE})", drain="keep", **options)
        for name in names:
            self.assertTrue(self.bytes_of(name) != DATA)

    def bytes_of(self, name):
        return (self.folder / name).read_bytes()

    def guarded(self, *words, **options):
        return self.run_command("pmembb", "exec", *words, **options)

    def shell(self, script, **options):
        return self.guarded("sh", "-ec", textwrap.dedent(script), **options)

    def python(self, *code, **options):
        return self.guarded("/usr/bin/python3", "-c", "".join(map(textwrap.dedent, code)), **options)

    def guarded_job(self, code, ranks=2, more=(), **options):
        # As with ssh, the other nodes get the guard only if mpiexec passes it on.
        shell = f"env LD_PRELOAD= {os.environ.get('OMPI_MCA_plm_rsh_agent')}"
        prefix = ["env", f"OMPI_MCA_plm_rsh_agent={shell}", f"PRTE_MCA_plm_ssh_agent={shell}"] if NODES > 1 else []
        words = self.mpiexec(ranks, **options)[1:]
        del words[words.index("io") - 1:words.index("io") + 2]
        result = self.run_command("pmembb", "run", *words, *more, *self.program(code), prefix=prefix)
        self.assertEqual(self.messages(result), [])
        return result

    def hide_pools(self):
        """Returns a function that brings them back."""
        os.rename(self.pool, hidden := self.pool + ".hidden")
        os.mkdir(self.pool)
        self.addCleanup(shutil.rmtree, hidden, ignore_errors=True)
        return lambda: os.rename(hidden, self.pool)

    def assert_copies(self, *names):
        for name in names:
            self.assert_whole(SIZE, self.folder / name)


class Tools(GuardTest):
    @one_node
    def test_copies_and_archives_get_the_data_and_no_marks(self):
        self.keep("cp", "mv", "tar", "rsync", "fortran", "redirected", "inherited", "bare", "crowded")
        self.job(f"write(create('killed'), {SIZE}); die()", drain="keep", ok=False)
        self.assertEqual(self.bytes_of("killed"), b"")
        (self.folder / "copy.f90").write_text(FORTRAN)
        self.run_command("gfortran", "copy.f90", "-o", "copy")
        os.setxattr(self.folder / "crowded", "user." + "x" * 250, b"")
        os.setxattr(self.folder / "crowded", "user." + "y" * 250, b"")
        os.chmod(self.folder / "cp", 0o444)
        other = Path(self.pool) / "moved"
        result = self.shell(f"""
            cp -a cp cp.copy
            mv mv {other}
            tar --xattrs -cf archive tar killed
            rsync -aX rsync rsync.copy
            ./copy
            cat <redirected >redirected.copy
            env -i /bin/cp bare bare.copy
            cp crowded crowded.copy
        """)
        self.assertEqual(result.stderr, "")
        self.run_command("sh", "-c", "pmembb exec cat <inherited >inherited.copy")
        self.assert_copies("cp", other, *(path.name for path in self.folder.glob("*.copy")))
        self.assertEqual(len(list(self.folder.glob("*.copy"))), 7)
        with tarfile.open(self.folder / "archive") as archive:
            self.assertTrue(archive.extractfile("tar").read() == archive.extractfile("killed").read() == DATA)
            self.assertNotIn("pmembb", str(archive.getmember("tar").pax_headers))
        self.assertEqual(self.pending_files(), [])

    @one_node
    def test_hdf5_and_netcdf_tools_read_and_update_the_data(self):
        numbers = ", ".join(map(str, range(20000)))
        text = f"netcdf n {{ dimensions: x = 20000; variables: int v(x); data: v = {numbers}; }}"
        (self.folder / "text").write_text(text)
        self.run_command("ncgen", "-k", "nc4", "-o", "original", "text")
        self.job("""
            for name in "h5dump", "ncdump", "h5py", "replaced":
                file = create(name)
                if rank == world.size - 1:
                    file.Write_at(0, Path("original").read_bytes())
                file.Close()
        """, drain="keep")
        for tool in "h5dump", "ncdump":
            self.assertTrue(self.bytes_of(tool) != self.bytes_of("original"))
            shown, expected = (self.guarded(tool, name).stdout.split("\n", 1)[1] for name in (tool, "original"))
            self.assertTrue(shown == expected and "19999" in shown)
        self.python("""
            import h5py
            with h5py.File("h5py", "r+") as file:
                assert list(file["v"][:]) == list(range(20000))
                file["v"][10000] = -1
        """)
        bring_back = self.hide_pools()
        self.python("import h5py; h5py.File('replaced', 'w')['v'] = [7]")
        bring_back()
        self.drain(ok=None)
        self.assertIn("(10000): -1", self.run_command("h5dump", "-d", "v", "-s", 10000, "-c", 1, "h5py").stdout)
        self.assertIn("(0): 7\n", self.run_command("h5dump", "replaced").stdout)

    @one_node
    def test_every_way_to_open_fails_out_of_reach_and_drains_within(self):
        self.keep(*OPENERS, "spawned", "clipped")
        bring_back = self.hide_pools()
        result = self.python(CALLS, """
            for name, call in openers(os.O_RDONLY, b"r").items():
                assert call(name.encode()) == -1 and ctypes.get_errno() == 5, name
            assert libc.truncate(b"clipped", c_long(9000)) == -1
            try:
                os.write(os.open("clipped", os.O_WRONLY | os.O_NONBLOCK), b"lost")
                raise SystemExit("a write has gone beneath the log")
            except OSError:
                pass
        """)
        self.assertEqual(len(self.messages(result)), len(OPENERS) + 1, result.stderr)
        self.assertIn(f"{os.uname().nodename}:{self.pool}", self.messages(result)[0])
        bring_back()
        self.python(CALLS, f"""
            import signal
            children = []
            signal.signal(signal.SIGCHLD, lambda *_: children.append(1))
            for name, call in openers(os.O_RDONLY, b"r").items():
                assert os.pread(call(name.encode()), 99, {SIZE - 99}) == {DATA[-99:]}, name
            os.truncate("clipped", 9000)
            assert not children
            actions = [(os.POSIX_SPAWN_OPEN, 0, "spawned", os.O_RDONLY, 0)]
            assert os.waitpid(os.posix_spawnp("cmp", ["cmp", "-", "open"], {{}}, file_actions=actions), 0)[1] == 0
        """)
        self.assert_copies(*OPENERS)
        self.assert_whole(9000, self.folder / "clipped")

    def test_replacing_works_out_of_reach_and_no_log_lands_later(self):
        ways = {"shell": ": >shell", "cp": "cp /dev/null cp", "truncate": "touch truncate; truncate -s 0 truncate"}
        names = [*ways, "open", "fopen", "creat", "cut", "outer", "reachable"]
        self.keep(*names)
        self.shell(": >reachable")
        bring_back = self.hide_pools()
        results = [self.shell("\n".join(ways.values())), self.run_command("sh", "-c", "pmembb exec true >outer")]
        results.append(self.python(CALLS, """
            for name in "open", "fopen":
                assert openers(os.O_WRONLY | os.O_TRUNC, b"w")[name](name.encode()) >= 0
            assert libc.creat(b"creat", 0o666) >= 0
            os.truncate("cut", 0)
        """))
        self.assertEqual([result.stderr for result in results], [""] * 3)
        for name in names:
            self.assertEqual((self.bytes_of(name), os.listxattr(self.folder / name)), (b"", []), name)
            os.truncate(self.folder / name, SIZE)  # So that a log would fit.
        self.assertNotIn(str(self.folder / "reachable"), [file["path"] for file in self.pending_files()])
        bring_back()
        self.drain(ok=None)
        for name in names:
            self.assertTrue(self.bytes_of(name) == bytes(SIZE), name)

    @one_node
    def test_marks_beside_the_file_count(self):
        fault = f"magic:{0x0BD00BD0}"  # Lustre, where clients may lack attributes.
        self.keep("file", fault=fault)
        for name in os.listxattr(self.file):
            os.removexattr(self.file, name)
        self.guarded("cp", "file", "copy", prefix=["env", f"LD_PRELOAD={FAULTS}", f"PMEMBB_TEST_FAULT={fault}"])
        self.assert_copies("copy")
        self.assertEqual(sorted(os.listdir(self.folder)), ["copy", "file"])

    @one_node
    def test_a_copy_of_an_incomplete_file_is_refused_until_it_is_replaced(self):
        self.keep("file")
        self.run_command("cp", "-a", "file", "copy")
        self.assert_one_message(self.guarded("cat", "copy", ok=False), "copy")
        self.assertEqual(self.run_command("pmembb", "check", "--wait", "copy", ok=False).returncode, 1)
        self.guarded("cp", "file", "copy")
        self.assert_copies("file", "copy")

    @one_node
    def test_a_mark_that_leads_to_another_files_log_leaves_that_alone(self):
        self.keep("file", "forged", "deleted")
        for forged in "forged", "deleted":
            theirs, own = (max(os.listxattr(self.folder / name), key=len) for name in ("file", forged))
            name = ".".join(own.split(".")[:3] + theirs.split(".")[3:])
            os.setxattr(self.folder / forged, name, os.getxattr(self.file, theirs))
        self.job("assert error_of(read, 'forged') == MPI.ERR_BAD_FILE; MPI.File.Delete('deleted')", ranks=1)
        self.assert_one_message(self.guarded("cat", "forged", ok=False), "forged", "another file")
        self.shell(": >forged; cp file copy")
        self.assert_copies("copy")

    @several_nodes
    def test_an_ended_jobs_other_nodes_are_named(self):
        self.keep("file")
        for node in "node0", "node1":
            result = self.guarded("cp", "file", "copy", ok=False, prefix=["nodes", "--shell", node])
            self.assert_one_message(result, "file", "node1" if node == "node0" else "node0")
        self.assertFalse((self.folder / "copy").exists())
        self.drain()
        self.assert_copies("file")

    def test_check_needs_no_pool_and_can_wait(self):
        name = "$(a b)\x1b"
        self.keep(name)
        self.file.write_text("whole")
        bring_back = self.hide_pools()
        for words, status in ((["file"], 0), (["file", name], 1), ([name, "absent"], 2), (["."], 2), ([], 2)):
            result = self.run_command("pmembb", "check", *words, ok=None)
            self.assertEqual(result.returncode, status, words)
            self.assertNotIn("\x1b", result.stdout + result.stderr)
        bring_back()
        last_node = ["nodes", "--shell", f"node{NODES - 1}"] if NODES > 1 else ["sh", "-c"]
        with subprocess.Popen([*last_node, "exec pmembb check --wait *b*"], cwd=self.folder, stdout=subprocess.PIPE,
                              text=True) as waiting:
            try:
                self.assertIn(self.pool, waiting.stdout.readline())
                self.assertIsNone(waiting.poll())
                self.drain()
                self.assertEqual(waiting.wait(30), 0)
            finally:
                waiting.kill()
        self.assert_copies(name)

    @one_node
    def test_programs_out_of_reach_get_a_message_and_still_run(self):
        shutil.copy(STATIC, self.folder / "odd\x1b")
        (script := self.folder / "script").write_text(f"#!{STATIC} --version\n")
        script.chmod(0o755)
        for result in (self.guarded(STATIC, "--version"), self.shell("./odd* --version"), self.guarded("env", script),
                       self.python(f"import subprocess; subprocess.run(['{STATIC}', '--version'])"),
                       self.run_command("pmembb", "run", "-n", 1, STATIC, "--version")):
            self.assert_one_message(result, "the guard cannot")
            self.assertNotIn("\x1b", result.stderr)
            self.assertIn("ldconfig", result.stdout)
        self.assertEqual(self.shell(f"ldd /bin/sh; LD_PRELOAD= {STATIC} --version").stderr, "")

    @one_node
    @as_root
    def test_a_setuid_program_gets_a_message(self):
        program = shutil.copy("/bin/true", self.folder)
        shutil.chown(program, "nobody")
        os.chmod(program, 0o4755)
        self.assert_one_message(self.shell("./true"), "./true", "other rights")

    @one_node
    def test_exec_passes_on_arguments_and_status_and_loads_only_the_guard(self):
        self.assertEqual(self.guarded("--path", self.pool, "--", "echo", "--path", "-h").stdout, "--path -h\n")
        for words, status in ((["sh", "-c", "exit 7"], 7), (["absent"], 127), (["/"], 126), ([], 125),
                              (["--path", "nowhere", "true"], 125), (["sh", "-c", "kill $$"], -signal.SIGTERM)):
            self.assertEqual(self.guarded(*words, ok=False).returncode, status, words)
        plain, guarded = ({Path(line.split()[-1]).name for line in result.stdout.splitlines() if ".so" in line}
                          for result in (call("cat", "/proc/self/maps") for call in (self.run_command, self.guarded)))
        self.assertEqual(guarded - plain, {"libpmembb-guard.so"})

    @one_node
    def test_an_installation_may_have_a_space_in_its_path_and_never_fails_silently(self):
        self.keep("file", "other")
        build, prefix = Path(FAULTS).parent.parent, self.folder / "a prefix"
        shutil.copytree(build / "lib/pmembb", prefix / "lib/pmembb")
        (prefix / "bin").mkdir()
        command = shutil.copy(build / "bin/pmembb", prefix / "bin")
        self.run_command(command, "exec", "env", "-i", "/bin/cp", "file", "copy")
        self.assert_copies("copy")
        result = self.run_command(command, "exec", "sh", "-c", "rm a*/bin/pmembb; cat other", ok=False)
        self.assert_one_message(result, "cannot be started")


class Ranks(GuardTest):
    def test_posix_sees_mpi_writes_and_is_never_overwritten_in_any_mode(self):
        self.guarded_job(f"""
            import ctypes, subprocess
            SIZE, last = {SIZE}, rank == world.size - 1
            libc = ctypes.CDLL(None)
            libc.fopen.restype = ctypes.c_void_p

            def written(name, close):
                file = create(name, drain=mode)
                burst(file, SIZE)
                if close:
                    file.Close()
                world.allreduce(0)  # On one node, that ends no burst.
                return file

            def write_header(name, how):
                stream = ctypes.c_void_p(libc.fopen(name.encode(), how))
                assert libc.fputs(b"h" * 9000, stream) >= 0 and libc.fclose(stream) == 0

            uses = {{
                "read": lambda name: whole(name, SIZE),
                "system": lambda name: os.system(f"cp -a {{name}} {{name}}.copy") == 0,
                "vfork": lambda name: subprocess.run(["cp", "-a", name, name + ".copy"]).returncode == 0,
                "update": lambda name: write_header(name, b"r+") is None,
                "replace": lambda name: write_header(name, b"w") is None,
            }}
            for mode in "sync", "background", "manual", "keep":
                for close in False, True:
                    for use, call in uses.items():
                        file = written(name := f"{{use}}-{{mode}}-{{close}}", close)
                        assert not last or call(name), name
                        world.Barrier()
                        if use == "replace":
                            file = create(name, drain=mode) if close else file
                            file.Set_view(0)
                            file.Write_at(SIZE + rank, b"t")
                        if not close or use == "replace":
                            file.Close()
        """)
        self.drain()
        expected = {"update": b"h" * 9000 + DATA[9000:], "replace": (b"h" * 9000).ljust(SIZE, b"\0") + b"tt"}
        files = list(self.folder.iterdir())
        self.assertEqual(len(files), 4 * 2 * 7)
        for file in files:
            self.assertTrue(file.read_bytes() == expected.get(file.name.split("-")[0], DATA), file.name)
            self.assertEqual(os.listxattr(file), [], file.name)

    def test_a_descriptor_that_stays_open_ends_the_deferring_and_nothing_else_does(self):
        self.guarded_job(f"""
            SIZE, last = {SIZE}, rank == world.size - 1
            def is_marked(name):
                return os.system(f"pmembb check {{name}} >/dev/null") != 0

            early = os.open("early", os.O_RDWR | os.O_CREAT) if last else None
            file = create("early")
            write(file, SIZE)
            world.Barrier()
            assert not last or os.pwrite(early, b"newer", 9000) == 5
            file.Close()

            for end in MPI.File.Sync, MPI.File.Close:
                file = create(end.__name__)
                if last:
                    with open(end.__name__, "rb") as first:
                        duplicate = os.dup(first.fileno())
                world.Barrier()
                write(file, SIZE)
                end(file)
                assert not last or os.pread(duplicate, SIZE, 0) == content(0, SIZE), end

            file, reader = create("deferred"), MPI.File.Open(world, "deferred")
            for size in SIZE // 2, SIZE:
                write(file, size)
                file.Sync()
                assert rank != 0 or os.stat("deferred").st_size == size
                world.Barrier()
            file.Close()
            assert read("deferred") == content(0, SIZE) and is_marked("deferred")
            world.Barrier()
        """, drain="manual")
        self.assertTrue(self.bytes_of("early") == DATA[:9000] + b"newer" + DATA[9005:])
        self.assert_copies("deferred")

    def test_serial_h5py_updates_a_file_after_its_close(self):
        self.guarded_job("""
            import h5py
            with h5py.File("file", "w", driver="mpio", comm=world) as file:
                file.create_dataset("v", (2, 9000), "i")[rank] = rank + 1
            if rank == 1:
                with h5py.File("file", "r+") as file:
                    assert file["v"][:].sum() == 27000
                    file["v"][:, 5000] = -1
        """, drain="manual")
        shown = self.run_command("h5dump", "-d", "v", "-s", "0,4999", "-c", "2,2", "file").stdout
        self.assertRegex(shown, r"\): 1, -1,\n.*\): 2, -1\n")

    def test_a_later_job_reads_kept_files_with_posix_before_it_opens_any(self):
        self.keep("both", "child")
        self.job(f"checkpoint('one', {SIZE})", ranks=1, nodes=1, drain="keep")
        self.guarded_job(f"""
            assert whole("both", {SIZE})
            assert rank == 0 or (os.system("cp child copy") == 0 and whole("one", {SIZE}))
        """, more=["-x", "LD_PRELOAD=libm.so.6"])
        self.assert_copies("both", "copy", "one")

    @several_nodes
    def test_a_node_that_has_opened_nothing_reaches_the_logs(self):
        self.guarded_job(f"""
            if rank == 0:
                file = create(comm=MPI.COMM_SELF)
                write(file, {SIZE}, alone=True)
                file.Close()
            world.Barrier()
            assert rank == 0 or whole(size={SIZE})
            world.Barrier()
        """, drain="keep", more=["--mca", "mca_base_env_list", "A=b"])
        self.assert_copies("file")

    @several_nodes
    def test_members_of_a_set_are_drained_and_replaced(self):
        self.guarded_job(f"""
            checkpoint("read", {SIZE})
            checkpoint("replaced", {SIZE})
            if rank == 1:
                assert whole("read", {SIZE})
                Path("replaced").write_bytes(b"n" * {SIZE})
            world.Barrier()
        """, drain="manual", redundancy=1)
        self.assert_copies("read")
        self.assertTrue(self.bytes_of("replaced") == b"n" * SIZE)

    def test_a_process_that_cannot_reach_a_running_jobs_log_still_replaces_its_file(self):
        self.job(f"""
            import subprocess
            checkpoint(end={SIZE})
            if rank == 0:
                # Another host has other pools.
                script = "hostname elsewhere; ! pmembb exec cat file && pmembb exec cp new file"
                Path("new").write_bytes(b"n" * {SIZE})
                subprocess.run(["unshare", "--uts", "--map-root-user", "sh", "-ec", script], check=True)
            world.Barrier()
        """, drain="manual")
        self.assertTrue(self.bytes_of("file") == b"n" * SIZE)
