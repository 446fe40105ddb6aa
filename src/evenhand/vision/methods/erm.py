"""Plain training: empirical risk minimisation."""

from evenhand.core.options import Options
from evenhand.vision.methods.method import Method, Outcome
from evenhand.vision.methods.task import Task


def _train(task: Task, options: Options) -> Outcome:
    return Outcome(task.baseline)


METHOD = Method(name="erm", train=_train)
