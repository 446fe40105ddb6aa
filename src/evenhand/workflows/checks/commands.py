"""The `evenhand mitigate` command that tries the remedy for a finding about a table."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from evenhand.core.finding import Finding
from evenhand.core.report import Report
from evenhand.tables.labels import Labels
from evenhand.tables.options import flag_words
from evenhand.workflows.checks.options import DataOptions
from evenhand.workflows.checks.sample import Sample


def with_commands(
    report: Report,
    sample: Sample,
    options: DataOptions,
    labels: Labels | None,
    population: Mapping[str, Mapping[str, float]],
    features: list[str],
) -> Report:
    two_classes = len(sample.table.classes(options.label).classes) == 2
    if labels is None or not two_classes or not features or not Path(sample.table.name).is_file():
        return report
    specs = {sample.table.groups(spec).attribute: spec for spec in options.groups}

    def command(finding: Finding) -> str | None:
        if finding.verdict != "biased" or finding.attribute not in specs:
            return None
        remedy = _remedy(finding, population.get(finding.attribute, {}))
        if not remedy or features == [finding.feature]:
            return None
        flags = [("--label", options.label), ("--positive", labels.classes[1])]
        flags += [("--group", specs[finding.attribute]), *remedy]
        # Columns with another role, such as the model's own decisions, must stay out of a refit.
        taken = {options.label, *specs, *specs.values(), *features}
        flags += [("--exclude", name) for name in sample.table.columns if name not in taken]
        words = [word for flag, value in flags for word in flag_words(flag, value)]
        return shlex.join(
            ["evenhand", "mitigate", sample.table.name, *words, *sample.reading.flags()]
        )

    findings = [f.model_copy(update={"command": f.command or command(f)}) for f in report.findings]
    return report.model_copy(update={"findings": findings})


def _remedy(finding: Finding, shares: Mapping[str, float]) -> list[tuple[str, str]]:
    if finding.measure in ("base_rate", "base_rate_within_strata"):
        return [("--criterion", "demographic_parity")]
    if finding.kind == "data.proxy" and finding.feature:
        return [("--exclude", finding.feature)]
    if finding.measure in ("share", "share_ratio") and finding.details["sample"]:
        total = sum(shares.values())
        figures = [f"{group}={share / total:.4g}" for group, share in shares.items()]
        return [("--method", "population"), *(("--population", figure) for figure in figures)]
    return []
