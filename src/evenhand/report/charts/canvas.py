"""What all charts share. Lengths are in points, measured from the top left corner."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from evenhand.report.widths import width, wrapped
from evenhand.report.wording import one_line, signed

WIDTH = 720
LINE = 14
INK, MUTED, RULE, BAND = "#1f2933", "#5a6572", "#e2e6ea", "#e9f2ec"

_COLOURS = ("#2563a8", "#d9730d", "#1b8a6b", "#a23b8f", "#5a6572", "#b3261e", "#8a6d00", "#3b9fc9")
_MARKERS = "osD^vPX"
_DASHES = ("-", (0, (5, 2)), (0, (1.5, 1.5)), (0, (6, 2, 1.5, 2)), (0, (9, 2)))

SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "evenhand",
    "text.parse_math": False,
    "font.family": "DejaVu Sans",
    "font.size": 12,
    "text.color": INK,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 6,
    "ytick.major.pad": 6,
}


def series_style(position: int) -> dict[str, Any]:
    """Series differ in shape and dashes as well as in colour."""
    return {
        "color": _COLOURS[position % len(_COLOURS)],
        "marker": _MARKERS[position % len(_MARKERS)],
        "linestyle": _DASHES[position % len(_DASHES)],
    }


def label_lines(text: str, room: float, most: int = 3) -> list[str]:
    """Wrap a label. Too long a one loses its middle, since labels often differ only at the end."""
    text = one_line(text)
    per_cell = text_width([text]) / max(1, width(text)) or 1
    lines = wrapped(text, max(2, int(room / per_cell)))
    if len(lines) <= most:
        return lines
    if most == 1:
        half = max(1, len(lines[0]) // 2)
        return [f"{text[:half].rstrip()}…{text[-half:].lstrip()}"]
    return [*lines[: most - 2], lines[most - 2] + "…", lines[-1]]


def text_width(lines: Sequence[str]) -> float:
    """An estimate on the wide side, since the reader's browser chooses the font."""
    return max((sum(map(_character_width, line)) for line in lines), default=0)


def _character_width(character: str) -> float:
    if character in "WMwm@%…":
        return 12
    if character in " .,:;'|!()-fijlrtI":
        return 4.4
    return (8.6 if character.isupper() else 7.5) * width(character)


class Legend:
    """Entries that flow from left to right across the top of a chart."""

    def __init__(self, entries: dict[str, dict[str, Any]]) -> None:
        self.places = []
        x, line = 0.0, 0
        for name, style in entries.items():
            label = " ".join(label_lines(name, WIDTH / 2 - 30, most=2))
            room = text_width([label]) + 48
            if x and x + room > WIDTH:
                x, line = 0, line + 1
            self.places.append((x + 4, 10 + 19 * line, label, style))
            x += room
        self.height = 19 * (line + 1) + 8 if entries else 0


class Canvas:
    """A figure laid out by hand: matplotlib's layout engines would draw it several times."""

    def __init__(self, height: float, legend: Legend | None = None) -> None:
        self.height = height
        self.figure = Figure(figsize=(WIDTH / 72, height / 72), dpi=72, frameon=False)
        for x, y, label, style in legend.places if legend else []:
            xs = [(x + step) / WIDTH for step in (0, 12, 24)]
            self.figure.add_artist(Line2D(xs, [1 - y / height] * 3, markevery=[1], **style))
            self.write([label], x + 30, y, ha="left")

    def axes(self, left: float, top: float, right: float, bottom: float) -> Axes:
        size = ((right - left) / WIDTH, (bottom - top) / self.height)
        return self.figure.add_axes((left / WIDTH, 1 - bottom / self.height, *size), frameon=False)

    def write(self, lines: Sequence[str], x: float, y: float, **style: Any) -> None:
        """Write lines centred on `y`, each on its own so that it aligns in any font."""
        style = {"ha": "center", "va": "center_baseline", "rotation_mode": "anchor"} | style
        for position, line in enumerate(lines):
            shift = LINE * (position - (len(lines) - 1) / 2)
            across, down = (x + shift, y) if style.get("rotation") == 90 else (x, y + shift)
            self.figure.text(across / WIDTH, 1 - down / self.height, line, **style)


def tick_label(value: float, format: str) -> str:
    scaled = value * 100 if format in ("percent", "points") else value
    shown = f"{scaled:,.0f}" if 1e4 <= abs(scaled) < 1e9 else f"{round(scaled, 12):z,.5g}"
    if format == "points":
        return signed(shown, round(scaled, 12))
    return shown + "%" * (format == "percent")


def scale(axis: Axis, format: str, *, whole: bool = False) -> None:
    whole = whole or format == "count"
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10], integer=whole))
    axis.set_major_formatter(FuncFormatter(lambda value, _: tick_label(value, format)))
    axis.grid(True)
