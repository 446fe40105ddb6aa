"""One model's answers on one split, and the figures that follow from them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from evenhand.core.estimate import Estimate
from evenhand.core.intervals import critical_z, normal, paired_difference, proportion
from evenhand.vision.posterior.uncertainty import mutual_information, sigma_of

CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Scored:
    members: Tensor
    """Probabilities (M, N, K)."""
    labels: np.ndarray

    @cached_property
    def predictions(self) -> np.ndarray:
        return self.members.mean(0).argmax(1).numpy()

    @cached_property
    def confidence(self) -> np.ndarray:
        return self.members.mean(0).amax(1).double().numpy()

    @cached_property
    def correct(self) -> np.ndarray:
        return self.predictions == self.labels

    @property
    def is_ensemble(self) -> bool:
        return len(self.members) > 1

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """Sigma of the predicted class, which needs no label."""
        return sigma_of(self.members, torch.from_numpy(self.predictions)).double().numpy()

    @cached_property
    def true_class_uncertainty(self) -> np.ndarray:
        return sigma_of(self.members, torch.from_numpy(self.labels)).double().numpy()

    @property
    def mutual_information(self) -> float:
        return float(mutual_information(self.members).mean())

    @property
    def log_loss(self) -> float:
        true = self.members.mean(0).numpy()[np.arange(len(self.labels)), self.labels]
        return float(-np.log(true.clip(1e-12)).mean())

    def accuracy(self, where: np.ndarray | None = None, *, comparisons: int = 1) -> Estimate:
        correct = self.correct if where is None else self.correct[where]
        right, count = int(correct.sum()), len(correct)
        return proportion(right, count, comparisons=comparisons, if_empty="no images")

    def balanced_accuracy(self, cells: np.ndarray) -> Estimate:
        """The mean accuracy of the cells that hold images. A negative cell is left out."""
        known = cells >= 0
        if not known.any():
            return Estimate.undefined("no images")
        sizes, right = np.bincount(cells[known]), np.bincount(cells[known], self.correct[known])
        sizes, right = sizes[sizes > 0], right[sizes > 0]
        # Price and Bonett's added counts keep a cell that is all right from claiming no error.
        added = 2 / len(sizes)
        shares = (right + added) / (sizes + 2 * added)
        spread = math.sqrt((shares * (1 - shares) / (sizes + 2 * added)).sum()) / len(sizes)
        value, reach = float((right / sizes).mean()), critical_z() * spread
        low, high = min(shares.mean() - reach, value), max(shares.mean() + reach, value)
        return Estimate(value=value, low=max(0, low), high=min(1, high))

    def gain_over(self, other: "Scored", where: np.ndarray | None = None) -> Estimate:
        change = self.correct.astype(int) - other.correct
        change = change if where is None else change[where]
        return paired_difference(int((change > 0).sum()), int((change < 0).sum()), len(change))

    def calibration(self) -> list[tuple[float, Estimate]]:
        """For each bin of confidence that holds images: their mean confidence and accuracy."""
        bins = np.minimum((self.confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        return [
            (float(self.confidence[bins == k].mean()), self.accuracy(bins == k))
            for k in np.unique(bins)
        ]

    @property
    def calibration_error(self) -> float:
        """The expected calibration error."""
        gaps = (abs(c * (e.denominator or 0) - (e.numerator or 0)) for c, e in self.calibration())
        return sum(gaps) / len(self.labels)

    def accuracy_when_keeping(self, share: float, *, by_uncertainty: bool) -> Estimate:
        """Accuracy on the most certain share of the images."""
        doubt = self.uncertainty if by_uncertainty else -self.confidence
        # Images come sorted by class, so ties are broken at random.
        order = np.lexsort((np.random.default_rng(0).random(len(doubt)), doubt))
        return self.accuracy(order[: max(1, round(share * len(order)))])


def mean_of(values: np.ndarray) -> Estimate:
    """For values that cannot be negative."""
    if len(values) < 2:
        return Estimate(value=float(values[0])) if len(values) else Estimate.undefined("no images")
    found = normal(float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values)))
    return found.model_copy(update={"low": max(0, found.low or 0)})
