"""What a small job asks of the file system and of the network. Runs under the `nodes` rig, with one rank on each."""

import json
import os
import re
import tempfile
from pathlib import Path

from .launcher import JOB_TIMEOUT_SECONDS, run

# The calls that take a name, or ask about a file or change anything of it but its bytes.
METADATA_CALLS = ("openat,access,faccessat,faccessat2,newfstatat,statx,statfs,fstatfs,getdents64,mkdir,rmdir,unlink,"
                  "listxattr,flistxattr,fgetxattr,fsetxattr,fremovexattr,fchown,fchmod,utimensat,ftruncate,fallocate")
# The second half of a line, and the allocation that precedes a large write to a local file.
NO_CALL_OF_ITS_OWN = re.compile(" resumed>|FALLOC_FL_KEEP_SIZE")
CLOSED = "/pmembb-costs has closed its file"

Figures = dict[str, float]


def launch(scenario: str, file: Path, settings: dict[str, str], wrapper: tuple[str, ...] = ()) -> Figures:
    nodes = len(os.environ["NODE_HOLDERS"].split())
    options = [word for item in {"mpi_yield_when_idle": "1", **settings}.items() for word in ("--mca", *item)]
    job = run(["mpiexec", "--timeout", str(JOB_TIMEOUT_SECONDS), "--bind-to", "none", *options,
               "-H", ",".join(f"node{node}" for node in range(nodes)), *wrapper, "pmembb-costs", scenario, str(file)])
    figures: Figures = json.loads(job.output)
    return figures


def metadata_calls(scenario: str, file: Path, settings: dict[str, str]) -> list[list[str]]:
    """Those on the file or in its folder that each node makes, its agent included, until its rank has closed it."""
    with tempfile.TemporaryDirectory() as traces:
        trace = f'exec strace --seccomp-bpf -f -qq -y -s 200 -e trace={METADATA_CALLS} -o "$0/$(hostname)" "$@"'
        launch(scenario, file, settings, ("sh", "-c", trace, traces))
        names_folder = re.compile(f'["<]{re.escape(str(file.parent))}[/">]')
        return [[line for line in path.read_text().partition(CLOSED)[0].splitlines()
                 if names_folder.search(line) and not NO_CALL_OF_ITS_OWN.search(line)]
                for path in sorted(Path(traces).iterdir())]
