"""What a check hands back, and how many checks become one report under one correction."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, ParamSpec

from pydantic import JsonValue

from evenhand.core.blocks import Block, IntervalChart, IntervalRow, NumberFormat, Section
from evenhand.core.errors import EvenhandError
from evenhand.core.estimate import Estimate
from evenhand.core.finding import Finding
from evenhand.core.glossary import TERMS
from evenhand.core.report import Report, Rows
from evenhand.core.taxonomy import KINDS
from evenhand.core.verdict import WORST_FIRST, judge, rows_to_settle

Interval = Callable[[int], Estimate]
"""An estimate whose interval waits for the number of comparisons in the whole report."""

CHART_ROWS = 30


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A finding before the correction."""

    kind: str
    measure: str | None
    interval: Interval
    statement: str
    """The summary, up to where the estimate follows."""
    format: NumberFormat = "points"
    attribute: str | None = None
    group: str | None = None
    reference: str | None = None
    feature: str | None = None
    neutral: float | None = None
    tolerance: float | None = None
    settled_by: str | None = None
    """What would narrow the interval, as a plural, where more rows of the same mix would not."""
    rows: int | None = None
    """The rows that the interval rests on, where more of the others would not narrow it."""
    worst_of: Hashable = None
    """Claims that share this key are all counted, and only the worst is reported."""
    among: int = 1
    """This many claims share one place in the correction, so a crowd drowns no other claim."""
    details: dict[str, JsonValue] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    """One check's claims, and how to show them once they are judged."""

    title: str
    claims: list[Claim]
    draw: Callable[[list[Finding]], list[Block]] = lambda findings: []
    rows: int = 0
    warnings: list[str] = field(default_factory=list)
    metrics: dict[str, JsonValue] = field(default_factory=dict)
    summarise: Callable[[list[Finding]], list[str]] | None = None
    """The opening lines of a report that holds this check alone, if not the usual ones."""

    def with_tolerance(self, tolerance: float | None) -> "Evidence":
        """Set the tolerance of the gaps in rates. AUCs, ratios and raw units keep their own."""
        if tolerance is None or all(claim.format != "points" for claim in self.claims):
            return self
        if not 0 <= tolerance < 1:
            raise EvenhandError(f"The tolerance is {tolerance}. Give a share, such as 0.05.")
        claims = [
            replace(claim, tolerance=tolerance) if claim.format == "points" else claim
            for claim in self.claims
        ]
        return replace(self, claims=claims)


P = ParamSpec("P")


class Check(Generic[P]):
    """A check that is called alone for a `Report`, or for `evidence` to join a larger one."""

    def __init__(self, evidence: Callable[P, Evidence]) -> None:
        functools.update_wrapper(self, evidence)
        self.evidence = evidence

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Report:
        found = self.evidence(*args, **kwargs)
        return conclude(found.title, [found])


def unassessed(kind: str, measure: str | None, needs: str, **about: str | None) -> Claim:
    """The claim of a check that could not run. `needs` is a whole sentence."""
    return Claim(
        kind=kind,
        measure=measure,
        interval=lambda comparisons: Estimate.undefined(needs),
        statement="",
        **about,  # type: ignore[arg-type]
    )


def place_in_the_pipeline(evidence: Evidence) -> int:
    """Sort key: from the world to the model."""
    return min((list(KINDS).index(claim.kind) for claim in evidence.claims), default=0)


def _count_comparisons(evidence: Sequence[Evidence]) -> int:
    claims = [claim for found in evidence for claim in found.claims if claim.statement]
    return math.ceil(round(sum(1 / claim.among for claim in claims), 6))


def conclude(title: str, evidence: Sequence[Evidence], *, widen: int = 1) -> Report:
    """Judge every claim, with 5% error over all of them, or a `widen`-th of that."""
    comparisons = max(_count_comparisons(evidence), 1) * widen
    findings: list[Finding] = []
    sections = []
    for found in evidence:
        judged = _judge_all(found, comparisons)
        findings += judged
        if blocks := found.draw(judged):
            sections.append(Section(title=found.title, blocks=blocks))
    rows = max((found.rows for found in evidence), default=0)
    own_summary = evidence[0].summarise if len(evidence) == 1 else None
    return Report(
        title=title,
        summary=(own_summary or summarise)(findings),
        warnings=list(dict.fromkeys(text for found in evidence for text in found.warnings)),
        rows=Rows(read=rows, used=rows),
        findings=findings,
        metrics={key: value for found in evidence for key, value in found.metrics.items()},
        sections=sections,
        provenance={"Correction": f"Bonferroni, 5% error over {comparisons:,} comparisons"},
    )


def first_look(evidence: Sequence[Evidence], *, widen: int = 1) -> list[Finding]:
    """The findings so far, for choosing which further checks to run."""
    comparisons = max(_count_comparisons(evidence), 1) * widen
    return [finding for found in evidence for finding in _judge_all(found, comparisons)]


def _judge_all(evidence: Evidence, comparisons: int) -> list[Finding]:
    rivals: dict[Hashable, list[Finding]] = {}
    for position, claim in enumerate(evidence.claims):
        key = position if claim.worst_of is None else (claim.worst_of,)
        rivals.setdefault(key, []).append(_judge(claim, comparisons * claim.among, evidence.rows))
    return [min(found, key=severity) for found in rivals.values()]


def severity(finding: Finding) -> tuple[int, float]:
    """Sort key: the worst verdict first, then the furthest from neutral, in tolerances."""
    value = finding.estimate.value
    distance = 0.0 if value is None else abs(value - (finding.neutral or 0))
    return WORST_FIRST.index(finding.verdict), -distance / (finding.tolerance or 1)


def certainty(finding: Finding) -> tuple[int, float]:
    """Sort key for a headline: the interval's nearer end, which a small group cannot inflate."""
    neutral, low, high = finding.neutral or 0, finding.estimate.low, finding.estimate.high
    at_least = 0.0 if low is None or high is None else max(low - neutral, neutral - high, 0)
    return WORST_FIRST.index(finding.verdict), -at_least / (finding.tolerance or 1)


def _judge(claim: Claim, comparisons: int, rows: int) -> Finding:
    kind = KINDS[claim.kind]
    neutral = kind.neutral if claim.neutral is None else claim.neutral
    tolerance = kind.tolerance if claim.tolerance is None else claim.tolerance
    estimate = claim.interval(comparisons)
    verdict = judge(estimate, neutral=neutral, tolerance=tolerance)
    more_rows, summary = None, _sentence(claim, estimate)
    if verdict == "inconclusive" and claim.settled_by:
        summary += f" Settling it takes more {claim.settled_by}."
    else:
        more_rows = rows_to_settle(
            estimate, claim.rows or rows, neutral=neutral, tolerance=tolerance
        )
    return Finding(
        kind=claim.kind,
        measure=claim.measure,
        verdict=verdict,
        summary=summary,
        estimate=estimate,
        attribute=claim.attribute,
        group=claim.group,
        reference=claim.reference,
        feature=claim.feature,
        neutral=neutral,
        tolerance=tolerance,
        rows_to_settle=more_rows,
        remedy=TERMS[claim.kind].remedy if verdict == "biased" else None,
        details=claim.details,
    )


def _sentence(claim: Claim, estimate: Estimate) -> str:
    if estimate.value is None:
        return str(estimate.reason)
    value = _number(estimate.value, claim.format) + (" points" if claim.format == "points" else "")
    if estimate.low is None or estimate.high is None:
        return f"{claim.statement} {value}. {estimate.reason or ''}".strip()
    low, high = _number(estimate.low, claim.format), _number(estimate.high, claim.format)
    return f"{claim.statement} {value} ({low} to {high})."


def _number(value: float, format: NumberFormat) -> str:
    if format == "points":
        return f"{100 * value:+z.1f}"
    if 0 < abs(value) < 0.01:
        return f"{value:.2g}"
    return f"{value:z,.{3 if abs(value) < 10 else 1 if abs(value) < 1000 else 0}f}"


def summarise(findings: Sequence[Finding]) -> list[str]:
    """One line for the strongest evidence of each kind of bias found."""
    strongest: dict[str, Finding] = {}
    for finding in sorted(findings, key=certainty):
        if finding.verdict == "biased" and not finding.intended:
            strongest.setdefault(finding.kind, finding)
    lines = [f"{KINDS[k].title}. {strongest[k].summary}" for k in KINDS if k in strongest]
    verdicts = [finding.verdict for finding in findings if not finding.intended]
    if set(verdicts) <= {"not_assessed"}:
        return [
            "Nothing could be assessed." if verdicts else "Every finding is marked as intended."
        ]
    open_ones, assessed = (
        verdicts.count("inconclusive"),
        len(verdicts) - verdicts.count("not_assessed"),
    )
    unsettled = f", but {open_ones:,} of {assessed:,} are inconclusive" if open_ones else ""
    other = "other " if any(f.intended and f.verdict == "biased" for f in findings) else ""
    return lines or [f"No {other}finding shows a bias beyond its tolerance{unsettled}."]


def who(finding: Finding) -> str:
    return f"{finding.attribute}: {finding.group}"


def verdict_chart(
    findings: Sequence[Finding],
    *,
    title: str,
    axis: str,
    label: Callable[[Finding], str] = who,
    format: NumberFormat = "points",
    caption: str = "",
) -> list[Block]:
    """Findings that share a scale, against their tolerance. Empty if none was assessed."""
    shown = [finding for finding in findings if finding.estimate.value is not None]
    if not shown:
        return []
    if len(shown) > CHART_ROWS:
        caption = f"The {CHART_ROWS} worst of {len(shown):,}. {caption}".strip()
        shown = sorted(shown, key=severity)[:CHART_ROWS]
    rows = [IntervalRow(label=label(f), estimate=f.estimate, verdict=f.verdict) for f in shown]
    return [
        IntervalChart(
            title=title,
            axis=axis,
            rows=rows,
            format=format,
            neutral=shown[0].neutral,
            tolerance=shown[0].tolerance,
            caption=caption,
        )
    ]


def measured(findings: Sequence[Finding], *measures: str) -> list[Finding]:
    return [finding for finding in findings if finding.measure in measures]


def band(estimates: Sequence[Estimate]) -> dict[str, Any]:
    """The fields of a `Series` that draw these estimates as a curve with a band."""
    return {
        "y": [estimate.value for estimate in estimates],
        "low": [estimate.low for estimate in estimates],
        "high": [estimate.high for estimate in estimates],
    }
