"""Benchmarks that are one table of numbered classes: Waterbirds, and those of SubpopBench."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from evenhand.core.errors import EvenhandError
from evenhand.tables.table import Table, read_table
from evenhand.vision.data.dataset import TEST, ImageSet, some_of, text_array
from evenhand.vision.data.published.layout import SPLIT_CODES, Layout

WATERBIRDS = Layout(
    "Waterbirds",
    ("metadata.csv: img_filename, y, split (0, 1, 2), place", "<species>/<image>.jpg"),
)
SUBPOPBENCH = Layout(
    "SubpopBench",
    (
        "metadata_<name>.csv: filename, split (0, 1, 2), y, a",
        "the images, with filename relative to that folder or to a folder in it",
    ),
)
_HEADER_BYTES = 2000


def read(path: Path) -> ImageSet | None:
    """`path` is the table or its folder."""
    found = [path] if path.is_file() else sorted(path.glob("metadata*.csv"))
    tables = {file: header for file in found if _is_ours(header := _first_words(file))}
    if len(tables) > 1:
        raise EvenhandError(
            f"{path} holds several tables: {some_of([file.name for file in tables])}. Name one."
        )
    for file, header in tables.items():
        return _waterbirds(file) if "img_filename" in header else _subpopbench(file)
    return None


def _first_words(file: Path) -> set[str]:
    with file.open("rb") as stream:
        start = stream.read(_HEADER_BYTES).replace(b"\0", b"")
    return set(re.findall(r"\w+", start.decode("ascii", "replace")))


def _is_ours(header: set[str]) -> bool:
    is_manifest = {"path", "label"} <= header
    return not is_manifest and ("img_filename" in header or {"filename", "y"} <= header)


def _waterbirds(file: Path) -> ImageSet:
    table = _table(file, WATERBIRDS, ["img_filename", "y", "split", "place"])
    names, labels, places = (table.text(name) for name in ("img_filename", "y", "place"))
    # DFR publishes CelebA in this form too, without the backgrounds' files.
    if "place_filename" in table.columns:
        labels = _decoded(table, "y", {"0": "landbird", "1": "waterbird"}, WATERBIRDS)
        places = _decoded(table, "place", {"0": "land", "1": "water"}, WATERBIRDS)
    return ImageSet(
        images=WATERBIRDS.images(list(names), file.parent),
        paths=names,
        labels=labels,
        splits=_decoded(table, "split", SPLIT_CODES, WATERBIRDS),
        attributes={"place": places},
        notes=[f"Read {file.name} in the layout of Waterbirds.", *table.notes],
    )


def _subpopbench(file: Path) -> ImageSet:
    table = _table(file, SUBPOPBENCH, ["filename", "y", "split", "a"])
    names = table.text("filename")
    folders = sorted(folder for folder in file.parent.iterdir() if folder.is_dir())
    codes = {code: f"{TEST}_{code}" for code in table.text("split") if code.isdecimal()}
    return ImageSet(
        images=SUBPOPBENCH.images(list(names), file.parent, *folders),
        paths=names,
        labels=table.text("y"),
        splits=_decoded(table, "split", codes | SPLIT_CODES, SUBPOPBENCH),
        attributes={"a": table.text("a")},
        notes=[f"Read {file.name} in the layout of SubpopBench.", *table.notes],
    )


def _table(file: Path, layout: Layout, columns: list[str]) -> Table:
    try:
        table = read_table(file, needed=columns)
    except EvenhandError as error:
        raise layout.fault(str(error)) from None
    for name in columns[:3]:
        if len(empty := np.flatnonzero(table.text(name) == "")):
            raise layout.fault(f"There is no {name} on {table.line(empty[0])} of {file}")
    return table


def _decoded(table: Table, column: str, meanings: Mapping[str, str], layout: Layout) -> np.ndarray:
    codes = table.text(column)
    for code in dict.fromkeys(codes):
        if code not in meanings:
            raise layout.fault(f"The {column} on {table.where(column, code)} is {code!r}")
    return text_array([meanings[code] for code in codes])
