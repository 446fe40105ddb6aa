"""Estimates with their intervals, one label per line."""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evenhand.core.blocks import IntervalChart, IntervalRow
from evenhand.core.verdict import tolerance_band
from evenhand.report.charts.canvas import (
    BAND,
    INK,
    LINE,
    MUTED,
    RULE,
    WIDTH,
    Canvas,
    Legend,
    label_lines,
    scale,
    series_style,
    text_width,
)
from evenhand.report.wording import MISSING, VERDICT_MARKS, VERDICT_NAMES, number

_VERDICT_STYLES: dict[str | None, dict[str, Any]] = {
    "biased": {"color": "#b3261e", "marker": "D"},
    "inconclusive": {"color": "#8a6100", "marker": "o", "markerfacecolor": "white"},
    "within_tolerance": {"color": "#1d6b45", "marker": "o"},
    "not_assessed": {"color": MUTED, "marker": "s", "markerfacecolor": "white"},
}
_LABEL_ROOM = 250
_ROW, _PADDING = 16, 9
_TALLEST_PANEL = 850

_Labelled = list[tuple[list[str], list[IntervalRow]]]
_Placed = list[tuple[float, IntervalRow]]


def draw(chart: IntervalChart) -> list[Figure]:
    """A long chart comes in panels on one scale, so that each has an axis and fits on a sheet."""
    by_label: dict[str, list[IntervalRow]] = {}
    for row in chart.rows:
        by_label.setdefault(row.label, []).append(row)
    labelled = [(label_lines(label, _LABEL_ROOM), rows) for label, rows in by_label.items()]
    left = max(text_width(lines) for lines, _ in labelled) + 22
    panels = math.ceil(sum(_height(*entry) for entry in labelled) / _TALLEST_PANEL)
    step = math.ceil(len(labelled) / panels)
    return [_panel(chart, labelled[at : at + step], left) for at in range(0, len(labelled), step)]


def _panel(chart: IntervalChart, labelled: _Labelled, left: float) -> Figure:
    names = list(dict.fromkeys(row.series for row in chart.rows))
    styles = {name: series_style(at) | {"linestyle": "-"} for at, name in enumerate(names)}
    legend = Legend(styles if len(names) > 1 else {})
    top = legend.height + 4
    labels, placed, bottom = _lay_out(labelled, top)
    values_end = WIDTH - (116 if any(row.verdict for row in chart.rows) else 4)
    right = values_end - text_width([_note(row, chart.format) for row in chart.rows]) - 24
    title = label_lines(chart.axis, right - left + 60)

    canvas = Canvas(bottom + 34 + LINE * len(title), legend)
    axes = canvas.axes(left, top, right, bottom)
    axes.set(xlim=_limits(chart), ylim=(bottom, top), yticks=[])
    scale(axes.xaxis, chart.format)
    _guides(axes, chart)
    if len(names) > 1:
        axes.hlines([start for start, _, _ in labels[1:]], *axes.get_xlim(), color=RULE, lw=0.6)
    for start, end, lines in labels:
        canvas.write(lines, left - 12, (start + end) / 2, ha="right")
    for y, row in placed:
        canvas.write([_note(row, chart.format)], values_end, y, ha="right")
        if row.verdict:
            word = f"{VERDICT_MARKS[row.verdict]} {VERDICT_NAMES[row.verdict].lower()}"
            colour = _VERDICT_STYLES[row.verdict]["color"]
            canvas.write([word], values_end + 10, y, ha="left", color=colour, size=11)
    for style, members in _by_style(placed, styles):
        _marks(axes, members, style, bars=chart.bars)
    canvas.write(title, (left + right) / 2, bottom + 28 + LINE * len(title) / 2, color=MUTED)
    return canvas.figure


def _height(lines: list[str], rows: list[IntervalRow]) -> float:
    return max(_ROW * len(rows), LINE * len(lines)) + _PADDING


def _lay_out(
    labelled: _Labelled, top: float
) -> tuple[list[tuple[float, float, list[str]]], _Placed, float]:
    labels, placed = [], []
    for lines, rows in labelled:
        height = _height(lines, rows)
        first = top + (height - _ROW * (len(rows) - 1)) / 2
        labels.append((top, top + height, lines))
        placed += [(first + _ROW * at, row) for at, row in enumerate(rows)]
        top += height
    return labels, placed, top


def _note(row: IntervalRow, format: str) -> str:
    return MISSING if row.estimate.value is None else number(row.estimate.value, format)


def _band(chart: IntervalChart) -> tuple[float, ...]:
    if chart.neutral is None or chart.tolerance is None:
        return ()
    return tolerance_band(chart.neutral, chart.tolerance)


def _limits(chart: IntervalChart) -> tuple[float, float]:
    estimates = [row.estimate for row in chart.rows if row.estimate.value is not None]
    ends = [end for one in estimates for end in (one.value, one.low, one.high)]
    ends += [chart.neutral, *_band(chart), 0 if chart.bars else None]
    known = [end for end in ends if end is not None and end != math.inf] or [0, 1]
    low, high = min(known), max(known)
    margin = 0.04 * (high - low) or 0.05 * (abs(high) or 1)
    return low - margin, high + margin


def _guides(axes: Axes, chart: IntervalChart) -> None:
    if band := _band(chart):
        axes.axvspan(band[0], min(band[1], axes.get_xlim()[1]), color=BAND, lw=0, zorder=0)
    if chart.neutral is not None:
        axes.axvline(chart.neutral, color=MUTED, lw=1, zorder=1)


def _by_style(
    placed: _Placed, styles: dict[str, dict[str, Any]]
) -> list[tuple[dict[str, Any], _Placed]]:
    """Several series are told apart by style; a single one is styled by its verdicts."""
    groups: dict[tuple[str, str | None], _Placed] = {}
    for y, row in placed:
        if row.estimate.value is not None:
            verdict = row.verdict if len(styles) == 1 else None
            groups.setdefault((row.series, verdict), []).append((y, row))
    return [
        (styles[series] | _VERDICT_STYLES.get(verdict, {}), members)
        for (series, verdict), members in groups.items()
    ]


def _marks(axes: Axes, members: _Placed, style: dict[str, Any], *, bars: bool) -> None:
    ys = [y for y, _ in members]
    estimates = [row.estimate for _, row in members]
    values: list[Any] = [estimate.value for estimate in estimates]
    if bars:
        axes.hlines(ys, 0, values, color=style["color"], lw=12, alpha=0.3)
    floor, ceiling = axes.get_xlim()
    # An interval with one end runs off the chart on its open side.
    spans = [
        (y, floor if one.low is None else one.low, ceiling if one.high is None else one.high)
        for y, one in zip(ys, estimates, strict=True)
        if (one.low, one.high) != (None, None)
    ]
    if spans:
        heights, lows, highs = zip(*spans, strict=True)
        axes.hlines(heights, lows, highs, color=INK if bars else style["color"], lw=1.5)
    dots: dict[str, Any] = style | {"linestyle": "none", "markersize": 6}
    axes.plot(values, ys, **dots)
