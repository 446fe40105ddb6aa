"""What a method is given: the data, and the means to train and to score networks on it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from evenhand.core.errors import EvenhandError
from evenhand.core.progress import log
from evenhand.vision.data.groups import Groups
from evenhand.vision.data.pixels import Pixels
from evenhand.vision.features import extract
from evenhand.vision.networks.architecture import Blueprint
from evenhand.vision.networks.network import Network
from evenhand.vision.posterior.ensemble import Ensemble
from evenhand.vision.posterior.schedule import CyclicalSchedule
from evenhand.vision.settings import Settings
from evenhand.vision.training.augmentation import AUGMENTATIONS, Augment
from evenhand.vision.training.checkpoints import Checkpoints
from evenhand.vision.training.curve import Curve, Watch, unwatched
from evenhand.vision.training.devices import Hardware
from evenhand.vision.training.exits import suited_to
from evenhand.vision.training.inputs import FeatureInputs, ImageInputs
from evenhand.vision.training.loop import Training, train
from evenhand.vision.training.objective import Objective
from evenhand.vision.training.plan import Descent, Plan, Sampling
from evenhand.vision.training.recipe import Recipe, choose_recipe
from evenhand.vision.training.seeding import seeded

Score = Callable[[Tensor], float]
"""From the validation images' logits (N, K) to a figure where more is better."""


@dataclass(frozen=True, kw_only=True)
class Frozen:
    """A backbone that is not trained, with its features for every row."""

    backbone: nn.Module
    inputs: FeatureInputs


@dataclass(frozen=True, kw_only=True)
class Task:
    """Rows number the images. Test rows have the label -1, so no method can learn from them.

    Where only a head is trained, networks take features in place of images. A method need not
    know: `fit`, `sample`, `features` and `logits` work alike in both cases.
    """

    classes: list[str]
    labels: Tensor
    train: Tensor
    validation: Tensor
    groups: Groups | None
    attributes: dict[str, np.ndarray]
    settings: Settings
    recipe: Recipe
    blueprint: Blueprint
    pixels: Pixels
    hardware: Hardware
    frozen: Frozen | None
    curves: dict[str, Curve] = field(default_factory=dict)
    checkpoints: Checkpoints | None = None
    watch: Watch = unwatched

    @cached_property
    def baseline(self) -> Ensemble:
        """Plain training, done once however many ask for it."""
        return self.fit("baseline")

    @cached_property
    def posterior(self) -> Ensemble:
        """The plain posterior, sampled once however many ask for it."""
        return self.sample("posterior")

    def new_network(self, name: str) -> Network:
        """An untrained network. The name and the seed fix its weights."""
        with seeded(torch.device("cpu"), self.settings.seed, name, "weights"):
            if self.frozen is None:
                return self.blueprint.new()
            width = self.frozen.inputs.features.shape[1]
            return Network(nn.Identity(), nn.Linear(width, len(self.classes)))

    def fit(
        self,
        name: str,
        objective: Objective | None = None,
        *,
        rows: Tensor | None = None,
        epochs: int | None = None,
        epoch_size: int | None = None,
        start: Network | None = None,
        augment: Augment | None = None,
        score: Score | None = None,
        keep_best: bool = True,
    ) -> Ensemble:
        """Train one network, and keep its best epoch by `score` (by default, accuracy).

        Every training of a run needs a name of its own. `augment` follows the recipe's own.
        """
        plan = Descent(
            epochs=epochs or self.recipe.epochs,
            batch_size=self.recipe.batch_size,
            learning_rate=self.recipe.learning_rate,
            weight_decay=self.recipe.weight_decay,
            optimizer=self.settings.optimizer,
            milestones=self.settings.milestones,
            keeps_best=keep_best,
        )
        return Ensemble.of(
            self._run(name, objective, plan, rows, epoch_size, start, augment, score)
        )

    def briefly(
        self, name: str, objective: Objective | None, images: int, augment: Augment | None = None
    ) -> Ensemble:
        """Train on this many drawn images, with no look at validation."""
        return self.fit(
            name, objective, epochs=1, epoch_size=images, augment=augment, keep_best=False
        )

    def sample(
        self,
        name: str,
        objective: Objective | None = None,
        *,
        rows: Tensor | None = None,
        epoch_size: int | None = None,
        start: Network | None = None,
        augment: Augment | None = None,
    ) -> Ensemble:
        """Sample the posterior of the objective with the cyclical schedule.

        With neither an objective nor a start, it pools as many chains as the settings ask for.
        """
        self.require_sampler()
        schedule = CyclicalSchedule(
            peak=self.recipe.learning_rate,
            cycles=self.settings.cycles,
            epochs_per_cycle=self.recipe.epochs_per_cycle,
            samples_per_cycle=self.settings.samples_per_cycle,
        )
        if self.settings.epochs not in (None, schedule.epochs) and start is None:
            log.info("To fill whole cycles, %s trains for %d epochs.", name, schedule.epochs)
        plan = Sampling(
            schedule=schedule,
            batch_size=self.recipe.batch_size,
            weight_decay=self.recipe.weight_decay,
            friction=self.settings.friction,
            temperature=self.recipe.temperature,
        )

        def chain(task: Task, name: str) -> list[Network]:
            return task._run(name, objective, plan, rows, epoch_size, start, augment, None)

        several = self.settings.chains > 1 and objective is None and start is None
        return Ensemble.of(self._chains(name, chain, schedule) if several else chain(self, name))

    def features(self, model: Ensemble, rows: Tensor) -> Tensor:
        """What the model's heads see, on the CPU: (1 or M, rows, D)."""
        if self.frozen is not None:
            return self.frozen.inputs.take(rows)[None].cpu()
        return torch.stack([self._extract(part, rows) for part in model.backbones])

    @torch.no_grad()
    def logits(self, model: Ensemble, rows: Tensor) -> Tensor:
        """Every member's logits, on the CPU: (M, rows, K)."""
        return model.heads(self.features(model, rows))

    def adjusted(self, **recipe: float | str) -> Self:
        """The same task with other values in its recipe, such as `learning_rate`."""
        return replace(self, recipe=Recipe.model_validate(dict(self.recipe) | recipe))

    def freezing(self, model: Ensemble) -> Self:
        """The task of training a new head on the model's first backbone."""
        self.require_head(model)
        if self.frozen is not None:
            return self
        rows = torch.cat([self.train, self.validation])
        backbone = model.backbones[0]
        known = self._extract(backbone, rows)
        features = torch.zeros(len(self.labels), known.shape[1]).index_copy_(0, rows, known)
        inputs = FeatureInputs(features, self.train, self.hardware.device)
        defaults = Settings(effort=self.settings.effort, cycles=self.settings.cycles)
        defaults = defaults.model_copy(
            update={"samples_per_cycle": self.settings.samples_per_cycle}
        )
        return replace(
            self,
            frozen=Frozen(backbone=backbone, inputs=inputs),
            recipe=choose_recipe(defaults, self.blueprint, "head", len(self.train)),
            hardware=self.hardware.for_heads(),
        )

    def on_images(self, model: Ensemble) -> Ensemble:
        """The model as it is stored: a head gets its frozen backbone back."""
        if self.frozen is None:
            return model
        weight, bias = self.frozen.inputs.head_for_raw_features(*self.require_head(model))
        return Ensemble([self.frozen.backbone], weight, bias)

    def require_sampler(self) -> None:
        if self.settings.optimizer != "sgd":
            raise EvenhandError(
                f"--optimizer {self.settings.optimizer} cannot sample a posterior. Leave it out, "
                "or choose a method that trains one network, such as erm."
            )

    def require_head(self, model: Ensemble) -> tuple[Tensor, Tensor]:
        """The members' weights (M, K, D) and biases (M, K)."""
        if model.weight is None or model.bias is None:
            raise EvenhandError(
                f"--method {self.settings.method} works on a network's last linear layer, and "
                f"{self.blueprint.architecture.name} does not end in one. Choose another method."
            )
        return model.weight.detach(), model.bias.detach()

    def accuracy(self, logits: Tensor) -> float:
        """Plain accuracy of the validation images' logits."""
        return float((logits.argmax(-1) == self.labels[self.validation]).double().mean())

    def _extract(self, backbone: nn.Module, rows: Tensor) -> Tensor:
        images = ImageInputs(self.pixels, self.hardware.device)
        return extract(backbone, images, rows, "Scoring", self.hardware.team)

    def _chains(
        self, name: str, chain: Callable[["Task", str], list[Network]], schedule: CyclicalSchedule
    ) -> list[Network]:
        """Each process samples its own chains alone, and then hands them to the others."""
        team, alone = self.hardware.team, replace(self, hardware=self.hardware.alone())
        names = [name, *(f"{name}, chain {n}" for n in range(2, self.settings.chains + 1))]
        sampled = {own: chain(alone, own) for own in names[team.rank :: team.size]}
        pooled, count = [], schedule.cycles * schedule.samples_per_cycle
        for number, one in enumerate(names):
            members = sampled.get(one) or [self.new_network(one).eval() for _ in range(count)]
            team.follow(*members, source=number % team.size)
            pooled += members
            losses = self.curves.pop(one).loss if one in sampled else [0.0] * schedule.epochs
            losses = team.add_up(torch.tensor(losses, dtype=torch.float64)).tolist()
            self.curves[one] = Curve(losses)
            self.watch(one, self.curves[one])
        return pooled

    def _run(
        self,
        name: str,
        objective: Objective | None,
        plan: Plan,
        rows: Tensor | None,
        epoch_size: int | None,
        start: Network | None,
        augment: Augment | None,
        score: Score | None,
    ) -> list[Network]:
        rows = self.train if rows is None else rows

        def validate(network: Network) -> float:
            alone = Ensemble.of([network])
            return (score or self.accuracy)(self.logits(alone, self.validation)[0])

        images = ImageInputs(self.pixels, self.hardware.device)
        network = self.new_network(name) if start is None else copy.deepcopy(start)
        training = Training(
            name=name,
            seed=self.settings.seed,
            network=network,
            objective=suited_to(network, objective or Objective(), len(self.labels)),
            plan=plan,
            inputs=self.frozen.inputs if self.frozen else images.for_many_passes(),
            labels=self.labels,
            rows=rows,
            epoch_size=epoch_size or len(rows),
            augments=[step for step in (AUGMENTATIONS[self.recipe.augment], augment) if step],
            validate=validate,
            hardware=self.hardware,
            checkpoint=self.checkpoints.next(name, plan, len(rows), epoch_size)
            if self.checkpoints
            else None,
            watch=self.watch,
        )
        members, self.curves[name] = train(training)
        return members
