"""COCO-on-Places (Ahmed, Bengio, van Seijen and Courville 2021), as HDF5 files."""

from pathlib import Path
from typing import Any

import numpy as np

from evenhand.core.errors import EvenhandError
from evenhand.vision.data.dataset import TEST, TRAIN, VALIDATION, ImageSet, text_array
from evenhand.vision.data.images import MemoryImages
from evenhand.vision.data.published.layout import Layout

LAYOUT = Layout(
    "COCO-on-Places",
    (
        "train.h5py, validtest.h5py, idtest.h5py: images (n, 3, 64, 64), y and g",
        "sgtest.h5py, oodtest.h5py: images and y",
    ),
)
_CLASSES = ("boat", "airplane", "truck", "dog", "zebra", "horse", "bird", "train", "bus")
# Each file's split, and its images' background where `g` does not give it.
_FILES = {
    "train": (TRAIN, None),
    "validtest": (VALIDATION, None),
    "sgtest": (TEST, "another class's"),
    "idtest": (f"{TEST}_biased", None),
    "oodtest": (f"{TEST}_unseen", "unseen"),
}


def read(path: Path) -> ImageSet | None:
    if not any(path.glob("*.h5py")):
        return None
    arrays, paths, labels, splits, backgrounds = [], [], [], [], []
    for stem, (split, background) in _FILES.items():
        file = _open(LAYOUT.file(path / f"{stem}.h5py"))
        if len(getattr(images := file.get("images"), "shape", ())) != 4:
            raise LAYOUT.fault(f"{file.filename} has no array 'images' of four dimensions")
        arrays.append(images)
        paths += [f"{stem}.h5py/{index}" for index in range(len(images))]
        labels += _named(file, "y", _CLASSES)
        splits += [split] * len(images)
        backgrounds += (
            [background] * len(images) if background else _named(file, "g", ("usual", "neutral"))
        )
    return ImageSet(
        images=MemoryImages(*arrays),
        paths=text_array(paths),
        labels=text_array(labels),
        splits=text_array(splits),
        attributes={"background": text_array(backgrounds)},
        notes=["Read COCO-on-Places: test is sgtest, test_biased idtest, and test_unseen oodtest."],
    )


def _open(path: Path) -> Any:
    try:
        import h5py
    except ImportError:
        raise EvenhandError(
            "COCO-on-Places needs the extra `hdf5`. In evenhand's folder, run: "
            "pip install '.[hdf5]'"
        ) from None
    try:
        return h5py.File(path, "r")
    except OSError as error:
        raise LAYOUT.fault(f"{path} cannot be read as HDF5 ({error})") from None


def _named(file: Any, key: str, names: tuple[str, ...]) -> list[str]:
    codes = np.ravel(file.get(key, []))
    if len(codes) != len(file["images"]) or not np.isin(codes, range(len(names))).all():
        raise LAYOUT.fault(
            f"{file.filename} needs an array {key!r} with a number from 0 to {len(names) - 1} for "
            "each image"
        )
    return [names[int(code)] for code in codes]
