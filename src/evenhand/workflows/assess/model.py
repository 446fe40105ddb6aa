"""The model's stage of an assessment: the audit, and the shortcuts that training runs found."""

from pathlib import Path

from evenhand.core.report import Report
from evenhand.workflows.assess.project import Project
from evenhand.workflows.audit import audit_table
from evenhand.workflows.audit.options import AuditOptions
from evenhand.workflows.checks.data import TableData


def audit_decisions(plan: Project, data: TableData, *, widen: int) -> Report:
    shared = {"label", "groups", "prediction", "score", "threshold", "positive", "tolerance"}
    settings = data.options.model_dump(include=shared, exclude_none=True) | {
        "favorable": plan.overall.favorable,
        "features": plan.overall.similar,
        "reference": data.reference,
    }
    options = AuditOptions.checked(settings, where=str(plan.path))
    return audit_table(data.sample.table.name, options, data.sample.reading, widen=widen)


def read_run(folder: Path) -> Report:
    """A run's findings on shortcuts, with the intervals that the run gave them."""
    stored = Report.load(folder / "report.json" if folder.is_dir() else folder)
    findings = [
        finding.model_copy(update={"model": finding.model or folder.name})
        for finding in stored.findings
        if finding.kind == "model.shortcut"
    ]
    return Report(title=stored.title, findings=findings)
