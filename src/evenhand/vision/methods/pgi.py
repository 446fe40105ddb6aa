"""PGI (Ahmed et al. 2021): a class's minority and majority must get the same mean prediction."""

from pydantic import Field
from torch import Tensor
from torch.nn import functional

from evenhand.core.errors import EvenhandError
from evenhand.vision.methods.grouping import MAJORITY, MINORITY, GroupOptions, required_groups
from evenhand.vision.methods.method import Method, Outcome
from evenhand.vision.methods.task import Task
from evenhand.vision.networks.occam import OccamNet
from evenhand.vision.posterior.ensemble import Ensemble
from evenhand.vision.training.objective import Batch, Penalised

_LEAST_PROBABILITY = 1e-12


class PgiOptions(GroupOptions):
    strength: float | None = Field(default=None, ge=0)
    """Lambda. The penalty is divided by the classes squared, which is therefore the default."""
    ramp: float = Field(default=1, ge=0, le=1)
    """The share of training over which the strength rises from zero."""


class GroupInvariant(Penalised):
    sides: Tensor

    def __init__(self, sides: Tensor, *, strength: float, ramp: float) -> None:
        super().__init__()
        self._strength, self._ramp = strength, ramp
        self.register_buffer("sides", sides)

    def penalty(self, logits: Tensor, batch: Batch) -> Tensor:
        classes = logits.shape[1]
        labels, probabilities = functional.one_hot(batch.labels, classes).T, logits.softmax(1)

        def mean_prediction(side: int) -> tuple[Tensor, Tensor]:
            members = (labels * (self.sides[batch.rows] == side)).to(logits.dtype)
            counts = members.sum(1, keepdim=True)
            mean = members @ probabilities / counts.clamp(min=1)
            return mean.clamp(min=_LEAST_PROBABILITY), counts > 0

        majority, has_majority = mean_prediction(MAJORITY)
        minority, has_minority = mean_prediction(MINORITY)
        divergence = minority * (minority.log() - majority.log()) * (has_majority & has_minority)
        risen = min(1, batch.progress / self._ramp) if self._ramp else 1
        return self._strength * risen * divergence.sum() / classes**2


def _train(task: Task, options: PgiOptions) -> Outcome:
    if task.frozen is not None:
        raise EvenhandError(
            "pgi's penalty trains the layers below the head, and these are frozen. Add "
            "--train all, or choose upweight, gdro or dfr."
        )
    if not isinstance((probe := task.new_network("probe")).backbone, OccamNet):
        task.require_head(Ensemble.of([probe]))
    grouping = required_groups(task, options)
    strength = len(task.classes) ** 2 if options.strength is None else options.strength
    objective = GroupInvariant(grouping.sides, strength=strength, ramp=options.ramp)
    model = task.fit("pgi", objective, score=grouping.score(task, options.select))
    return grouping.explain(Outcome(model, metrics={"strength": strength}))


METHOD = Method(name="pgi", train=_train, options=PgiOptions, uses_groups=True)
