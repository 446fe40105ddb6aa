"""The interval of a mean over words, objects or sentences, which are often few."""

import math

import numpy as np
from scipy.special import stdtrit

from evenhand.core.estimate import Estimate
from evenhand.core.intervals import ALPHA


def mean_estimate(
    values: np.ndarray, comparisons: int, *, floor: float = -math.inf, least_spread: float = 0
) -> Estimate:
    """Student's interval. `least_spread` keeps a few equal values from looking certain."""
    mean, size = float(values.mean()), len(values)
    if size < 2:
        return Estimate(value=mean)
    error = max(float(values.std(ddof=1)), least_spread) / math.sqrt(size)
    reach = stdtrit(size - 1, 1 - ALPHA / (2 * comparisons)) * error
    return Estimate(value=mean, low=max(mean - reach, floor), high=mean + reach)
