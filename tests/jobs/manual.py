"""Runs the commands of a page of the manual.

    manual.py PAGE

The page's `sh` blocks run in order in one shell, in the working folder, and each command must succeed. A `text` block
straight after one shows lines of its output, in their order, where `...` stands for any text. Other blocks are left
alone.
"""

import re
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
BLOCK = re.compile(r"^```sh\n(.*?)^```\n(?:\s*^```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)


def require_lines(shown, output, commands):
    lines = iter(output.splitlines())
    for wanted in shown.splitlines():
        pattern = ".*".join(map(re.escape, wanted.split("...")))
        if not any(re.fullmatch(pattern, line) for line in lines):
            raise AssertionError(f"the page shows {wanted!r}, but\n{commands}printed\n{output}")


def run_page(page, prefix=(), **options):
    """Raises an AssertionError that names the block at fault. The options are those of subprocess.run."""
    blocks = BLOCK.findall(Path(page).read_text())
    if not blocks:
        raise AssertionError(f"{page} has no commands")
    end = secrets.token_hex(16)
    # The shell does not stop at a failure on the left of &&, but leaves its status.
    script = "".join(f"{commands}(exit $?)\necho {end}\n" for commands, _ in blocks)
    with tempfile.TemporaryFile("w+", errors="replace") as log:  # A pipe would wait for what the page leaves running.
        subprocess.run([*prefix, "bash", "-eu", "-o", "pipefail", "-c", script], stdin=subprocess.DEVNULL, stdout=log,
                       stderr=log, timeout=300, **options)
        log.seek(0)
        *outputs, rest = log.read().split(f"{end}\n")
    for (commands, shown), output in zip(blocks, outputs):
        require_lines(shown, output, commands)
    if len(outputs) < len(blocks):
        raise AssertionError(f"this block of {page} failed:\n{blocks[len(outputs)][0]}It printed:\n{rest}")


if __name__ == "__main__":
    run_page(sys.argv[1])
