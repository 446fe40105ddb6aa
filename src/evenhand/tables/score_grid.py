"""Scores on a fine decimal grid, so that any number of rows reduces to a few hundred values."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

REACH = 2000
"""Steps on each side of the threshold. A score further out counts as the last step."""

NUDGE = 1e-4
"""Of a step. 0.29 * 100 is just under 29 in binary, and would otherwise fall a step short."""

_FEWEST_STEPS = 25


@dataclass(frozen=True)
class ScoreGrid:
    """A key holds a score's step and, in its last bit, whether it reaches the threshold."""

    threshold: float
    digits: int
    """A step is 10 to the minus this."""

    @classmethod
    def fitting(cls, scores: np.ndarray, rows: np.ndarray | None, threshold: float) -> Self:
        """The grid with 25 to 250 steps from the threshold to where nine scores in ten lie.

        It is ten times coarser where a long tail, as of a rare outcome, would run off its end.
        """
        distances = np.abs(scores - threshold)
        if not (distances > 0).any():
            return cls(threshold, 2)
        weights = np.ones(len(scores)) if rows is None else rows

        def most(among: np.ndarray) -> float:
            return np.quantile(distances[among], 0.9, weights=weights[among], method="inverted_cdf")

        spread = most(distances >= 0) or distances[distances > 0].min()
        digits = math.ceil(math.log10(_FEWEST_STEPS) - math.log10(spread))
        tail = max(most(side) for side in (scores < threshold, scores >= threshold) if side.any())
        digits -= math.log10(tail or spread) + digits > math.log10(REACH / 2)
        # Finer steps than this would not be whole numbers in a float.
        finest = 13 - math.ceil(math.log10(max(abs(threshold), 1e-280)))
        return cls(threshold, min(digits, finest))

    @property
    def scale(self) -> float:
        return 10.0**self.digits

    @property
    def first(self) -> int:
        return math.floor(self.threshold * self.scale) - REACH

    def keys(self, scores: np.ndarray, reached: np.ndarray) -> np.ndarray:
        """Each score's key, or -1 where it is missing."""
        with np.errstate(over="ignore"):
            steps = scores * self.scale
        steps += NUDGE - self.first
        np.clip(steps, 0, 2 * REACH, out=steps)
        missing = np.isnan(steps)
        steps[missing] = 0
        keys = 2 * steps.astype(np.intp) + reached
        keys[missing] = -1
        return keys

    def scores(self, keys: np.ndarray) -> np.ndarray:
        """The least score that each key stands for, on its own side of the threshold."""
        steps = (keys // 2 + self.first).astype(np.float64)
        least = steps / self.scale if self.digits > 0 else steps * 10.0**-self.digits
        under = np.nextafter(self.threshold, -np.inf)
        sided = np.where(keys % 2, np.maximum(least, self.threshold), np.minimum(least, under))
        return np.where(keys < 0, np.nan, sided)
