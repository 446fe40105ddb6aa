"""The posterior of plain training, sampled by cyclical SG-MCMC."""

from evenhand.core.options import Options
from evenhand.vision.methods.method import Method, Outcome
from evenhand.vision.methods.task import Task


def _train(task: Task, options: Options) -> Outcome:
    return Outcome(task.posterior)


METHOD = Method(name="bayes", train=_train)
