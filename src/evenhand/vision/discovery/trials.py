"""Short cross-fitted trainings of plain training and of each cure, and their contests."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from evenhand.vision.discovery.candidates import SHARPENING, Cure, cures_for
from evenhand.vision.discovery.cues import Cues
from evenhand.vision.discovery.evidence import Contest, Panel
from evenhand.vision.discovery.folds import held_out_logits, known_rows, split_into_folds
from evenhand.vision.discovery.wrong_labels import chance_label_is_right
from evenhand.vision.explain.naming import Lead, best_lead, find_leads
from evenhand.vision.methods.last_layer import posterior_around
from evenhand.vision.methods.task import Task
from evenhand.vision.posterior.ensemble import Ensemble
from evenhand.vision.training.seeding import generator_for

_FEWEST_STEPS = {"quick": 180, "normal": 300, "thorough": 900}
_BATCH_SIZE = 64
_ORDINARY_PER_CLASS, _FEWEST_ORDINARY = 50, 3000
_MOST_SHARPENED = 3000
_HINT = 0.05


@dataclass(frozen=True)
class Trials:
    panel: Panel
    leads: list[Lead]
    cures: dict[str, Cure]
    contests: list[Contest]
    logits: dict[str, Tensor]
    """Out of fold, for plain training (under the name `""`) and for each candidate."""

    @property
    def best(self) -> Contest:
        return max(self.contests, key=lambda contest: contest.gain)


def run_trials(task: Task, cues: Cues) -> Trials:
    rows = known_rows(task)
    rows = rows[torch.randperm(len(rows), generator=generator_for(task.settings.seed, "panel"))]
    most = max(_FEWEST_ORDINARY, _ORDINARY_PER_CLASS * len(task.classes))
    conflicts, ordinary = rows[cues.conflicts[rows]], rows[~cues.conflicts[rows]][:most]
    strata, judged = 2 * task.labels + cues.conflicts, torch.cat([conflicts, ordinary])
    folds = split_into_folds(task.adjusted(batch_size=_BATCH_SIZE), strata, judged, "trial")
    images = max(
        _FEWEST_STEPS[task.settings.effort] * _BATCH_SIZE, task.recipe.epochs * len(task.train) // 8
    )

    plain = [fold.briefly(f"plain trial {n}", None, images) for n, fold in enumerate(folds, 1)]
    logits = {"": held_out_logits(folds, lambda fold, n: _judged(fold, plain[n - 1]))}
    trust = chance_label_is_right(cues.logits + logits[""], task.labels, cues, ordinary)
    panel = Panel(task.labels, conflicts, ordinary, trust, max(2, len(cues.usual.unique())))
    misleading = conflicts[(trust[conflicts] > 0.5) & (cues.points_to != task.labels)[conflicts]]
    leads = find_leads(task, cues, ordinary, misleading)
    visible = [lead for lead in leads if not lead.is_column]
    cures = cures_for(task, best_lead(visible, largest_class_share(task), on_conflicts=True))

    contests: list[Contest] = []
    for cure in cures if len(conflicts) else []:

        def judge(fold: Task, number: int, cure: Cure = cure) -> Tensor:
            objective = cure.objective(fold, cues, trust)
            name = f"trial {number} of {cure.name}"
            return _judged(fold, fold.briefly(name, objective, images, cure.augment))

        logits[cure.name] = held_out_logits(folds, judge)
        contests.append(panel.compare(cure.name, logits[""], logits[cure.name]))
        if contests[0].gain < _HINT and task.settings.effort != "thorough":
            break
    if len(conflicts) and plain[0].weight is not None:
        logits[SHARPENING] = held_out_logits(
            folds, lambda fold, n: _sharpened(fold, plain[n - 1], n)
        )
        contests.append(panel.compare(SHARPENING, logits[""], logits[SHARPENING]))
    return Trials(panel, leads, {cure.name: cure for cure in cures}, contests, logits)


def largest_class_share(task: Task) -> float:
    return int(task.labels[task.train].bincount().max()) / len(task.train)


def _judged(fold: Task, model: Ensemble) -> Tensor:
    return fold.logits(model, fold.validation).log_softmax(-1).logsumexp(0)


def _sharpened(fold: Task, plain: Ensemble, number: int) -> Tensor:
    order = torch.randperm(
        len(fold.train), generator=generator_for(fold.settings.seed, "sharpened")
    )
    settings = fold.settings.model_copy(update={"effort": "quick"})
    smaller = replace(fold, train=fold.train[order[:_MOST_SHARPENED]], settings=settings)
    return _judged(
        fold, posterior_around(smaller, plain, f"trial {number} of sharpening", sharpen=True)
    )
