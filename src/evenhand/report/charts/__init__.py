"""Charts as inline SVG."""

import html
import io
import re
import threading
import warnings

import matplotlib
from matplotlib.figure import Figure

from evenhand.core.blocks import IntervalChart, XYChart
from evenhand.report.charts import curves, heatmap, intervals
from evenhand.report.charts.canvas import SETTINGS
from evenhand.report.tabulate import Chart
from evenhand.report.wording import one_line

# matplotlib reads its settings from one table for the whole process.
_borrowing_settings = threading.Lock()
_TAG = re.compile(r"<[^>]*>")
_ID_OR_REFERENCE = re.compile(r'( id="|url\(#|href="#)')
_GROUP_ID = re.compile(r'(?<=<g) id="[^"]*"')


def as_svg(chart: Chart, name: str) -> str:
    """Draw a chart. Every id in it starts with `name`."""
    with _borrowing_settings, matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(SETTINGS)
        # Text stays text, so the reader's fonts draw what matplotlib's lack.
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        return "".join(
            _inline(_saved(figure), f"{name}-{panel}", chart.title)
            for panel, figure in enumerate(_figures(chart))
        )


def _figures(chart: Chart) -> list[Figure]:
    if isinstance(chart, IntervalChart):
        return intervals.draw(chart)
    return [curves.draw(chart) if isinstance(chart, XYChart) else heatmap.draw(chart)]


def _saved(figure: Figure) -> str:
    drawing = io.StringIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    return drawing.getvalue()


def _inline(document: str, name: str, title: str) -> str:
    """Drop the file's preamble and its style sheet, which would apply to the whole page."""
    box = re.findall(r'viewBox="([^"]*)"', document)[0]
    content = document.partition("</defs>")[2]

    def with_own_ids(tag: re.Match[str]) -> str:
        return _ID_OR_REFERENCE.sub(rf"\g<1>{name}-", _GROUP_ID.sub("", tag[0]))

    label = html.escape(f"Chart: {one_line(title)}. Its numbers are in the table that follows.")
    content = re.sub(r"\s*\n\s*", " ", _TAG.sub(with_own_ids, content))
    return f'<svg viewBox="{box}" role="img" aria-label="{label}">{content}'
