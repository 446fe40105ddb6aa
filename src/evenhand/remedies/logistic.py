"""Weighted logistic regression, by Newton's method."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array, issparse
from scipy.special import expit

from evenhand.remedies.errors import RemedyError

_MAX_STEPS = 200
_STEPS_PER_HESSIAN = 6
_FEWEST_CELLS_FOR_SPARSE, _DENSEST_FOR_SPARSE = 200_000, 0.3
_ROWS_PER_BLOCK = 1_024


@dataclass(frozen=True)
class Logistic:
    """The mean log loss with a ridge, on columns that are centred and end in a constant."""

    design: Any
    """An array, which is sparse where that is quicker."""
    centre: np.ndarray
    labels: np.ndarray
    shares: np.ndarray
    ridge: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray, weights: np.ndarray, C: float) -> Self:
        """The objective of scikit-learn's `LogisticRegression(C=C)`, over the total weight."""
        if not C > 0:
            raise RemedyError(f"`C` is {C!r}. Give a number above 0.")
        # A median makes an indicator mostly zero again, even after it was standardised.
        centre = np.median(features[:: 1 + len(features) // 500], axis=0)
        design = _design(features, centre)
        ridge = np.append(np.full(len(centre), 1 / (C * weights.sum())), 0)
        return cls(design, centre, labels.astype(float), weights / weights.sum(), ridge)

    def loss(self, parameters: np.ndarray, scores: np.ndarray) -> float:
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
        penalty = self.ridge @ parameters**2 / 2
        return float(self.shares @ (softplus - self.labels * scores) + penalty)

    def gradient(self, parameters: np.ndarray, scores: np.ndarray, pull: Any = 0) -> np.ndarray:
        """`pull` is the derivative, in each row's score, of any further term in the objective."""
        residuals = self.shares * (expit(scores) - self.labels) + pull
        return residuals @ self.design + self.ridge * parameters

    def hessian(self, scores: np.ndarray) -> np.ndarray:
        chance, hessian = expit(scores), np.diag(self.ridge)
        roots = np.sqrt(self.shares * chance * (1 - chance))[:, None]
        for start in range(0, len(roots), _ROWS_PER_BLOCK):
            block = self.design[start : start + _ROWS_PER_BLOCK]
            block = block.toarray() if issparse(block) else block.copy()
            block *= roots[start : start + _ROWS_PER_BLOCK]
            hessian += block.T @ block
        # Columns that repeat each other, on a large scale, would swamp the ridge in rounding.
        return hessian + np.diag(1e-11 * np.diag(hessian) + 1e-14)

    def minimum(self) -> np.ndarray:
        """The Hessian is the costly part, so most steps only update its inverse, as in BFGS."""
        parameters, scores = np.zeros(len(self.ridge)), np.zeros(len(self.labels))
        loss, gradient = self.loss(parameters, scores), self.gradient(parameters, scores)
        for number in range(_MAX_STEPS):
            if number % _STEPS_PER_HESSIAN == 0:
                inverse = cho_solve(cho_factor(self.hessian(scores)), np.eye(len(parameters)))
            step = inverse @ gradient
            if gradient @ step < 1e-14:
                return parameters - step
            change = self.design @ step
            while (lower := self.loss(parameters - step, scores - change)) > loss + 1e-15:
                step, change = step / 2, change / 2
            parameters, scores, loss = parameters - step, scores - change, lower
            previous, gradient = gradient, self.gradient(parameters, scores)
            inverse = _updated(inverse, step, previous - gradient)
        raise RemedyError(
            f"Logistic regression did not converge in {_MAX_STEPS} steps. Standardise the "
            "features, or lower `C`."
        )

    def coefficients(self, parameters: np.ndarray) -> tuple[np.ndarray, float]:
        """The slopes and the intercept for the features as they were given."""
        return parameters[:-1], float(parameters[-1] - parameters[:-1] @ self.centre)


def _design(features: np.ndarray, centre: np.ndarray) -> Any:
    rows, width = len(features), len(centre) + 1
    filled = np.ones((rows, width), bool)
    np.not_equal(features, centre, out=filled[:, :-1])
    if filled.size < _FEWEST_CELLS_FOR_SPARSE or filled.mean() > _DENSEST_FOR_SPARSE:
        return np.column_stack([features - centre, np.ones(rows)])
    row, column = np.divmod(np.flatnonzero(filled), width)
    feature = np.minimum(column, width - 2)
    values = np.where(column == feature, features[row, feature] - centre[feature], 1)
    return csr_array((values, column, np.searchsorted(row, np.arange(rows + 1))), filled.shape)


def _updated(inverse: np.ndarray, step: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """The BFGS update of an inverse Hessian, for a step that changed the gradient by `turn`."""
    if (curvature := step @ turn) <= 0:
        return inverse
    seen = inverse @ turn
    half = np.outer(step, (1 + turn @ seen / curvature) / 2 * step - seen) / curvature
    return inverse + half + half.T
