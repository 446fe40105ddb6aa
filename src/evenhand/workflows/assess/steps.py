"""The assessment, from the project file to the report."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.checks.evidence import Evidence, conclude, first_look, place_in_the_pipeline
from evenhand.checks.learning.choices import learning_choices
from evenhand.checks.learning.trials import FEWEST_PER_CLASS, MOST_TRAINING_ROWS
from evenhand.checks.learning.uncertainty import turned_away
from evenhand.checks.prediction import Design, NoFeaturesError, at_most
from evenhand.core.progress import log
from evenhand.core.provenance import file_hash
from evenhand.core.report import Report
from evenhand.workflows.assess.causes import trace_causes
from evenhand.workflows.assess.model import audit_decisions, read_run
from evenhand.workflows.assess.overview import joined
from evenhand.workflows.assess.project import Job, Project, read_project
from evenhand.workflows.checks import models, objects, people
from evenhand.workflows.checks.data import TableData
from evenhand.workflows.checks.sample import Checked, as_floats, with_origin
from evenhand.workflows.language.project import assess_language

_CHECKS: dict[str, Callable[..., Checked]] = {
    "coverage": people.check_coverage,
    "annotators": people.check_annotators,
    "inherited": models.check_inherited,
    "learning": models.check_learning,
    "uncertainty": models.check_uncertainty,
    "causal": models.check_causal,
    "objects": objects.check_objects,
}


def assess(project: str | Path) -> Report:
    """Run every check that the TOML file's inputs allow, with the audit, into one report."""
    plan = read_project(Path(project))
    runs = [read_run(plan.folder / run) for run in plan.overall.runs]
    data = None
    if plan.main:
        data = TableData(plan.main.table, plan.main.options, plan.main.reading, _no_features(plan))
    audited = bool(data and data.options.has_decisions)
    # The checks, the audit and each language report spend equal parts of the 5% error.
    parts = max(bool(data or plan.jobs or plan.images) + audited + plan.language.report_count, 1)
    # The audit is quick, so a fault in its settings shows before the slow checks run.
    audits = (
        [audit_decisions(plan.main, plan.overall, widen=parts)] if plan.main and audited else []
    )

    checked = [_run(name, job, plan, data) for name, job in plan.jobs.items()]
    checked += _images(plan)
    evidence = (data.evidence() if data else []) + [part.evidence for part in checked]
    evidence += _unasked(plan, data) if data else []
    evidence.sort(key=place_in_the_pipeline)
    if data and plan.overall.refit and _can_train(data):
        evidence += trace_causes(data, first_look(evidence, widen=parts))
    own = conclude(plan.overall.title, evidence, widen=parts)
    samples = [data.sample] if data else []
    samples += [sample for part in checked for sample in part.samples]
    reports = [with_origin(data.with_commands(own) if data else own, samples), *audits]
    reports += assess_language(plan.language, plan.folder, widen=parts)

    report = joined(plan, reports + runs)
    origin = {
        "Project": f"{plan.path}, SHA-256 {file_hash(plan.path)}",
        "Correction": "Bonferroni, 5% error over the whole assessment",
    }
    return report.model_copy(update={"provenance": report.provenance | origin})


def _no_features(plan: Project) -> tuple[str | None, ...]:
    """The main table's columns that serve one check only."""
    named = {"inherited": "truth", "uncertainty": "confidence", "coverage": "covered"}
    settings = [
        getattr(job.options, named[name])
        for name, job in plan.jobs.items()
        if name in named and plan.main and job.table == plan.main.table
    ]
    return (plan.overall.weight, *settings)


def _run(name: str, job: Job[Any], plan: Project, data: TableData | None) -> Checked:
    log.info("Checking: %s", name)
    options, on_main = job.options, plan.main is not None and job.table == plan.main.table
    if data and on_main and getattr(options, "features", None) == ():
        options = options.model_copy(update={"features": tuple(data.features)})
    if name == "coverage" and plan.main and options.collection == plan.main.table:
        return people.check_coverage(job.table, options, job.reading, plan.main.reading)
    return _CHECKS[name](job.table, options, job.reading)


def _images(plan: Project) -> list[Checked]:
    if plan.images is None:
        return []
    from evenhand.workflows.checks.images import check_images

    return [check_images([plan.folder / name for name in plan.images.data], plan.images)]


def _can_train(data: TableData) -> bool:
    """What the user did not ask for must not stop the assessment."""
    if not data.labels:
        return False
    codes = data.labels.codes
    try:
        Design.of(data.features, len(codes), at_most(codes >= 0, MOST_TRAINING_ROWS, 0))
    except NoFeaturesError:
        return False
    return min(int((codes == code).sum()) for code in (0, 1)) >= FEWEST_PER_CLASS


def _unasked(plan: Project, data: TableData) -> list[Evidence]:
    """The learning stage's checks that the main table allows with no settings of their own."""
    options, found = data.options, []
    if options.score and data.decisions is not None and "uncertainty" not in plan.jobs:
        score = data.sample.table.numbers(options.score)
        if 0 <= np.nanmin(score) <= np.nanmax(score) <= 1:
            confidence = np.where(data.decisions == 1, score, 1 - score)
            found.append(turned_away.evidence(confidence, data.groups, reference=data.reference))
    if data.labels and _can_train(data) and "learning" not in plan.jobs:
        labels = as_floats(data.labels)
        found.append(
            learning_choices.evidence(
                data.features, labels, data.groups, reference=data.reference, seed=options.seed
            )
        )
    return [evidence.with_tolerance(options.tolerance) for evidence in found]
