"""A table with one row per image: `path,label[,split]` and any attribute columns."""

import unicodedata
from pathlib import Path

import numpy as np

from evenhand.core.errors import EvenhandError
from evenhand.tables.table import Table, read_table
from evenhand.vision.data.dataset import TRAIN, ImageSet, split_named, text_array
from evenhand.vision.data.folders import class_name
from evenhand.vision.data.images import FileImages

MANIFEST_NAME = "manifest.csv"


def read_manifest(path: Path, *, labelled: bool = True) -> ImageSet:
    table = read_table(path, needed=["path", "label"] if labelled else ["path"])
    # `Split` read as an attribute would put the test images into training.
    named = {column.strip().casefold(): column for column in table.columns}
    split_column = named.get("split")
    masks = [name for name in table.columns if name == "mask" or name.startswith("mask_")]
    reserved = {"path", "label", split_column, *masks}
    paths = _filled(table, "path")
    files = [_locate(path.parent, written) for written in paths]
    if not any(file.is_file() for file in files):
        raise EvenhandError(
            f"None of the images in {path} exists. The first is {paths[0]!r}, looked for at "
            f"{files[0]}. Write paths relative to the manifest's folder, or in full."
        )
    blank = text_array([""] * len(table))
    return ImageSet(
        images=FileImages(files),
        paths=paths,
        labels=text_array([*map(class_name, _filled(table, "label"))]) if labelled else blank,
        splits=_splits(table, split_column) if labelled else blank,
        attributes={name: table.text(name) for name in table.columns if name not in reserved},
        masks={
            name.removeprefix("mask_"): [
                _locate(path.parent, written) if written else None for written in table.text(name)
            ]
            for name in masks
        },
        notes=table.notes,
    )


def _locate(folder: Path, written: str) -> Path:
    file = folder / written.replace("\\", "/")
    if written.isascii() or file.exists():
        return file
    spellings = (Path(unicodedata.normalize(form, str(file))) for form in ("NFC", "NFD"))
    return next((spelling for spelling in spellings if spelling.exists()), file)


def _filled(table: Table, column: str) -> np.ndarray:
    values = table.text(column)
    if len(empty := np.flatnonzero(values == "")):
        raise EvenhandError(
            f"{table.line(empty[0]).capitalize()} of {table.name} has no {column} "
            f"({len(empty):,} such rows in all). Fill it in, or remove the row."
        )
    return values


def _splits(table: Table, column: str | None) -> np.ndarray:
    if column is None:
        for name in table.columns:
            meanings = {split_named(value) for value in set(table.text(name))}
            if None not in meanings and TRAIN in meanings and len(meanings) > 1:
                raise EvenhandError(
                    f"The column {name!r} of {table.name} holds the names of splits. Call it "
                    "`split`, or its test images would be trained on."
                )
        return text_array([TRAIN] * len(table))
    written = _filled(table, column)
    splits = {name: split_named(name) for name in dict.fromkeys(written)}
    for name, split in splits.items():
        if split is None:
            raise EvenhandError(
                f"The split on {table.where(column, name)} is {name!r}. "
                "Use train, val, test or test_<name>."
            )
    return text_array([splits[name] for name in written])
