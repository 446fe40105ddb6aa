"""A report as headings, paragraphs, lists and tables: what the terminal and Markdown share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evenhand.core import blocks
from evenhand.core.finding import Finding
from evenhand.core.report import Report
from evenhand.core.verdict import Verdict
from evenhand.report import findings as arrange
from evenhand.report import origins
from evenhand.report.tabulate import Chart, as_table
from evenhand.report.wording import VERDICT_MARKS, VERDICT_NAMES, cell_parts

_MOST_CHART_CELLS = 160
_MOST_CHART_POINTS = 24
_MOST_LISTED = 12
_MOST_SPELT_OUT = 3


@dataclass(frozen=True)
class Heading:
    text: str
    level: int


@dataclass(frozen=True)
class Item:
    text: str
    details: Sequence[str] = ()
    commands: Sequence[str] = ()


@dataclass(frozen=True)
class Items:
    items: Sequence[Item]


@dataclass(frozen=True)
class Grid:
    """A table whose cells are already words: a main part, then lesser parts."""

    header: Sequence[str]
    rows: Sequence[Sequence[Sequence[str]]]
    numeric: Sequence[bool]


Element = Heading | blocks.Text | Items | Grid


def outline(report: Report, *, complete: bool) -> Iterator[Element]:
    """Without `complete`, leave out appendices and shorten long lists of lesser findings."""
    yield Heading(report.title, 1)
    if report.summary:
        yield Items([Item(sentence) for sentence in report.summary])
    for warning in report.warnings:
        yield blocks.Text(text=warning, tone="warning")
    yield from _sections(report, "lead")
    if report.findings:
        yield from _findings(report.findings, complete=complete)
    yield from _sections(report, "body")
    if complete:
        yield from _sections(report, "appendix")
    if facts := origins.origins(report):
        yield Heading(origins.TITLE, 2)
        yield Items([Item(f"{name}: {fact}") for name, fact in facts])


def _sections(report: Report, placement: str) -> Iterator[Element]:
    for section in report.sections:
        if section.placement == placement:
            elements = [part for block in section.blocks for part in _block(block)]
            if elements:
                yield Heading(section.title, 2)
                yield from elements


def _block(block: blocks.Block) -> Iterator[Element]:
    if isinstance(block, blocks.Text):
        yield block
    elif isinstance(block, blocks.Table):
        yield from _table(block)
    elif isinstance(block, blocks.Passages):
        yield from _titled(block, Items([_passage(passage) for passage in block.passages]))
    elif not isinstance(block, blocks.Gallery) and _reads_well_as_a_table(block):
        yield from _table(as_table(block))


def _reads_well_as_a_table(chart: Chart | blocks.Pipeline) -> bool:
    if isinstance(chart, blocks.Pipeline):
        return True
    if chart.page_only:
        return False
    if isinstance(chart, blocks.IntervalChart):
        return 0 < len(chart.rows) <= _MOST_CHART_CELLS
    if isinstance(chart, blocks.Heatmap):
        return 0 < sum(map(len, chart.values)) <= _MOST_CHART_CELLS
    points = sum(len(series.x) for series in chart.series)
    return 0 < points <= _MOST_CHART_POINTS and all(s.style == "points" for s in chart.series)


def _table(table: blocks.Table) -> Iterator[Element]:
    formats = [column.format for column in table.columns]
    grid = Grid(
        [column.name for column in table.columns],
        [[cell_parts(*pair) for pair in zip(row, formats, strict=True)] for row in table.rows],
        [format not in ("text", "verdict") for format in formats],
    )
    return _titled(table, grid)


def _titled(block: blocks.Table | blocks.Passages, content: Element) -> Iterator[Element]:
    if block.title:
        yield Heading(block.title, 3)
    yield content
    if block.caption:
        yield blocks.Text(text=block.caption, tone="note")


def _passage(passage: blocks.Passage) -> Item:
    marks = [f"“{passage.text[span.start : span.end]}”: {span.label}" for span in passage.spans]
    return Item(f"{passage.source}: {passage.text}" if passage.source else passage.text, marks)


def _findings(findings: Sequence[Finding], *, complete: bool) -> Iterator[Element]:
    verdicts = arrange.by_verdict(findings)
    tally = (f"{len(alike):,} {VERDICT_NAMES[name].lower()}" for name, alike in verdicts.items())
    yield Heading(f"Findings: {', '.join(tally)}", 2)
    matrices, loose = arrange.matrices(findings)
    for name, alike in arrange.grouped(verdicts.pop("biased", []), arrange.criterion).items():
        yield Heading(f"Biased: {name}", 3)
        in_matrix = any(name in matrix.criteria for matrix in matrices) and alike[0] not in loose
        yield _biased(alike, shorten=in_matrix and not complete)
    for matrix in matrices:
        yield from _matrix(matrix)
    if not complete:
        noted = [finding for finding in findings if finding.intended and finding not in loose]
        verdicts = arrange.by_verdict(loose + noted)
        verdicts.pop("biased", None)
    for verdict, alike in verdicts.items():
        yield from _lesser_findings(verdict, alike, complete=complete)
    if remedies := arrange.remedies(findings):
        yield Heading("What to try", 2)
        yield Items([Item(_advice(remedy), commands=remedy.commands) for remedy in remedies])


def _biased(findings: Sequence[Finding], *, shorten: bool) -> Items:
    shown = list(findings)
    if shorten and len(findings) > _MOST_SPELT_OUT + 1:
        ranked = sorted(findings, key=arrange.size, reverse=True)
        shown = ranked[:_MOST_SPELT_OUT] + [one for one in ranked[_MOST_SPELT_OUT:] if one.intended]
    items = [_finding(finding, finding.summary) for finding in shown]
    if rest := len(findings) - len(shown):
        items.append(Item(f"And {rest:,} smaller, marked ! in the table below."))
    return Items(items)


def _advice(remedy: arrange.Remedy) -> str:
    unless = "" if remedy.confirmed else " (not confirmed)"
    return f"{', '.join(remedy.criteria)}{unless}: {remedy.advice}".rstrip()


def _finding(finding: Finding, text: str) -> Item:
    """The sentence, then whatever it leaves unsaid."""
    unsaid = [
        "" if arrange.summary_names_subject(finding) else arrange.subject(finding),
        "" if arrange.summary_gives_interval(finding) else arrange.evidence(finding),
    ]
    if (band := arrange.tolerated(finding)) and not unsaid[1]:
        text += f" Tolerance: {band}."
    if finding.rows_to_settle:
        text += f" About {finding.rows_to_settle:,} more rows would settle it."
    details = [": ".join(filter(None, unsaid))] if any(unsaid) else []
    if finding.intended:
        details.append(f"Marked as intended: {finding.intended}")
    return Item(text, details)


def _lesser_findings(
    verdict: Verdict, findings: Sequence[Finding], *, complete: bool
) -> Iterator[Element]:
    yield Heading(VERDICT_NAMES[verdict], 3)
    if complete or len(findings) <= _MOST_LISTED or verdict == "not_assessed":
        yield Items([_finding(one, f"{arrange.criterion(one)}: {one.summary}") for one in findings])
        return
    columns = {
        "Check": [arrange.criterion(one) for one in findings],
        "Of": [arrange.subject(one) or one.summary for one in findings],
        "Estimate": [arrange.evidence(one) for one in findings],
        "Rows to settle": [f"{one.rows_to_settle or 0:,}".lstrip("0") for one in findings],
        "Marked as intended": [one.intended or "" for one in findings],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    rows = [[[cell] for cell in row] for row in zip(*filled.values(), strict=True)]
    yield Grid(list(filled), rows, [name == "Rows to settle" for name in filled])


def _matrix(matrix: arrange.Matrix) -> Iterator[Element]:
    def cell(finding: Finding | None) -> list[str]:
        return [f"{arrange.value(finding)} {VERDICT_MARKS[finding.verdict]}" if finding else ""]

    def rows_to_settle(row: Sequence[Finding | None]) -> list[str]:
        counts = [finding.rows_to_settle for finding in row if finding and finding.rows_to_settle]
        return [f"{min(counts):,}+" if counts else ""]

    yield Heading("Every comparison", 3)
    yield Grid(
        ["", *matrix.criteria, "Rows to settle"],
        [[[who], *map(cell, row), rows_to_settle(row)] for who, row in matrix.rows.items()],
        [False, *[True] * (len(matrix.criteria) + 1)],
    )
    key = ", ".join(f"{VERDICT_MARKS[name]} {word.lower()}" for name, word in VERDICT_NAMES.items())
    yield blocks.Text(text=f"Key: {key}.", tone="note")
