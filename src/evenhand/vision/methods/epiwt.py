"""EpiWt (Stone et al. 2022): each cycle weights the images that earlier ones were unsure of."""

import torch
from pydantic import Field

from evenhand.core.errors import EvenhandError
from evenhand.core.options import Options
from evenhand.vision.methods.method import Method, Outcome
from evenhand.vision.methods.task import Task
from evenhand.vision.networks.network import Network
from evenhand.vision.posterior.ensemble import Ensemble
from evenhand.vision.posterior.uncertainty import uncertainty_weights
from evenhand.vision.training.objective import Weighted


class EpiWtOptions(Options):
    kappa: float = Field(default=5, ge=0, le=100)
    """How steeply uncertain images are weighted: (1 + sigma) ** kappa."""
    pooled: bool = False
    """Take sigma from the samples of all cycles so far, and not from the latest alone."""


class UncertaintyWeighted(Weighted):
    def __init__(self, task: Task, options: EpiWtOptions) -> None:
        super().__init__(torch.ones(len(task.labels)))
        self._task, self._options = task, options
        self._members_seen = 0

    def start_epoch(self, network: Network, members: list[Network]) -> None:
        task, per_cycle = self._task, self._task.settings.samples_per_cycle
        if len(members) == self._members_seen or len(members) % per_cycle:
            return
        self._members_seen = len(members)
        latest = Ensemble.of(members if self._options.pooled else members[-per_cycle:])
        probabilities = task.logits(latest, task.train).softmax(-1)
        weights = uncertainty_weights(probabilities, task.labels[task.train], self._options.kappa)
        self.weights[task.train] = weights.to(self.weights.device)


def _train(task: Task, options: EpiWtOptions) -> Outcome:
    if min(task.settings.cycles, task.settings.samples_per_cycle) < 2:
        raise EvenhandError(
            "epiwt weights each cycle by the spread of the one before. It needs --cycles and "
            "--samples-per-cycle of at least 2."
        )
    objective = UncertaintyWeighted(task, options)
    model = task.sample("epiwt", objective)
    largest = float(objective.weights.max())
    return Outcome(
        model,
        summary=[f"In the last cycle, the most uncertain image counted {largest:.2f} times."],
        metrics={"largest_weight": largest},
    )


METHOD = Method(name="epiwt", train=_train, options=EpiWtOptions)
