"""UpWt (Sagawa et al. 2020): each image counts in inverse proportion to its group's size."""

from pydantic import Field
from torch import Tensor

from evenhand.vision.methods.grouping import Grouping, GroupOptions, required_groups
from evenhand.vision.methods.method import Method, Outcome
from evenhand.vision.methods.task import Task
from evenhand.vision.training.objective import Weighted


class UpweightOptions(GroupOptions):
    gamma: float = Field(default=1, ge=0, le=4)
    """The weight is the group's size to the power of minus gamma. At 1, all groups count alike."""


def group_weights(grouping: Grouping, rows: Tensor, gamma: float) -> Tensor:
    """Their mean over `rows` is 1, so the step size and weight decay keep their meaning."""
    weights = grouping.sizes(rows).clamp(min=1).double()[grouping.cells] ** -gamma
    return weights / weights[rows].mean()


def _train(task: Task, options: UpweightOptions) -> Outcome:
    grouping = required_groups(task, options)
    weights = group_weights(grouping, task.train, options.gamma)
    model = task.fit("upweight", Weighted(weights), score=grouping.score(task, options.select))
    largest = float(weights[task.train].max())
    summary = f"An image of the smallest group counted {largest:.3g} times."
    return grouping.explain(Outcome(model, summary=[summary], metrics={"largest_weight": largest}))


METHOD = Method(name="upweight", train=_train, options=UpweightOptions, uses_groups=True)
