"""Measure `--method auto` on planted shortcuts, and on data without one.

python benchmarks/shortcuts.py --mnist DIR --fashion-mnist DIR --out DIR [--final] [SCENARIO ...]

Each finished run leaves a small JSON file in --out, and is not run again.
"""

import argparse
import csv
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from planted import SCENARIOS, plant
from sklearn.metrics import roc_auc_score

import evenhand

FINAL_SEEDS, DEVELOPMENT_SEEDS = [0, 1, 2], [100]


def measure(name, folder, seed, final):
    planted = plant(SCENARIOS[name], folder, seed, final=final)
    data = {split: list(zip(p.images, p.labels, strict=True)) for split, p in planted.items()}
    with tempfile.TemporaryDirectory() as scratch:
        started = time.process_time()
        report = evenhand.debias(data, out=Path(scratch) / "run", seed=seed).report
        seconds = time.process_time() - started
        with (Path(scratch) / "run" / "suspects.csv").open(newline="") as file:
            suspects = list(csv.DictReader(file))

    def auc(truth, column):
        scores = [float(row[column]) for row in suspects]
        return roc_auc_score(truth, scores) if truth.any() else None

    splits, train = report.metrics["splits"], planted["train"]
    finding = next(found for found in report.findings if found.kind == "model.shortcut")
    has_cue = SCENARIOS[name].aligned < 1
    return {
        "erm": splits["test"]["baseline"]["accuracy"],
        "auto": splits["test"]["auto"]["accuracy"],
        "verdict": finding.verdict,
        "estimate": finding.estimate.value,
        "named": finding.feature,
        "conflict_auc": auc(train.conflicts & has_cue, "conflict_score"),
        "wrong_label_auc": auc(train.mislabelled, "wrong_label_score"),
        "cpu_seconds": seconds,
    } | report.metrics["method"]


def table_row(name, results):
    def percent(values):
        spread = f" ± {100 * np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
        return f"{100 * np.mean(values):.1f}{spread}"

    def auc(key):
        values = [result[key] for result in results]
        return "" if None in values else f"{np.mean(values):.3f}"

    gains = [result["auto"] - result["erm"] for result in results]
    cells = [
        *(name, percent([r["erm"] for r in results]), percent([r["auto"] for r in results])),
        f"{100 * np.mean(gains):+.1f} ({100 * min(gains):+.1f})",
        f"{sum(r['verdict'] == 'biased' for r in results)} of {len(results)}",
        *(auc("conflict_auc"), auc("wrong_label_auc")),
        f"{np.mean([r['cpu_seconds'] for r in results]):.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    for flag in ("--mnist", "--fashion-mnist", "--out"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--final", action="store_true", help="score the published test sets")
    parser.add_argument("--seeds", type=int, nargs="+")
    given = parser.parse_args()
    folders = {"mnist": given.mnist, "fashion": given.fashion_mnist}
    given.out.mkdir(parents=True, exist_ok=True)
    results = {name: [] for name in given.scenarios}
    for seed in given.seeds or (FINAL_SEEDS if given.final else DEVELOPMENT_SEEDS):
        for name, found in results.items():
            file = given.out / f"{name}-{seed}{'-final' * given.final}.json"
            if not file.exists():
                result = measure(name, folders[SCENARIOS[name].source], seed, given.final)
                file.write_text(json.dumps(result))
            found.append(json.loads(file.read_text()))
    print("| Data | erm | auto | Gain (least) | Biased | Conflict AUC | Wrong-label AUC | CPU s |")
    print("|---" * 8 + "|")
    for name, found in results.items():
        print(table_row(name, found))


if __name__ == "__main__":
    main()
