"""Each check's power on a planted bias, and its false alarms where there is none.

python -m benchmarks.checks [--runs 400] [--rows 2000] [--null-rows 300] [SCENARIO...]

A scenario that fits models gets a quarter of the runs, and a fifth as many have a bias planted.
"""

import argparse
import time
import zlib

import numpy as np

from benchmarks.checks_scenarios import FITS_MODELS, SCENARIOS

COLUMNS = ["Scenario", "Planted", "Mean estimate", "Covered", "Found", "False alarms", "CPU s"]


def pick(report, fields):
    return next(f for f in report.findings if all(getattr(f, k) == v for k, v in fields.items()))


def excludes(finding, value):
    low, high = finding.estimate.low, finding.estimate.high
    return low is not None and high is not None and not low <= value <= high


def is_biased(finding):
    return finding.verdict == "biased"


def measure(name, runs, rows, null_rows):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    runs = max(runs // 4, 1) if name in FITS_MODELS else runs
    planted = [SCENARIOS[name](rng, rows, 1) for _ in range(max(runs // 5, 1))]
    found = [pick(report, fields) for report, fields, _ in planted]
    truth = planted[0][2]
    alarms = sum(
        any(map(is_biased, SCENARIOS[name](rng, null_rows, 0)[0].findings)) for _ in range(runs)
    )
    return [
        name.replace("_", " "),
        f"{truth:.3f}",
        f"{np.mean([finding.estimate.value for finding in found]):.3f}",
        f"{sum(not excludes(finding, truth) for finding in found)}/{len(found)}",
        f"{sum(map(is_biased, found))}/{len(found)}",
        f"{alarms}/{runs} ({alarms / runs:.1%})",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SCENARIO")
    parser.add_argument("--runs", type=int, default=400, help="runs with no bias")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--null-rows", type=int, default=300)
    options = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|")
    print("|---" * len(COLUMNS) + "|")
    for name in options.names or SCENARIOS:
        started = time.process_time()
        cells = measure(name, options.runs, options.rows, options.null_rows)
        print("|", " | ".join(cells), f"| {time.process_time() - started:.0f} |", flush=True)


if __name__ == "__main__":
    main()
