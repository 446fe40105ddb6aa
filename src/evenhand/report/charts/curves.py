"""Curves with bands, and points with error bars."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evenhand.core.blocks import Series, XYChart
from evenhand.report.charts.canvas import (
    LINE,
    MUTED,
    WIDTH,
    Canvas,
    Legend,
    label_lines,
    scale,
    series_style,
    text_width,
    tick_label,
)

_PLOT_HEIGHT = 270
_MOST_MARKERS = 12


def draw(chart: XYChart) -> Figure:
    styles = [
        series_style(at) | ({"linestyle": "none"} if series.style == "points" else {})
        for at, series in enumerate(chart.series)
    ]
    names = [series.name for series in chart.series]
    legend = Legend({name: style for name, style in zip(names, styles, strict=True) if name})
    y_title = label_lines(chart.y_axis, _PLOT_HEIGHT)
    largest = max((abs(y or 0) for series in chart.series for y in series.y), default=0)
    widest_tick = text_width(["-0.0000", tick_label(-round(largest), chart.y_format)])
    left, right = widest_tick + 20 + LINE * len(y_title), WIDTH - 24
    top, bottom = legend.height + 10, legend.height + 10 + _PLOT_HEIGHT
    x_title = label_lines(chart.x_axis, right - left)

    canvas = Canvas(bottom + 34 + LINE * len(x_title), legend)
    axes = canvas.axes(left, top, right, bottom)
    for series, style in zip(chart.series, styles, strict=True):
        _series(axes, series, style)
    _guides(axes, chart)
    whole = all(x == round(x) for series in chart.series for x in series.x)
    scale(axes.xaxis, chart.x_format, whole=whole and chart.x_format == "number")
    scale(axes.yaxis, chart.y_format)
    canvas.write(x_title, (left + right) / 2, bottom + 28 + LINE * len(x_title) / 2, color=MUTED)
    canvas.write(y_title, 2 + LINE * len(y_title) / 2, (top + bottom) / 2, color=MUTED, rotation=90)
    return canvas.figure


def _series(axes: Axes, series: Series, style: dict[str, Any]) -> None:
    x, y = np.array(series.x, dtype=float), np.array(series.y, dtype=float)
    colour = style["color"]
    if series.low and series.high:
        low, high = np.array([series.low, series.high], dtype=float)
        banded = ~_isolated(low + high) & (series.style == "line")
        axes.fill_between(x, low, high, where=banded, color=colour, alpha=0.13, lw=0)
        axes.vlines(x[~banded], low[~banded], high[~banded], color=colour, lw=1.2, alpha=0.7)
    if series.x_low and series.x_high:
        low, high = np.array([series.x_low, series.x_high], dtype=float)
        axes.hlines(y, low, high, color=colour, lw=1.2, alpha=0.7)
    if series.style == "points":
        axes.plot(x, y, markersize=7 if len(x) <= 50 else 3.5, **style)
    else:
        marked = _isolated(y) | (np.arange(len(x)) % (1 + len(x) // _MOST_MARKERS) == 0)
        axes.plot(x, y, lw=1.7, markersize=4.5, markevery=list(np.flatnonzero(marked)), **style)


def _isolated(values: np.ndarray) -> np.ndarray:
    """Which values have no neighbour, so that a line or a band would not show them."""
    missing = np.isnan(np.pad(values, 1, constant_values=np.nan))
    return missing[:-2] & missing[2:]


def _guides(axes: Axes, chart: XYChart) -> None:
    guide: dict[str, Any] = {"color": MUTED, "lw": 1, "linestyle": (0, (3, 3)), "zorder": 1}
    if chart.x_mark is not None:
        axes.axvline(chart.x_mark, **guide)
    if chart.y_mark is not None:
        axes.axhline(chart.y_mark, **guide)
    if chart.diagonal:
        ends = [*axes.get_xlim(), *axes.get_ylim()]
        both = (min(ends), max(ends))
        axes.plot(both, both, **guide)
        axes.set(xlim=both, ylim=both)
