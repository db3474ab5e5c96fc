"""Runs generated job histories under the stock component and under pmembb, and compares what they show.

  with-build python3 run.py 1-2000                              a range of seeds
  with-build python3 run.py 17                                  one seed again
  with-build python3 run.py --deferred 1-2000                   the same in the deferred modes
  python3 run.py --print 17                                     only its history
  with-build python3 run.py --store DIR --test none 1-2000      the stock half ahead, for later runs with that --store

The files are made under $PFS, or else in the folder for temporary files.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cluster import Cluster
from compare import check_stock, compare
from deferred import DeferredExecution
from execute import SERVER, Execution
from generate import generate
from history import NODES, Job, text
from model import views_of
from outcome import Store

MAX_FAULTS_SHOWN = 12


def seed_list(word):
    seeds = []
    for part in word.split(","):
        first, _, last = part.partition("-")
        seeds += range(int(first), int(last or first) + 1)
    return seeds


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seeds", type=seed_list, help="such as 17, 1-2000 or 3,8,20-29")
    parser.add_argument("--print", action="store_true", help="print the histories, and run nothing")
    parser.add_argument("--test", choices=["pmembb", "stock", "none"], default="pmembb",
                        help="what to compare with stock (default: pmembb)")
    parser.add_argument("--deferred", action="store_true",
                        help="use the deferred modes, with the guard, epilogs, check and gc")
    parser.add_argument("--store", metavar="DIR", help="keep stock's outcomes here, and reuse them")
    parser.add_argument("--rigs", type=int, default=4, help="clusters to run side by side (default: 4)")
    parser.add_argument("--timeout", type=int, default=60, help="seconds that a job may take (default: 60)")
    parser.add_argument("--brief", action="store_true", help="print only the first fault of a seed that fails")
    parser.add_argument("--rig", type=int, help=argparse.SUPPRESS)  # Set for the copy of this program in each rig.
    return parser.parse_args()


def stock_component():
    """ROMIO, whose name has its version in it."""
    components = subprocess.run(["ompi_info", "--parsable"], capture_output=True, text=True, check=True).stdout
    return re.search(r"^mca:io:(romio\d*):", components, re.MULTILINE)[1]


def report(seed, history, component, faults, outcome, brief):
    lines = [f"at {number}, {fault}" for number, fault in sorted(faults, key=lambda fault: fault[0])]
    if brief:
        return f"seed {seed} fails under {component}: {lines[0]}"
    if len(lines) > MAX_FAULTS_SHOWN:
        lines[MAX_FAULTS_SHOWN:] = [f"and {len(lines) - MAX_FAULTS_SHOWN} more"]
    messages = [line for line in outcome.output.splitlines() if line.strip("- ")]
    return "\n".join([f"=== seed {seed}", text(history), "--- output", *messages,
                      f"--- seed {seed} fails under {component}", *lines, ""])


def run_seed(seed, options, cluster, stock_name):
    """Returns counts for the summary, and a report if the seed fails."""
    history, store = generate(seed), Store(options.store)
    views = views_of(history)
    if not (stock := store.load(history)):
        stock = Execution.outcome_of(history, stock_name, cluster, options.timeout)
        if faults := check_stock(views, stock):
            return {}, report(seed, history, stock_name, faults, stock, options.brief)
        store.save(history, stock)
    if options.test == "none":
        return {}, None
    component = stock_name if options.test == "stock" else options.test
    execution = DeferredExecution if options.deferred else Execution
    tested = execution.outcome_of(history, component, cluster, options.timeout)
    faults, explained = compare(views, stock, tested)
    excused = 0
    if faults and SERVER:
        # A store's outcomes come from a local disk. NFS promises POSIX calls less, whichever component has the file.
        on_nfs = Execution.outcome_of(history, stock_name, cluster, options.timeout)
        also_wrong = {fault[0] for fault in check_stock(views, on_nfs)}
        excused = sum(number in also_wrong for number, _ in faults)
        faults = [fault for fault in faults if fault[0] not in also_wrong]
    counts = {"explained": explained, "as with stock": excused, **tested.counts,
              "agents to kill": sum(len(entry.killed_agents) for entry in history if isinstance(entry, Job))}
    return counts, report(seed, history, component, faults, tested, options.brief) if faults else None


def work_in_rig(options):
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))  # Before each remote shell, mpiexec closes that many.
    cluster, stock_name = Cluster(), stock_component()
    for seed in options.seeds[options.rig::options.rigs]:
        print(json.dumps([seed, *run_seed(seed, options, cluster, stock_name)]), flush=True)


def run_rig(rig):
    """Returns the rig's exit status, and what run_seed() gave for each of its seeds."""
    results = []
    with subprocess.Popen(["nodes", str(NODES), sys.executable, "-B", *sys.argv, f"--rig={rig}"], text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        for line in process.stdout:
            results.append(json.loads(line))
            if failure := results[-1][2]:
                print(f"{failure}\n", end="", flush=True)
    return process.returncode, results


def run_rigs(options):
    start = time.monotonic()
    with ThreadPoolExecutor(options.rigs) as pool:
        rigs = list(pool.map(run_rig, range(min(options.rigs, len(options.seeds)))))
    results = [result for _, results in rigs for result in results]
    failed = sorted(seed for seed, _, failure in results if failure)
    counts = sum((Counter(counts) for _, counts, _ in results), Counter())
    print(f"{len(results) - len(failed)} of {len(options.seeds)} histories passed in {time.monotonic() - start:.0f} s. "
          f"{counts['agents killed']} agents were killed, which explains {counts['explained']} differences.")
    if options.deferred:
        print(f"{counts['incomplete']} times a file stayed incomplete. Plain drains finished {counts['by epilogs']} "
              f"times, and asked for mpiexec {counts['beyond epilogs']} times.")
    if counts["as with stock"]:
        print(f"{counts['as with stock']} differences from a local disk are at steps where stock has one on NFS too.")
    if failed:
        print("Failed seeds:", ",".join(map(str, failed)))
        return 1
    if options.test == "pmembb" and counts["agents to kill"] and not counts["agents killed"]:
        print("No agent was found to kill, so recovery was not tested.")
        return 1
    return next((status for status, _ in rigs if status), 0)


def main():
    options = parse_options()
    if options.print:
        for seed in options.seeds:
            print(f"=== seed {seed}\n{text(generate(seed))}")
        return 0
    return run_rigs(options) if options.rig is None else work_in_rig(options)


if __name__ == "__main__":
    sys.exit(main())
