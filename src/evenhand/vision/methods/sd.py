"""Spectral decoupling (Pezeshki et al. 2021): no one feature may make the model certain."""

from typing import Literal

from pydantic import Field
from torch import Tensor

from evenhand.core.options import Options
from evenhand.vision.methods.method import Method, Outcome
from evenhand.vision.methods.task import Task
from evenhand.vision.training.objective import Batch, Objective


class SdOptions(Options):
    strength: float = Field(default=0.1, ge=0, le=100)
    """Lambda: a logit z costs lambda / 2 * (z - centre) ** 2."""
    centre: float = 0
    logits: Literal["true", "all"] = "true"
    """Penalise the true class's logit, as OccamNet's benchmarks do, or every logit."""


class Decoupled(Objective):
    def __init__(self, options: SdOptions) -> None:
        super().__init__()
        self._options = options

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        options = self._options
        penalised = logits if options.logits == "all" else logits.gather(1, batch.labels[:, None])
        distance = (penalised - options.centre).square().sum(1)
        return super().losses(logits, batch) + options.strength / 2 * distance


def _train(task: Task, options: SdOptions) -> Outcome:
    return Outcome(task.fit("sd", Decoupled(options)))


METHOD = Method(name="sd", train=_train, options=SdOptions)
