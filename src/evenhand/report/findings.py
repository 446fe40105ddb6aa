"""Many findings, arranged so that a reader can take them in."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from evenhand.core.finding import Finding
from evenhand.core.taxonomy import KINDS
from evenhand.core.verdict import WORST_FIRST, Verdict, tolerance_band
from evenhand.report.wording import MISSING, interval, number, signed

_Key = TypeVar("_Key", bound=Hashable)
_FEWEST_IN_A_MATRIX = 12


def grouped(
    findings: Iterable[Finding], key: Callable[[Finding], _Key]
) -> dict[_Key, list[Finding]]:
    groups: dict[_Key, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(key(finding), []).append(finding)
    return groups


def by_verdict(findings: Iterable[Finding]) -> dict[Verdict, list[Finding]]:
    groups = grouped(findings, lambda finding: finding.verdict)
    return {verdict: groups[verdict] for verdict in WORST_FIRST if verdict in groups}


def criterion(finding: Finding) -> str:
    """What was measured."""
    title = KINDS[finding.kind].title
    return f"{title} ({finding.measure.replace('_', ' ')})" if finding.measure else title


def subject(finding: Finding) -> str:
    """Whom it was measured on."""
    who = ": ".join(part for part in (finding.attribute, finding.group) if part)
    if finding.reference:
        who = f"{who} vs {finding.reference}".strip()
    one_class = finding.positive and f"class {finding.positive}"
    return " · ".join(part for part in (finding.model, one_class, finding.feature, who) if part)


def summary_names_subject(finding: Finding) -> bool:
    names = (finding.model, finding.feature, finding.group or finding.attribute, finding.reference)
    return all(
        re.search(rf"(?<!\w){re.escape(name)}(?!\w)", finding.summary) for name in names if name
    )


def summary_gives_interval(finding: Finding) -> bool:
    ends = [end for end in (finding.estimate.low, finding.estimate.high) if end is not None]
    return bool(ends) and any(
        all(format(abs(end) * scale, digits) in finding.summary for end in ends)
        for scale, digits in ((1, ".3f"), (1, ".2f"), (100, ".1f"))
    )


def size(finding: Finding) -> float:
    """How far the estimate lies from no effect. Half and double are equally far for a ratio."""
    estimate, neutral = finding.estimate.value or 0, finding.neutral or 0
    return abs(estimate - neutral) / (max(1, estimate) if neutral == 1 else 1)


def value(finding: Finding) -> str:
    if finding.estimate.value is None:
        return MISSING
    shown = number(finding.estimate.value)
    if abs(finding.estimate.value) < 0.0005 and (finding.tolerance or 0) >= 0.005:
        return "0.000"  # Against such a tolerance, further digits are noise.
    return signed(shown, finding.estimate.value) if finding.neutral == 0 else shown


def tolerated(finding: Finding) -> str:
    if finding.neutral is None or finding.tolerance is None or finding.estimate.value is None:
        return ""
    if finding.neutral == 0:
        return f"±{finding.tolerance:.3g}"
    return "{:.3g} to {:.3g}".format(*tolerance_band(finding.neutral, finding.tolerance))


def evidence(finding: Finding) -> str:
    """The estimate with its interval and tolerance, on one line."""
    if finding.estimate.value is None:
        return ""
    bounds, band = interval(finding.estimate), tolerated(finding)
    return (
        value(finding)
        + (f" ({bounds})" if bounds else "")
        + (f"; tolerance {band}" if band else "")
    )


@dataclass(frozen=True)
class Remedy:
    advice: str
    criteria: list[str]
    commands: list[str]
    confirmed: bool
    """Whether any finding that it answers is `biased`."""


def remedies(findings: Sequence[Finding]) -> list[Remedy]:
    """Each remedy once, with what it answers, worst verdict first."""
    open_ones = [
        finding
        for verdict, alike in by_verdict(findings).items()
        for finding in alike
        if verdict != "within_tolerance" and (finding.remedy or finding.command)
    ]
    found = []
    for advice, alike in grouped(open_ones, lambda finding: finding.remedy or "").items():
        worst = [finding for finding in alike if finding.verdict == alike[0].verdict]
        criteria = list(dict.fromkeys(criterion(finding) for finding in worst))
        commands = list(dict.fromkeys(finding.command for finding in worst if finding.command))
        found.append(Remedy(advice, criteria, commands, worst[0].verdict == "biased"))
    return found


@dataclass(frozen=True)
class Matrix:
    """Findings that measure the same criteria on the same subjects."""

    criteria: list[str]
    rows: dict[str, list[Finding | None]]


def matrices(findings: Sequence[Finding]) -> tuple[list[Matrix], list[Finding]]:
    """The matrices that the findings fill well, and the findings that fit in none."""
    found: list[Matrix] = []
    placed: set[int] = set()
    for stage in grouped(findings, lambda finding: finding.kind.partition(".")[0]).values():
        columns = _well_filled_columns(stage)
        members = [finding for column in columns.values() for finding in column.values()]
        if len(columns) > 1 and len(members) >= _FEWEST_IN_A_MATRIX:
            rows = {
                who: [column.get(who) for column in columns.values()]
                for who in grouped(members, subject)
            }
            found.append(Matrix(list(columns), rows))
            placed.update(map(id, members))
    return found, [finding for finding in findings if id(finding) not in placed]


def _well_filled_columns(findings: Sequence[Finding]) -> dict[str, dict[str, Finding]]:
    columns = {
        name: cells
        for name, alike in grouped(findings, criterion).items()
        if len(cells := {subject(finding): finding for finding in alike}) == len(alike)
    }
    fullest = max(columns.values(), key=len, default={})
    return {
        name: cells
        for name, cells in columns.items()
        if 2 * len(cells.keys() & fullest.keys()) > len(fullest)
    }
