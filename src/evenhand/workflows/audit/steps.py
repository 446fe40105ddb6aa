"""The audit, from the table to the report."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand.checks.model.subgroups import worst_subgroups
from evenhand.core.finding import Finding
from evenhand.core.report import Report
from evenhand.tables.counting import Counter
from evenhand.tables.options import ReadOptions
from evenhand.workflows.audit import tables
from evenhand.workflows.audit.commands import audit_command, with_remedy
from evenhand.workflows.audit.curves import score_sections
from evenhand.workflows.audit.individuals import audit_individuals
from evenhand.workflows.audit.meaning import meaning_section
from evenhand.workflows.audit.options import AuditOptions, settle
from evenhand.workflows.audit.origins import assumptions, counts_hash
from evenhand.workflows.audit.outcomes import refuse_scores_as_classes
from evenhand.workflows.audit.population import count_population
from evenhand.workflows.audit.summary import cautions, summarise
from evenhand.workflows.audit.views import Correction, View, take_views

Names = str | Sequence[str] | None


def audit(
    table: Any,
    *,
    label: str | None = None,
    groups: Names = None,
    prediction: Names = None,
    score: Names = None,
    threshold: float | Sequence[float] | None = None,
    positive: object = None,
    favorable: object = None,
    reference: Mapping[str, object] | Names = None,
    weight: str | None = None,
    features: Names = None,
    criteria: Names = None,
    tolerance: float | None = None,
    tolerances: Mapping[str, float] | None = None,
    config: str | Path | None = None,
    **reading: Any,
) -> Report:
    """Test a model's decisions for bias between groups.

    Parameters
    ----------
    table
        A file's path, a pandas, polars, Arrow, DuckDB or Spark frame, or a dict of arrays.
    label
        The column of true outcomes.
    groups
        Columns of groups, bins such as `"age:25,45"`, or intersections such as `"race+sex"`.
    prediction, score, threshold
        A column of decisions, or one of scores that are positive at or above the threshold.
        Lists compare several models.
    positive
        The label's positive value. Needed for two classes, unless they are 0 and 1.
    favorable
        The outcome that people want. It sets the wording and the disparate impact ratio.
    reference
        For an attribute, the group that the others are compared with. By default, the largest.
    weight
        The column of sampling weights.
    features
        The columns on which people count as alike, for individual fairness.
    criteria
        The criteria to judge. By default, all.
    tolerance, tolerances
        The largest gap to accept, 0.05 by default, and any criterion's own.
    config
        A TOML file with any of these settings. Arguments overrule it.
    **reading
        How to read a file: `columns`, `separator`, `decimal`, `sheet`, `skip_rows`, `missing`.
    """
    given = {
        "label": label,
        "groups": groups,
        "prediction": prediction,
        "score": score,
        "threshold": threshold,
        "positive": positive,
        "favorable": favorable,
        "reference": reference,
        "weight": weight,
        "features": features,
        "criteria": criteria,
        "tolerance": tolerance,
        "tolerances": tolerances,
    }
    return audit_table(table, *settle(given | reading, config))


def audit_table(
    table: Any, options: AuditOptions, reading: ReadOptions, *, widen: int = 1
) -> Report:
    """With `widen`, the audit spends that many times less than 5% error."""
    counter = Counter(
        table,
        groups=options.groups,
        columns=options.columns,
        later=options.features,
        options=reading,
    )
    refuse_scores_as_classes(counter.sample, options)
    with ThreadPoolExecutor(1) as beside:
        file_hash = beside.submit(counter.source.hash)
        populations = [count_population(counter, options, model) for model in options.models]
        views, correction = take_views(populations, options, widen=widen)
        path = counter.source.name if isinstance(table, str | PathLike) else None
        findings = [
            with_remedy(finding, view, path, options, reading) if path else finding
            for view in views
            for finding in _findings(view, correction)
        ]
        individual, neighbours = audit_individuals(counter, options, views)
        findings += individual
        results = [list(view.group_results()) for view in views]
        groups = [result for own in results for result in own]

        sections = [tables.models_section(views, findings)] if len(populations) > 1 else []
        sections += [meaning_section(views[0]), tables.gaps_section(findings)]
        for view, own in zip(views, results, strict=True):
            sections.append(tables.rates_section(view, own, weighted=bool(options.weight)))
        sections += [tables.subgroups_section(findings), *neighbours]
        sections += [section for view in views for section in score_sections(view)]
    if path:
        origin = {f"SHA-256 of {path}": str(file_hash.result())}
        origin["Command"] = audit_command(path, options, reading)
    else:
        origin = {"SHA-256 of the counts": counts_hash(groups)}
    return Report(
        title=f"Audit of {', '.join(model.name for model in options.models)}",
        summary=summarise(findings, views),
        warnings=list(dict.fromkeys([*counter.source.notes, *cautions(views, options)])),
        rows=populations[0].rows,
        groups=groups,
        findings=findings,
        metrics={"overall": [tables.everyone(view).model_dump() for view in views]},
        sections=[section for section in sections if section.blocks],
        provenance=origin | assumptions(views[0], options, correction),
    )


def _findings(view: View, correction: Correction) -> list[Finding]:
    findings = list(view.findings())
    judge = view.judge
    if view.searches:
        searching = replace(judge, comparisons=correction.per_search)
        findings += worst_subgroups(view.decisions, view.population.singles, searching)
    if "calibration" in judge.tolerances and not view.calibrates and not judge.one_of_many:
        findings.append(judge.unassessed("calibration", "Needs scores: --score and --threshold."))
    return findings
