"""The model's stage of an assessment: the audit, and the shortcuts that training runs found."""

from pathlib import Path

from evenhand.core.report import Report
from evenhand.workflows.assess.project import Project
from evenhand.workflows.checks.data import TableData


def audit_decisions(plan: Project, data: TableData, *, widen: int) -> Report:
    from evenhand.workflows.audit import audit

    options = data.options
    return audit(
        data.sample.table.name,
        label=options.label,
        groups=list(options.groups),
        prediction=options.prediction,
        score=options.score,
        threshold=options.threshold,
        positive=options.positive,
        favorable=plan.overall.favorable,
        reference=data.reference,
        tolerance=options.tolerance,
        **data.sample.reading.model_dump(),
    )


def read_run(folder: Path) -> Report:
    """A run's findings on shortcuts, with the intervals that the run gave them."""
    stored = Report.load(folder / "report.json" if folder.is_dir() else folder)
    findings = [
        finding.model_copy(update={"model": finding.model or folder.name})
        for finding in stored.findings
        if finding.kind == "model.shortcut"
    ]
    return Report(title=stored.title, findings=findings)
