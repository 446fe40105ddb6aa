"""A grid of values, shaded by size and written out where the cells have room."""

import math

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from evenhand.core.blocks import Heatmap
from evenhand.report.charts.canvas import (
    INK,
    LINE,
    MUTED,
    WIDTH,
    Canvas,
    label_lines,
    text_width,
)
from evenhand.report.wording import MISSING, number

_ONE_WAY = ("#f4f7fb", "#7fa9d6", "#17467c")
_TWO_WAYS = ("#8f4300", "#e8ac6b", "#f7f7f7", "#7fa9d6", "#17467c")
_MOST_WRITTEN_CELLS = 400
_MOST_DRAWN_CELLS = 1500
_TALLEST = 900


def draw(chart: Heatmap) -> Figure:
    values = np.array(chart.values, dtype=float)
    rows, columns = values.shape
    row_labels = [
        label_lines(label, 200, most=2 if rows <= 30 else 1) for label in chart.row_labels
    ]
    left = max(map(text_width, row_labels)) + 40
    across = min(110, (WIDTH - left - 8) / columns)
    down = min(32, _TALLEST / rows)
    slanted = any(text_width(label.split()) > across - 4 for label in chart.column_labels)
    column_labels = [
        label_lines(label, 170, most=1) if slanted else label_lines(label, across - 4)
        for label in chart.column_labels
    ]
    header = max(map(text_width, column_labels)) if slanted else LINE * max(map(len, column_labels))
    top = header + 36
    right, bottom = left + across * columns, top + down * rows

    canvas = Canvas(bottom + 40)
    palette, norm = _shading(values)
    axes = canvas.axes(left, top, right, bottom)
    if values.size <= _MOST_DRAWN_CELLS:
        axes.pcolormesh(values, cmap=palette, norm=norm, edgecolor="white", lw=0.8)
    else:
        extent = (0, columns, rows, 0)
        axes.imshow(values, palette, norm, aspect="auto", interpolation="none", extent=extent)
    axes.set(xlim=(0, columns), ylim=(rows, 0))
    axes.set_axis_off()

    xs, ys = left + across * (np.arange(columns) + 0.5), top + down * (np.arange(rows) + 0.5)
    for at in range(0, rows, math.ceil(LINE / down)):
        canvas.write(row_labels[at], left - 8, ys[at], ha="right")
    for at in range(0, columns, math.ceil(LINE / across)):
        if slanted:
            canvas.write(column_labels[at], xs[at], top - 6, ha="left", rotation=90)
        else:
            canvas.write(column_labels[at], xs[at], top - 6 - LINE * len(column_labels[at]) / 2)
    canvas.write(label_lines(chart.column_axis, 400, 1), (left + right) / 2, 9, color=MUTED)
    side = label_lines(chart.row_axis, bottom - top + 70, 1)
    canvas.write(side, 9, (top + bottom) / 2, color=MUTED, rotation=90)
    if values.size <= _MOST_WRITTEN_CELLS and down >= LINE:
        _write_values(canvas, chart, xs, ys, across, norm)
    _key(canvas, chart.format, palette, norm, bottom + 14)
    return canvas.figure


def _shading(values: np.ndarray) -> tuple[LinearSegmentedColormap, Normalize]:
    known = values[~np.isnan(values)]
    reach = float(np.abs(known).max(initial=0)) or 1.0
    colours, low = (_TWO_WAYS, -reach) if (known < 0).any() else (_ONE_WAY, 0.0)
    return LinearSegmentedColormap.from_list("shades", colours), Normalize(low, reach)


def _write_values(
    canvas: Canvas, chart: Heatmap, xs: np.ndarray, ys: np.ndarray, room: float, norm: Normalize
) -> None:
    cells = [
        (x, y, value, MISSING if value is None else number(value, chart.format))
        for y, row in zip(ys, chart.values, strict=True)
        for x, value in zip(xs, row, strict=True)
    ]
    size = min(11, 12 * (room - 3) / text_width([cell[3] for cell in cells]))
    for x, y, value, words in cells if size >= 8 else []:
        dark = value is not None and abs(value) > 0.72 * (norm.vmax or 1)
        canvas.write([words], x, y, size=size, color="white" if dark else INK)


def _key(
    canvas: Canvas, format: str, palette: LinearSegmentedColormap, norm: Normalize, top: float
) -> None:
    left, right = WIDTH / 2 - 70, WIDTH / 2 + 70
    axes = canvas.axes(left, top, right, top + 10)
    axes.pcolormesh(np.linspace(0, 1, 11)[None], cmap=palette)
    axes.set_axis_off()
    canvas.write([number(norm.vmin or 0, format)], left - 6, top + 5, ha="right", color=MUTED)
    canvas.write([number(norm.vmax or 0, format)], right + 6, top + 5, ha="left", color=MUTED)
