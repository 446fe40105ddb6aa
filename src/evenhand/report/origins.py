"""The last part of every report: the rows behind it, and how it was made."""

from evenhand.core.report import Report

TITLE = "How this report was made"


def origins(report: Report) -> list[tuple[str, str]]:
    rows = report.rows
    facts = []
    if rows.read or rows.used or rows.left_out:
        facts = [("Rows read", f"{rows.read:,}"), ("Rows used", f"{rows.used:,}")]
        facts += [("Left out", f"{count:,}: {reason}") for reason, count in rows.left_out.items()]
    return facts + [(_label(name), fact) for name, fact in report.provenance.items()]


def _label(name: str) -> str:
    return name[:1].upper() + name[1:]
