"""Group DRO (Sagawa et al. 2020): the loss leans towards whichever group is doing worst."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from evenhand.vision.methods.grouping import GroupOptions, required_groups
from evenhand.vision.methods.method import Method, Outcome
from evenhand.vision.methods.task import Task
from evenhand.vision.training.objective import Batch, Objective


class GdroOptions(GroupOptions):
    eta: float = Field(default=0.01, ge=0, le=10)
    """How fast a group's weight grows with its loss."""
    adjustment: float = Field(default=0, ge=0)
    """C: a group of n images has C / sqrt(n) added to its loss, for its risk of overfitting."""
    select: Literal["balanced", "worst", "accuracy"] = "worst"


class GroupRobust(Objective):
    cells: Tensor
    sizes: Tensor
    log_weights: Tensor

    def __init__(self, cells: Tensor, sizes: Tensor, options: GdroOptions) -> None:
        super().__init__()
        self._options = options
        self.register_buffer("cells", cells)
        self.register_buffer("sizes", sizes.float().clamp(min=1))
        # A group that only validation has gets no weight.
        self.register_buffer("log_weights", (sizes > 0).float().log().log_softmax(0))

    def sampling_weights(self) -> Tensor:
        return 1 / self.sizes[self.cells]

    def reduce(self, losses: Tensor, batch: Batch) -> Tensor:
        cells, zeros = self.cells[batch.rows], torch.zeros_like(self.sizes)
        counts = zeros.index_add(0, cells, torch.ones_like(losses))
        means = zeros.index_add(0, cells, losses) / counts.clamp(min=1)
        adjusted = means.detach() + self._options.adjustment * self.sizes.rsqrt()
        self.log_weights.copy_((self.log_weights + self._options.eta * adjusted).log_softmax(0))
        return self.log_weights.exp() @ means


def _train(task: Task, options: GdroOptions) -> Outcome:
    grouping = required_groups(task, options)
    sizes = grouping.sizes(task.train)
    objective = GroupRobust(grouping.cells, sizes, options)
    model = task.fit("gdro", objective, score=grouping.score(task, options.select))
    groups, largest = int((sizes > 0).sum()), float(objective.log_weights.max().exp())
    warnings = []
    if sizes[sizes > 0].median() < 10:
        warnings.append(
            f"Most of the {groups:,} groups have fewer than 10 training images. gdro draws all "
            "groups equally often, so it mostly learns those few by heart. Use coarser groups."
        )
    outcome = Outcome(
        model,
        summary=[f"At the end, the hardest of {groups:,} groups had {largest:.1%} of the weight."],
        warnings=warnings,
        metrics={"groups": groups, "largest_weight": largest},
    )
    return grouping.explain(outcome)


METHOD = Method(name="gdro", train=_train, options=GdroOptions, uses_groups=True)
