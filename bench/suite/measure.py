"""Measures the cases of one site, from inside its rig."""

import sys
import tempfile
import time
from pathlib import Path

from .launcher import JobFailed, Launcher, launcher_with_ready_pool
from .model import Case, Contender, Results, Samples, Site
from .programs import OutsidePrograms, Trial


def measure_case(launcher: Launcher, outside: OutsidePrograms, folder: Path, case: Case, contenders: list[Contender],
                 effort: int) -> dict[str, Samples]:
    """The contenders take turns, in alternating order, so that a change in the machine's mood falls on all of them."""
    measured: dict[str, Samples] = {contender.value: {} for contender in contenders}
    fitted_sizes: dict[Contender, int] = {}
    turns = list(contenders)
    for _ in range(case.launches * effort):
        for contender in list(turns):
            samples = measured[contender.value]
            sized_as = Contender.DEFAULT if contender is Contender.EARLIER else contender  # both builds move the same
            fitted_size = fitted_sizes.get(sized_as)
            try:
                with tempfile.TemporaryDirectory(prefix="matrix.", dir=folder) as scratch:
                    trial = Trial(launcher, outside, case, contender, f"{scratch}/checkpoint", fitted_size)
                    for metric, values in trial.measure().items():
                        samples.setdefault(metric, []).extend(values)
                if "size" in samples:
                    fitted_sizes.setdefault(sized_as, int(samples["size"][0]))
            except JobFailed as failure:
                print(f"FAILED: {case.name}, {contender.value}: {failure}", file=sys.stderr)
                samples.clear()
                turns.remove(contender)
        turns.reverse()
    return measured


def measure_site(site: Site, folder: Path, cases: dict[Case, list[Contender]], outside: OutsidePrograms,
                 effort: int) -> Results:
    results: Results = {}
    with launcher_with_ready_pool(site, outside.earlier_build) as launcher:
        for case, wanted in cases.items():
            if contenders := [each for each in wanted if outside.can_run(case, each)]:
                start = time.monotonic()
                results[case.name] = measure_case(launcher, outside, folder, case, contenders, effort)
                print(f"{time.monotonic() - start:5.1f} s  {case.name}", file=sys.stderr)
    return results
