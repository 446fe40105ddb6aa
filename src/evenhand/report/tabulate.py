"""Charts as tables: what text shows in their place, and the page's text alternative."""

from evenhand.core.blocks import (
    Cell,
    Column,
    Heatmap,
    IntervalChart,
    Pipeline,
    Series,
    Table,
    XYChart,
)
from evenhand.core.estimate import Estimate

Chart = IntervalChart | XYChart | Heatmap


def as_table(chart: Chart | Pipeline) -> Table:
    if isinstance(chart, Pipeline):
        return _pipeline(chart)
    if isinstance(chart, IntervalChart):
        columns, rows = _intervals(chart)
    elif isinstance(chart, XYChart):
        columns, rows = _curves(chart)
    else:
        columns, rows = _heatmap(chart)
    return Table(title=chart.title, columns=columns, rows=rows, caption=chart.caption)


def is_empty(chart: Chart) -> bool:
    if isinstance(chart, IntervalChart):
        return not chart.rows
    rows = [series.y for series in chart.series] if isinstance(chart, XYChart) else chart.values
    return all(value is None for row in rows for value in row)


def _intervals(chart: IntervalChart) -> tuple[list[Column], list[list[Cell]]]:
    series = list(dict.fromkeys(row.series for row in chart.rows))
    cells = {(row.label, row.series): row.estimate for row in chart.rows}
    judged = any(row.verdict for row in chart.rows)
    if len(series) > 1 and not judged and len(cells) == len(chart.rows):
        labels = dict.fromkeys(row.label for row in chart.rows)
        return (
            [Column(name=chart.axis), *(Column(name=name, format=chart.format) for name in series)],
            [[label, *(cells.get((label, name)) for name in series)] for label in labels],
        )
    columns = [Column(name=""), Column(name=chart.axis, format=chart.format)]
    if judged:
        columns.append(Column(name="Verdict", format="verdict"))
    rows: list[list[Cell]] = []
    for row in chart.rows:
        label = f"{row.label}, {row.series}" if len(series) > 1 and row.series else row.label
        rows.append([label, row.estimate, row.verdict] if judged else [label, row.estimate])
    return columns, rows


def _curves(chart: XYChart) -> tuple[list[Column], list[list[Cell]]]:
    columns = [
        Column(name=""),
        Column(name=chart.x_axis, format=chart.x_format),
        Column(name=chart.y_axis, format=chart.y_format),
    ]
    return columns, [row for series in chart.series for row in _points(series)]


def _points(series: Series) -> list[list[Cell]]:
    def cell(value: float | None, *ends: list[float | None] | None, at: int) -> Cell:
        low, high = (end[at] if end else None for end in ends)
        return None if value is None else Estimate(value=value, low=low, high=high)

    return [
        [
            series.name,
            cell(x, series.x_low, series.x_high, at=at),
            cell(y, series.low, series.high, at=at),
        ]
        for at, (x, y) in enumerate(zip(series.x, series.y, strict=True))
    ]


def _heatmap(chart: Heatmap) -> tuple[list[Column], list[list[Cell]]]:
    corner = " by ".join(axis for axis in (chart.row_axis, chart.column_axis) if axis)
    columns = [Column(name=label, format=chart.format) for label in chart.column_labels]
    rows: list[list[Cell]] = [
        [label, *values] for label, values in zip(chart.row_labels, chart.values, strict=True)
    ]
    return [Column(name=corner), *columns], rows


def _pipeline(pipeline: Pipeline) -> Table:
    columns = [
        Column(name="Stage"),
        Column(name="Bias"),
        Column(name="Verdict", format="verdict"),
        Column(name="Note"),
    ]
    rows: list[list[Cell]] = [
        [stage if position == 0 else "", tile.label, tile.verdict, tile.note]
        for stage, tiles in pipeline.stages.items()
        for position, tile in enumerate(tiles)
    ]
    return Table(columns=columns, rows=rows)
