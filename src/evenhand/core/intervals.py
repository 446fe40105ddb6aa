"""Intervals from counts. They need no scipy, which keeps a table command's start quick."""

import math
from statistics import NormalDist

from evenhand.core.estimate import Estimate

ALPHA = 0.05


def critical_z(comparisons: int = 1) -> float:
    """The two-sided normal quantile for 5% error over all comparisons (Bonferroni)."""
    return NormalDist().inv_cdf(1 - ALPHA / (2 * max(comparisons, 1)))


def wilson(share: float, size: float, z: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion."""
    centre = share + z * z / (2 * size)
    spread = z * math.sqrt(max(share * (1 - share), 0) / size + z * z / (4 * size * size))
    scale = 1 + z * z / size
    low = 0.0 if share <= 0 else (centre - spread) / scale
    high = 1.0 if share >= 1 else (centre + spread) / scale
    return low, high


def proportion(
    numerator: float,
    denominator: float,
    *,
    comparisons: int = 1,
    effective_size: float | None = None,
    if_empty: str = "no rows",
) -> Estimate:
    """A rate with its counts and Wilson interval. Weighted rows pass their effective size."""
    if denominator <= 0:
        return Estimate(value=None, numerator=0, denominator=0, reason=if_empty)
    share = numerator / denominator
    low, high = wilson(share, effective_size or denominator, critical_z(comparisons))
    return Estimate(value=share, low=low, high=high, numerator=numerator, denominator=denominator)


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first` minus `second`, for independent estimates whose intervals share one level.

    With Wilson intervals this is Newcombe's hybrid score interval.
    """
    if first.value is None or second.value is None:
        return Estimate.undefined(str(first.reason if first.value is None else second.reason))
    gap = first.value - second.value
    if first.low is None or first.high is None or second.low is None or second.high is None:
        return Estimate(value=gap)
    return Estimate(
        value=gap,
        low=gap - math.hypot(first.value - first.low, second.high - second.value),
        high=gap + math.hypot(first.high - first.value, second.value - second.low),
    )


def paired_difference(
    gained: float, lost: float, pairs: float, *, comparisons: int = 1
) -> Estimate:
    """The change in a rate measured twice on the same items (Bonett and Price's interval).

    `gained` items count only the second time, and `lost` ones only the first.
    """
    if pairs == 0:
        return Estimate.undefined("no rows")
    up, down = (gained + 1) / (pairs + 2), (lost + 1) / (pairs + 2)
    reach = critical_z(comparisons) * math.sqrt((up + down - (up - down) ** 2) / (pairs + 2))
    return Estimate(
        value=(gained - lost) / pairs,
        low=max(up - down - reach, -1),
        high=min(up - down + reach, 1),
    )


def normal(value: float, standard_error: float, *, comparisons: int = 1) -> Estimate:
    reach = critical_z(comparisons) * standard_error
    return Estimate(value=value, low=value - reach, high=value + reach)
