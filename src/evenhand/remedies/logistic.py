"""Weighted logistic regression, by Newton's method."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve
from scipy.special import expit

from evenhand.remedies.errors import RemedyError

_MAX_STEPS = 100


@dataclass(frozen=True)
class Logistic:
    """The mean log loss with a ridge, on columns that are centred and end in a constant."""

    design: np.ndarray
    centre: np.ndarray
    labels: np.ndarray
    shares: np.ndarray
    ridge: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray, weights: np.ndarray, C: float) -> Self:
        """The objective of scikit-learn's `LogisticRegression(C=C)`, over the total weight."""
        if not C > 0:
            raise RemedyError(f"`C` is {C!r}. Give a number above 0.")
        shares = weights / weights.sum()
        centre = shares @ features
        design = np.column_stack([features - centre, np.ones(len(features))])
        ridge = np.append(np.full(len(centre), 1 / (C * weights.sum())), 0)
        return cls(design, centre, labels.astype(float), shares, ridge)

    def loss(self, parameters: np.ndarray, scores: np.ndarray) -> float:
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
        penalty = self.ridge @ parameters**2 / 2
        return float(self.shares @ (softplus - self.labels * scores) + penalty)

    def gradient(self, parameters: np.ndarray, scores: np.ndarray) -> np.ndarray:
        residuals = self.shares * (expit(scores) - self.labels)
        return residuals @ self.design + self.ridge * parameters

    def hessian(self, scores: np.ndarray) -> np.ndarray:
        chance = expit(scores)
        scaled = self.design * np.sqrt(self.shares * chance * (1 - chance))[:, None]
        hessian = scaled.T @ scaled + np.diag(self.ridge)
        # Columns that repeat each other, on a large scale, would swamp the ridge in rounding.
        return hessian + np.diag(1e-11 * np.diag(hessian) + 1e-14)

    def minimum(self) -> np.ndarray:
        parameters, scores = np.zeros(len(self.ridge)), np.zeros(len(self.labels))
        for _ in range(_MAX_STEPS):
            gradient, hessian = self.gradient(parameters, scores), self.hessian(scores)
            scale = np.diag(hessian) ** -0.5
            step = scale * solve(hessian * np.outer(scale, scale), scale * gradient)
            if gradient @ step < 1e-14:
                return parameters - step
            loss, change, length = self.loss(parameters, scores), self.design @ step, 1.0
            while self.loss(parameters - length * step, scores - length * change) > loss + 1e-15:
                length /= 2
            parameters, scores = parameters - length * step, scores - length * change
        raise RemedyError(
            f"Logistic regression did not converge in {_MAX_STEPS} steps. Standardise the "
            "features, or lower `C`."
        )

    def coefficients(self, parameters: np.ndarray) -> tuple[np.ndarray, float]:
        """The slopes and the intercept for the features as they were given."""
        return parameters[:-1], float(parameters[-1] - parameters[:-1] @ self.centre)
