"""What M members say together. Each function takes probabilities of shape (M, N, K)."""

import torch
from torch import Tensor


def sigma(probabilities: Tensor) -> Tensor:
    """Equation 4 of Stone et al., of shape (N, K): the standard deviation over sqrt(M)."""
    deviations = probabilities - probabilities.mean(0)
    return deviations.square().sum(0).sqrt() / probabilities.shape[0]


def sigma_of(probabilities: Tensor, classes: Tensor) -> Tensor:
    """Sigma for one class per image."""
    return sigma(probabilities).gather(1, classes[:, None])[:, 0]


def uncertainty_weights(probabilities: Tensor, labels: Tensor, kappa: float) -> Tensor:
    """Equation 7: (1 + sigma of the true class) ** kappa."""
    return (1 + sigma_of(probabilities, labels)) ** kappa


def mutual_information(probabilities: Tensor) -> Tensor:
    """The entropy of the mean less the members' mean entropy, in nats."""
    of_mean = torch.special.entr(probabilities.mean(0)).sum(-1)
    return (of_mean - torch.special.entr(probabilities).sum(-1).mean(0)).clamp(min=0)


def disagreement(probabilities: Tensor) -> float:
    """The share of images on which the members do not all predict the same class."""
    votes = probabilities.argmax(-1)
    return float((votes != votes[0]).any(0).float().mean())
