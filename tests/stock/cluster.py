"""Looks at and changes the nodes of the `nodes` rig, from a test or from a rank."""

import contextlib
import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path

# This module kills agents, removes pools and mounts over /dev. Only the rig's namespaces make that harmless.
HOLDERS = os.environ.get("NODE_HOLDERS", "").split()
assert len(HOLDERS) == 2, "these tests run under `nodes 2`"

# After this many seconds, something counts as hung.
PATIENCE = float(os.environ.get("PATIENCE", 40))


def wait_until(condition, what, seconds=PATIENCE):
    """Without calling MPI, and with pauses much shorter than the time for which a burst stays in the log."""
    deadline = time.monotonic() + seconds
    while True:
        late = time.monotonic() > deadline
        if result := condition():
            return result
        assert not late, f"waited {seconds} s in vain for {what}"
        time.sleep(0.001)


def agents():
    """Their process ids, on all nodes."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{pid}/comm").read_text() == "pmembb-agent\n":
                found.append(int(pid))
    return found


def agents_of_this_node():
    found = []
    for pid in agents():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if os.readlink(f"/proc/{pid}/ns/uts") == os.readlink("/proc/self/ns/uts"):
                found.append(pid)
    return found


def wait_for_agents():
    wait_until(lambda: not agents(), "the agents to exit")


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


def resume_all(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def marks(path):
    return [name for name in os.listxattr(path) if name.startswith("user.pmembb.")]


def pools():
    """Their files, on all nodes."""
    found = []
    for holder in HOLDERS:
        for path in Path(f"/proc/{holder}/root/dev/shm").glob("pmembb*"):
            found += [Path(folder, name) for folder, _, names in os.walk(path) for name in names] + [path]
    return found


def pool_bytes():
    """The memory that the pools of all nodes occupy."""
    total = 0
    for path in pools():
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total


def reset():
    """Removes what jobs have left, so that one failure does not cause the next."""
    for pid in agents():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_for_agents()
    if pools():
        on_all_nodes("rm -rf /dev/shm/pmembb*")


def on_all_nodes(script):
    for holder in HOLDERS:
        subprocess.run(["nsenter", "-t", holder, "-m", "sh", "-ec", script], check=True)


@contextlib.contextmanager
def mounted(place, script):
    """While each node has at `place` what `script` mounts there."""
    on_all_nodes(script)
    try:
        yield
    finally:
        on_all_nodes(f"umount --lazy '{place}'")


@contextlib.contextmanager
def second_network(name, prefix):
    """While the nodes have a second link, which comes after their first."""
    subprocess.run(["ip", "link", "add", "name", name, "type", "veth", "peer", "name", name, "netns", HOLDERS[1]],
                   check=True)
    try:
        for number, holder in enumerate(HOLDERS, 1):
            script = f"ip address add {prefix}.{number}/24 dev {name} && ip link set {name} up"
            subprocess.run(["nsenter", "-t", holder, "-n", "sh", "-c", script], check=True)
        yield
    finally:
        subprocess.run(["ip", "link", "delete", name], check=True)


def dev_shm(options):
    return mounted("/dev/shm", f"mount -t tmpfs -o {options} shm /dev/shm")


def no_dev_shm():
    return mounted("/dev", """
        new=$(mktemp -d)
        mount -t tmpfs dev "$new"
        for name in null zero random urandom; do touch "$new/$name"; mount --bind "/dev/$name" "$new/$name"; done
        mount --no-mtab --move "$new" /dev
        rmdir "$new"
    """)


@contextlib.contextmanager
def shared_tmpfs(folder, size):
    """One file system that both nodes see. No mount command reaches from one namespace into another."""
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "small", folder], check=True)
    clone, from_descriptor = 1, 4  # OPEN_TREE_CLONE and MOVE_MOUNT_F_EMPTY_PATH
    tree = ctypes.CDLL(None).open_tree(-1, bytes(folder), clone)
    attach = f"import ctypes; exit(ctypes.CDLL(None).move_mount({tree}, b'', -1, {bytes(folder)}, {from_descriptor}))"
    subprocess.run(["nsenter", "-t", HOLDERS[1], "-m", "/usr/bin/python3", "-c", attach], check=True, pass_fds=[tree])
    os.close(tree)
    try:
        yield
    finally:
        on_all_nodes(f"umount --lazy '{folder}'")
