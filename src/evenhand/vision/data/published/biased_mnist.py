"""Biased MNIST, version 2 (Shrestha, Kafle and Kanan 2022)."""

import json
from pathlib import Path
from typing import Any

from evenhand.vision.data.dataset import TEST, TRAIN, VALIDATION, ImageSet, text_array
from evenhand.vision.data.images import FileImages
from evenhand.vision.data.published.layout import Layout

LAYOUT = Layout(
    "Biased MNIST",
    (
        "train_ixs.json, val_ixs.json",
        "full_<p_bias>/trainval.json, full_<p_bias>/trainval/<index>.jpg",
        "full/test.json, full/test/<index>.jpg",
    ),
)
# The published generator writes the scale into digit_position_ix, so position is left out.
_VARIABLES = ("digit_scale", "digit_color", "texture", "texture_color", "letter", "letter_color")
_KEYS = ("index", "digit", *(f"{name}_ix" for name in _VARIABLES))
_TRAINING, _VALIDATING = "full_0.95", "full_0.5"


def read(path: Path) -> ImageSet | None:
    """`path` is the archive's folder, or the folder of one p_bias inside it."""
    if (path / "trainval.json").is_file() and path.resolve().name.startswith("full_"):
        training = path.resolve()
        root = training.parent
    elif (path / "full" / "test.json").is_file() or any(path.glob("full_*/trainval.json")):
        levels = [found.parent for found in path.glob("full_*/trainval.json")]
        root, training = path, levels[0] if len(levels) == 1 else path / _TRAINING
    else:
        return None
    validating = root / _VALIDATING if (root / _VALIDATING).is_dir() else training
    parts = {
        TRAIN: (training / "trainval", _chosen(training, "train_ixs.json")),
        VALIDATION: (validating / "trainval", _chosen(validating, "val_ixs.json")),
        TEST: (root / "full" / "test", _records(root / "full" / "test.json")),
    }
    trained, validated = ({r["index"] for r in parts[split][1]} for split in (TRAIN, VALIDATION))
    if shared := trained & validated:
        raise LAYOUT.fault(
            f"The index {min(shared)} is in both train_ixs.json of {training} and val_ixs.json of "
            f"{validating}, so validation would see training digits"
        )
    files: list[Path] = []
    masks: list[Path | None] = []
    for folder, part in parts.values():
        names = [f"{record['index']}.jpg" for record in part]
        files += LAYOUT.images(names, folder).files
        mask_folder = folder.with_name(f"{folder.name}_masks")
        masks += [mask_folder / n for n in names] if mask_folder.is_dir() else [None] * len(names)
    records = [record for _, part in parts.values() for record in part]
    return ImageSet(
        images=FileImages(files),
        paths=text_array([file.relative_to(root).as_posix() for file in files]),
        labels=text_array([str(record["digit"]) for record in records]),
        splits=text_array([split for split, (_, part) in parts.items() for _ in part]),
        attributes={n: text_array([str(r[f"{n}_ix"]) for r in records]) for n in _VARIABLES},
        masks={"mask": masks} if any(masks) else {},
        notes=[
            f"Read Biased MNIST, with training images from {training.name} and validation images "
            f"from {validating.name}. The published results use {_TRAINING} and {_VALIDATING}."
        ],
    )


def _list(path: Path) -> list[Any]:
    try:
        found = json.loads(LAYOUT.file(path).read_bytes())
    except ValueError as error:
        raise LAYOUT.fault(f"{path} is not valid JSON ({error})") from None
    if not isinstance(found, list) or not found:
        raise LAYOUT.fault(f"{path} should hold a list that is not empty")
    return found


def _records(path: Path) -> list[dict[str, Any]]:
    records = _list(path)
    for place, record in enumerate(records):
        for key in _KEYS:
            if not (isinstance(record, dict) and isinstance(record.get(key), int)):
                raise LAYOUT.fault(f"Record {place} of {path} has no whole number {key!r}")
    return records


def _chosen(folder: Path, name: str) -> list[dict[str, Any]]:
    records = {record["index"]: record for record in _records(folder / "trainval.json")}
    indices = _list(path := LAYOUT.file(folder / name, folder.parent / name))
    for index in indices:
        if not (isinstance(index, int) and index in records):
            raise LAYOUT.fault(f"{path} names {index!r}, which {folder / 'trainval.json'} lacks")
    return [records[index] for index in indices]
