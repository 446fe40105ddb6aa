"""Writing a table that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from evenhand.core.files import replacing

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def write_csv(path: str | Path, columns: Mapping[str, Iterable[object]]) -> None:
    """Write columns of equal length, all or nothing. `None` and NaN become empty cells."""
    with replacing(Path(path)) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows(map(_cell, row) for row in zip(*columns.values(), strict=True))


def _cell(value: object) -> str:
    if value is None or value != value:
        return ""
    text = str(value)
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads it.
    runs = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    if runs and isinstance(value, str) and not _NUMBER.fullmatch(text.strip()):
        return "'" + text
    return text
