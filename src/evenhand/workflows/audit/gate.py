"""Whether an audit should stop a pipeline."""

from typing import Literal

from evenhand.core.report import Report

Level = Literal["biased", "inconclusive"]


def tripped(report: Report, level: Level) -> str | None:
    """Why the gate trips, if it does. An audit that could assess nothing never passes."""
    verdicts = [finding.verdict for finding in report.findings]
    if set(verdicts) <= {"not_assessed"}:
        return "nothing could be assessed"
    verdicts = [finding.verdict for finding in report.findings if not finding.intended]
    counts = {verdict: verdicts.count(verdict) for verdict in dict.fromkeys(("biased", level))}
    return " and ".join(f"{n:,} {verdict}" for verdict, n in counts.items() if n) or None
