"""JTT (Liu et al. 2021): train briefly, then train afresh with that model's errors repeated."""

import math

import torch
from pydantic import Field

from evenhand.core.errors import EvenhandError
from evenhand.vision.methods.grouping import GroupOptions, optional_groups
from evenhand.vision.methods.method import Method, Outcome
from evenhand.vision.methods.task import Task


class JttOptions(GroupOptions):
    first_epochs: int | None = Field(default=None, ge=1, le=100_000)
    """T, the epochs of the first model. By default a tenth of --epochs."""
    copies: int | None = Field(default=None, ge=1, le=1000)
    """Lambda, the extra copies of each error. By default, enough to match the other images."""


def _train(task: Task, options: JttOptions) -> Outcome:
    grouping = optional_groups(task, options)
    epochs = options.first_epochs or math.ceil(task.recipe.epochs / 10)
    first = task.fit("jtt first model", epochs=epochs, keep_best=False)
    errors = task.train[task.logits(first, task.train)[0].argmax(1) != task.labels[task.train]]
    if not len(errors):
        raise EvenhandError(
            f"jtt has no errors to upweight: its first model (epochs: {epochs}) gets every "
            "training image right. Lower --options.first-epochs or --learning-rate, raise "
            "--weight-decay, or choose another method."
        )
    copies = options.copies or max(1, (len(task.train) - len(errors)) // len(errors) - 1)
    rows = torch.cat([task.train, errors.repeat(copies)])
    # Plain validation accuracy would pick the epoch that leans most on the shortcut.
    score = grouping.score(task, options.select) if grouping else None
    outcome = Outcome(
        task.fit("jtt", rows=rows, score=score, keep_best=score is not None),
        summary=[
            f"The first model got {len(errors):,} of {len(task.train):,} training images wrong, "
            f"and each of those then counted {copies + 1:,} times."
        ],
        metrics={"errors": len(errors), "copies": copies},
    )
    return grouping.explain(outcome) if grouping else outcome


METHOD = Method(name="jtt", train=_train, options=JttOptions, uses_groups=True)
