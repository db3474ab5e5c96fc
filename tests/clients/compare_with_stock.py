"""Runs a program on two nodes, with ROMIO and then with pmembb, and compares the files. Runs under tests/rigs/nodes.

The program writes into its current folder. It must verify what it reads back by itself.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def run(folder, *command):
    result = subprocess.run(command, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if result.returncode != 0:
        sys.exit(f"{result.stdout}\nexit status {result.returncode} in {folder.name}: {' '.join(map(str, command))}")
    return result.stdout


def mpiexec(folder, *arguments):
    return run(folder, "timeout", "90", "mpiexec", "-H", "node0:2,node1:2", "--bind-to", "none",
               "--mca", "mpi_yield_when_idle", "1", *arguments)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def differences(differ, expected, folder):
    """Fails on a difference. h5diff succeeds on objects that it cannot compare, so the output matters too."""
    options = ["--compare"] if differ == "h5diff" else []
    return [run(folder, differ, *options, expected / name, name) for name in names_in(expected)]


def run_with_pmembb(folder, mode, program):
    """Returns the job report's entries by file name."""
    pool = "/dev/shm"  # private to each node of the rig
    settings = {"path": pool, "size": "64M", "drain": mode, "report": "json"}
    options = [word for name, value in settings.items() for word in ("--mca", f"io_pmembb_{name}", value)]
    output = mpiexec(folder, "--mca", "io", "pmembb", *options, *program)
    if mode == "keep":
        mpiexec(folder, "--map-by", "ppr:1:node", "pmembb", "drain", "--path", pool)
    reports = [json.loads(line) for line in output.splitlines() if line.startswith('{"pmembb_report"')]
    assert len(reports) == 1, f"{mode}: expected one job report in:\n{output}"
    return {Path(entry["path"]).name: entry for entry in reports[0]["pmembb_report"]["files"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--differ", required=True, help="a program that fails when two files differ")
    parser.add_argument("--modes", default="sync,background,manual,keep", help="values of io_pmembb_drain to try")
    parser.add_argument("program", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        stock = Path(scratch, "stock")
        stock.mkdir()
        mpiexec(stock, "--mca", "io", "romio321", *arguments.program)
        assert names_in(stock), "the program wrote no file"
        none = differences(arguments.differ, stock, shutil.copytree(stock, Path(scratch, "copy")))
        for mode in arguments.modes.split(","):
            folder = Path(scratch, mode)
            folder.mkdir()
            report = run_with_pmembb(folder, mode, arguments.program)
            assert names_in(folder) == names_in(stock), f"{mode}: left {names_in(folder)}"
            found = differences(arguments.differ, stock, folder)
            assert found == none, f"{mode}: {found}"
            for name in names_in(stock):
                size, logged = (folder / name).stat().st_size, report[name]["bytes_logged"]
                served = logged + (report[name]["bytes_written_through"] if mode == "sync" else 0)
                assert served > size / 2, f"{mode}: {name} has {size} bytes, but went past pmembb: {report[name]}"
                print(f"{mode}: {name} equals the stock component's; {size} bytes, {logged} logged")


main()
