"""LfF (Nam et al. 2020): weight the images that a deliberately biased twin finds hard."""

import torch
from pydantic import Field
from torch import Tensor

from evenhand.vision.methods.grouping import GroupOptions, optional_groups
from evenhand.vision.methods.method import Method, Outcome
from evenhand.vision.methods.task import Task
from evenhand.vision.networks.network import Network
from evenhand.vision.training.objective import Batch, Objective

_TINY = 1e-8


class LffOptions(GroupOptions):
    q: float = Field(default=0.7, gt=0, le=1)
    """How strongly the twin prefers easy images: the exponent of generalised cross-entropy."""
    smoothing: float = Field(default=0.7, ge=0, lt=1)
    """The share of an image's earlier loss that is kept at each visit."""


class LearningFromFailure(Objective):
    labels: Tensor
    history: Tensor
    """Per row, the smoothed loss of the twin and of the network, or -1 before the first visit."""

    def __init__(self, twin: Network, labels: Tensor, options: LffOptions) -> None:
        super().__init__()
        self.twin, self._options = twin, options
        self.register_buffer("labels", labels.clamp(min=0))
        self.register_buffer("history", torch.full((len(labels), 2), -1.0))

    def forward(self, network: Network, batch: Batch) -> Tensor:
        biased = self.losses(batch.through(self.twin), batch)
        logits = batch.through(network)
        debiased = self.losses(logits, batch)
        weights = self._weights(torch.stack([biased, debiased], 1), batch, logits.shape[1])
        ease = (-self._options.q * biased.detach()).exp()
        return (self._options.q * ease * biased + weights * debiased).mean()

    @torch.no_grad()
    def _weights(self, losses: Tensor, batch: Batch, classes: int) -> Tensor:
        earlier = self.history[batch.rows]
        smoothed = torch.where(earlier < 0, losses, losses.lerp(earlier, self._options.smoothing))
        self.history[batch.rows] = smoothed
        largest = losses.new_full((classes, 2), _TINY).scatter_reduce(
            0, self.labels[:, None].expand(-1, 2), self.history, "amax"
        )
        relative = smoothed / largest[batch.labels]
        return relative[:, 0] / (relative.sum(1) + _TINY)


def _train(task: Task, options: LffOptions) -> Outcome:
    grouping = optional_groups(task, options)
    objective = LearningFromFailure(task.new_network("lff twin"), task.labels, options)
    # Plain validation accuracy would pick the epoch that leans most on the shortcut.
    score = grouping.score(task, options.select) if grouping else None
    outcome = Outcome(task.fit("lff", objective, score=score, keep_best=score is not None))
    return grouping.explain(outcome) if grouping else outcome


METHOD = Method(name="lff", train=_train, options=LffOptions, uses_groups=True)
