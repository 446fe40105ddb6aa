"""Each check's power on a planted bias, and its false alarms where there is none.

python -m benchmarks.checks [--runs 200] [--rows 2000] [--null-rows 300] [SCENARIO...]
"""

import argparse
import time
import zlib

import numpy as np

from benchmarks.checks_scenarios import SCENARIOS


def pick(report, fields):
    return next(f for f in report.findings if all(getattr(f, k) == v for k, v in fields.items()))


def excludes(finding, value):
    low, high = finding.estimate.low, finding.estimate.high
    return low is not None and high is not None and not low <= value <= high


def measure(name, runs, rows, null_rows):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    planted = [SCENARIOS[name](rng, rows, 1) for _ in range(max(runs // 4, 1))]
    found = [pick(report, fields) for report, fields, _ in planted]
    truth = planted[0][2]
    nulls = [SCENARIOS[name](rng, null_rows, 0)[0].findings for _ in range(runs)]
    return [
        name.replace("_", " "),
        "" if truth is None else f"{truth:.3f}",
        f"{np.mean([f.estimate.value for f in found]):.3f}",
        "" if truth is None else f"{np.mean([not excludes(f, truth) for f in found]):.0%}",
        f"{np.mean([f.verdict == 'biased' for f in found]):.0%}",
        f"{np.mean([any(f.verdict == 'biased' for f in null) for null in nulls]):.1%}",
        f"{np.mean([any(excludes(f, f.neutral) for f in null) for null in nulls]):.1%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SCENARIO")
    parser.add_argument("--runs", type=int, default=200, help="null runs; a quarter are planted")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--null-rows", type=int, default=300)
    options = parser.parse_args()
    print(
        "| Scenario | Planted | Mean estimate | Covered | Found | False alarms | Any miss | CPU s |"
    )
    print("|---" * 8 + "|")
    for name in options.names or SCENARIOS:
        started = time.process_time()
        cells = measure(name, options.runs, options.rows, options.null_rows)
        print("|", " | ".join(cells), f"| {time.process_time() - started:.0f} |", flush=True)


if __name__ == "__main__":
    main()
