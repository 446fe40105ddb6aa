"""Joining the parts of an assessment, and the pipeline that opens it."""

from collections.abc import Sequence

from evenhand.checks.evidence import severity, summarise
from evenhand.core.blocks import Cell, Column, Pipeline, Section, Table, Tile
from evenhand.core.estimate import Estimate
from evenhand.core.finding import Finding
from evenhand.core.glossary import TERMS
from evenhand.core.report import Report
from evenhand.core.taxonomy import KINDS, STAGES
from evenhand.workflows.assess.project import Intended, Project


def joined(project: Project, reports: Sequence[Report]) -> Report:
    found = [_marked(f, project.intended) for report in reports for f in report.findings]
    absent = KINDS.keys() - {finding.kind for finding in found}
    found += [_not_assessed(kind) for kind in absent]
    findings = sorted(found, key=lambda finding: list(KINDS).index(finding.kind))
    idle = [mark for mark in project.intended if not any(map(mark.covers, findings))]
    warnings = [text for report in reports for text in report.warnings]
    warnings += [f"No {m.kind} finding matches the mark “{m.reason}”." for m in idle]
    sections = [section for report in reports for section in report.sections]
    return Report(
        title=project.overall.title,
        summary=_summary(findings),
        warnings=list(dict.fromkeys(warnings)),
        rows=reports[0].rows,
        groups=[group for report in reports for group in report.groups],
        findings=findings,
        metrics={key: value for report in reports for key, value in report.metrics.items()},
        sections=[_pipeline(findings, project.intended), *map(_after_the_findings, sections)],
        provenance={k: v for report in reversed(reports) for k, v in report.provenance.items()},
    )


def _after_the_findings(section: Section) -> Section:
    lead = section.placement == "lead"
    return section.model_copy(update={"placement": "body"}) if lead else section


def _marked(finding: Finding, marks: Sequence[Intended]) -> Finding:
    reason = next((mark.reason for mark in marks if mark.covers(finding)), None)
    if reason is None or finding.verdict not in ("biased", "inconclusive"):
        return finding
    return finding.model_copy(update={"intended": reason, "remedy": None, "command": None})


def _not_assessed(kind: str) -> Finding:
    needs = f"Needs {TERMS[kind].needs}.".replace("`", "")
    return Finding(
        kind=kind, verdict="not_assessed", summary=needs, estimate=Estimate.undefined(needs)
    )


def _is_refit(finding: Finding) -> bool:
    return str(finding.measure).startswith("refit_")


def _summary(findings: Sequence[Finding]) -> list[str]:
    """The sources, the model's strongest finding, and what the refits show of a link."""
    worst_first = sorted(findings, key=severity)
    of_model = [f for f in worst_first if f.kind.startswith("model.") and f.kind != "model.causal"]
    strongest = [f for f in of_model if f.verdict == "biased" and not f.intended][:1]
    hidden = {id(finding) for finding in of_model} - {id(finding) for finding in strongest}
    shown = [f for f in findings if not _is_refit(f) and not (strongest and id(f) in hidden)]
    refits = [finding for finding in worst_first if _is_refit(finding)]
    links = [f"Cause tested. {f.summary}" for f in refits if f.verdict == "biased"][:3]
    if refits and not links:
        links = [
            "No refit showed a source changing a gap beyond the tolerance: no cause is claimed."
        ]
    return summarise(shown) + links


def _pipeline(findings: Sequence[Finding], marks: Sequence[Intended]) -> Section:
    stages = {
        title: [
            _tile(kind, [finding for finding in findings if finding.kind == kind])
            for kind in KINDS
            if kind.startswith(f"{stage}.")
        ]
        for stage, title in STAGES.items()
    }
    rows: list[list[Cell]] = [
        [
            KINDS[mark.kind].title,
            sum(bool(f.intended) and mark.covers(f) for f in findings),
            mark.reason,
        ]
        for mark in marks
    ]
    columns = [Column(name="Bias"), Column(name="Findings", format="count"), Column(name="Reason")]
    intended = [Table(title="Marked as intended", columns=columns, rows=rows)] if rows else []
    return Section(
        title="From the world to the model",
        blocks=[Pipeline(stages=stages), *intended],
        placement="lead",
    )


def _tile(kind: str, findings: list[Finding]) -> Tile:
    worst = min(findings, key=severity)
    if worst.verdict == "not_assessed":
        return Tile(label=KINDS[kind].title, verdict=worst.verdict, note=worst.summary)
    alike = [finding for finding in findings if finding.verdict == worst.verdict]
    note = f"{len(alike):,} of {len(findings):,} findings" if len(findings) > 1 else "1 finding"
    if intended := sum(bool(finding.intended) for finding in alike):
        note += ", intended" if intended == len(alike) else f", {intended:,} intended"
    if {finding.measure for finding in findings} == {"missing"}:
        note += "; only missing values were checked"
    return Tile(label=KINDS[kind].title, verdict=worst.verdict, note=note)
