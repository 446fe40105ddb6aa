"""One model's decisions on some rows: its rates, its gaps, and how they differ from another's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, starmap
from math import comb

import numpy as np

from evenhand.core.estimate import Estimate
from evenhand.core.intervals import difference, paired_difference, proportion
from evenhand.core.verdict import Verdict, judge
from evenhand.remedies.criteria import RATES_OF
from evenhand.workflows.mitigate.problem import Problem

CELLS = ("tn", "fp", "fn", "tp")
# The cells in each rate's numerator, and in its denominator.
_PARTS = {
    "accuracy": ([0, 3], [0, 1, 2, 3]),
    "omr": ([1, 2], [0, 1, 2, 3]),
    "fpr": ([1], [0, 1]),
    "fnr": ([2], [2, 3]),
    "for": ([2], [0, 2]),
    "fdr": ([1], [1, 3]),
    "selection": ([1, 3], [0, 1, 2, 3]),
}


@dataclass(frozen=True)
class Outcome:
    """A `group` is a position among the problem's groups, or `None` for everyone."""

    problem: Problem
    rows: np.ndarray
    decisions: np.ndarray

    def totals(self, group: int | None, power: int = 1) -> np.ndarray:
        """The weight in each of `CELLS`: power 0 counts rows, and power 2 sums squares."""
        sums = self._sums[power]
        return sums.sum(axis=0) if group is None else sums[group]

    def rate(self, name: str, group: int | None = None, comparisons: int = 1) -> Estimate:
        above, below = _PARTS[name]
        weights, squares = self.totals(group), self.totals(group, 2)
        total = weights[below].sum()
        return proportion(
            weights[above].sum(),
            total,
            comparisons=comparisons,
            effective_size=total**2 / (squares[below].sum() or 1),
            if_empty="no held-out rows behind this rate",
        )

    def gap(self, name: str, group: int, reference: int, comparisons: int = 1) -> Estimate:
        return difference(*(self.rate(name, one, comparisons) for one in (group, reference)))

    def largest_gap(self, names: tuple[str, ...] = ()) -> Estimate:
        """The widest gap between two adjusted groups in these rates, by default the criterion's.

        Its interval holds whenever those of all the gaps do.
        """
        sizes = []
        for gap in self._gaps(names):
            if gap.value is None or gap.low is None or gap.high is None:
                return gap
            sizes.append((abs(gap.value), max(0, gap.low, -gap.high), max(gap.high, -gap.low)))
        value, low, high = np.max(sizes, axis=0)
        return Estimate(value=value, low=low, high=high)

    def verdict(self, names: tuple[str, ...] = ()) -> Verdict:
        """The worst verdict on any of the gaps behind `largest_gap`."""
        tolerance = self.problem.options.tolerance
        found = {judge(gap, neutral=0, tolerance=tolerance) for gap in self._gaps(names)}
        order: list[Verdict] = ["biased", "not_assessed", "inconclusive", "within_tolerance"]
        return min(found, key=order.index)

    def change(self, before: "Outcome", name: str, group: int | None = None) -> Estimate:
        """How a rate moved on the same rows. Its denominator must not depend on the decisions."""
        above, below = _PARTS[name]
        inside = np.isin(self._cells, below)
        if group is not None:
            inside &= self.problem.groups.codes[self.rows] == group
        if not inside.any():
            return Estimate.undefined("no held-out rows behind this rate")
        weights = self.problem.weights[self.rows][inside]
        # Scaled so that they add up to the effective number of rows.
        weights = weights * weights.sum() / (weights @ weights)
        now, then = (np.isin(one._cells[inside], above) for one in (self, before))
        return paired_difference(weights @ (now & ~then), weights @ (then & ~now), weights.sum())

    def loss(self, false_positive_cost: float) -> float:
        """The error rate, with each kind of error weighted by its cost."""
        tn, fp, fn, tp = self.totals(None)
        return float((false_positive_cost * fp + fn) / (false_positive_cost * (tn + fp) + fn + tp))

    def _gaps(self, names: tuple[str, ...]) -> Iterator[Estimate]:
        """Every gap between two adjusted groups, corrected for the number of them."""
        names, groups = names or RATES_OF[self.problem.options.criterion], self.problem.adjusted
        comparisons = len(names) * comb(len(groups), 2)
        for name in names:
            rates = [self.rate(name, group, comparisons) for group in groups]
            yield from starmap(difference, combinations(rates, 2))

    @cached_property
    def _cells(self) -> np.ndarray:
        return 2 * self.problem.labels.codes[self.rows] + self.decisions

    @cached_property
    def _sums(self) -> list[np.ndarray]:
        groups, weights = self.problem.groups, self.problem.weights[self.rows]
        places, size = 4 * groups.codes[self.rows] + self._cells, 4 * len(groups.names)
        sums = [np.bincount(places, weights**power, size).reshape(-1, 4) for power in range(3)]
        whole = self.problem.options.weight is None
        return [part.astype(int) for part in sums] if whole else sums
