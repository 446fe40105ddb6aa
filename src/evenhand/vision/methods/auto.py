"""Find the shortcut, remove it, and do no harm, with or without group labels."""

from dataclasses import replace

import torch
from torch import Tensor

from evenhand.core.options import Options
from evenhand.core.progress import log
from evenhand.vision.discovery.candidates import SHARPENING
from evenhand.vision.discovery.cues import Cues, infer_cues, without_groups
from evenhand.vision.discovery.diagnosis import Diagnosis
from evenhand.vision.discovery.evidence import Contest
from evenhand.vision.discovery.trials import run_trials
from evenhand.vision.explain import account
from evenhand.vision.explain.galleries import gallery_sections
from evenhand.vision.methods.last_layer import posterior_around
from evenhand.vision.methods.method import Method, Outcome
from evenhand.vision.methods.task import Task
from evenhand.vision.posterior.ensemble import Ensemble

_SMALLEST_EPOCH = 2000


def _train(task: Task, options: Options) -> Outcome:
    task.require_sampler()
    cues = infer_cues(task)
    # A column that is not the shortcut must not hide the one that is.
    inferred = [without_groups(cues.logits, task.labels)] if cues.groups_are_another_thing else []
    for suspected in (*inferred, cues):
        diagnosis, model = _tried(task, suspected)
        if model is not None:
            break
    else:
        log.info("No candidate is convincingly better, so the baseline is kept.")
        model = posterior_around(task, task.baseline, "posterior of the baseline")
    return Outcome(
        model,
        summary=account.summary(diagnosis),
        warnings=account.warnings(diagnosis),
        findings=[account.finding(diagnosis)],
        sections=[*gallery_sections(diagnosis, model), account.evidence_section(diagnosis)],
        metrics=account.metrics(diagnosis),
        suspects=diagnosis.suspects(),
    )


def _tried(task: Task, cues: Cues) -> tuple[Diagnosis, Ensemble | None]:
    """The diagnosis, and the cured model if a cure holds up."""
    log.info("%s images conflict with the cue.", f"{int(cues.conflicts.sum()):,}")
    diagnosis = Diagnosis(task, cues, run_trials(task, cues))
    if not diagnosis.found:
        return diagnosis, None
    log.info("The trials favour %s, which is now trained in full.", diagnosis.trials.best.name)
    model = _cured(diagnosis)
    diagnosis = replace(diagnosis, rematch=_rematch(diagnosis, model))
    return diagnosis, model if diagnosis.found else None


def _cured(diagnosis: Diagnosis) -> Ensemble:
    task, name = diagnosis.task, diagnosis.trials.best.name
    if name == SHARPENING:
        return posterior_around(task, task.baseline, name, sharpen=True)
    cure = diagnosis.trials.cures[name]
    # The conflicting images are drawn over and over, and full epochs would only memorise them.
    epoch_size = max(len(task.train) // 2, min(len(task.train), _SMALLEST_EPOCH))
    objective = cure.objective(task, diagnosis.cues, diagnosis.trust)
    return task.sample(name, objective, epoch_size=epoch_size, augment=cure.augment)


def _rematch(diagnosis: Diagnosis, model: Ensemble) -> Contest | None:
    task, rows = diagnosis.task, diagnosis.task.validation
    conflicting = diagnosis.cues.conflicts[rows]
    panel = replace(
        diagnosis.trials.panel, conflicts=rows[conflicting], ordinary=rows[~conflicting]
    )
    if panel.trusted_conflicts < 1:
        return None

    def probabilities(of: Ensemble) -> Tensor:
        found = task.logits(of, rows).softmax(-1).mean(0)
        return torch.zeros(len(task.labels), len(task.classes)).index_copy_(0, rows, found)

    name = diagnosis.trials.best.name
    return panel.compare(name, probabilities(task.baseline), probabilities(model))


METHOD = Method(name="auto", train=_train, uses_groups=True)
