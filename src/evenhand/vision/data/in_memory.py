"""A torch `Dataset`, or a mapping from split names to them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evenhand.core.errors import EvenhandError
from evenhand.vision.data.dataset import TRAIN, ImageSet, split_named, text_array
from evenhand.vision.data.images import MemoryImages

_EXPECTED = "(image, label) or (image, label, {attribute: value})"


def read_datasets(data: Any) -> ImageSet:
    """An image's path is its index, led by its split's name where there are several."""
    parts = dict(data) if isinstance(data, Mapping) else {TRAIN: data}
    paths, labels, splits, attributes = [], [], [], []
    for name, dataset in parts.items():
        if (split := split_named(str(name))) is None:
            raise EvenhandError(f"{name!r} is not a split. Use train, val, test or test_<name>.")
        _require_indexable(dataset)
        for index in range(len(dataset)):
            item = dataset[index]
            if not isinstance(item, tuple | list) or len(item) < 2:
                raise EvenhandError(f"Item {index} of the {split} data set is not {_EXPECTED}.")
            paths.append(f"{name}/{index}" if isinstance(data, Mapping) else str(index))
            labels.append(_label(item[1], _class_names(dataset), index))
            splits.append(split)
            attributes.append(_attributes(item[2:]))
    names = dict.fromkeys(name for known in attributes for name in known)
    return ImageSet(
        images=MemoryImages(*parts.values()),
        paths=text_array(paths),
        labels=text_array(labels),
        splits=text_array(splits),
        attributes={name: text_array([row.get(name, "") for row in attributes]) for name in names},
    )


def read_unlabelled_items(items: Any) -> ImageSet:
    _require_indexable(items)
    blank = text_array([""] * len(items))
    paths = text_array([str(index) for index in range(len(items))])
    return ImageSet(images=MemoryImages(items), paths=paths, labels=blank, splits=blank)


def _require_indexable(dataset: Any) -> None:
    if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
        raise EvenhandError(
            f"Cannot read images from a {type(dataset).__name__}. Give a folder, a manifest, or a "
            "Dataset that has a length and can be indexed (for a DataLoader, its .dataset)."
        )
    if len(dataset) == 0:
        raise EvenhandError("The data set is empty.")


def _class_names(dataset: Any) -> list[str] | None:
    # `random_split` wraps a data set, and keeps its class names one level down.
    if not hasattr(dataset, "classes") and hasattr(dataset, "dataset"):
        return _class_names(dataset.dataset)
    return getattr(dataset, "classes", None)


def _label(label: Any, names: list[str] | None, index: int) -> str:
    if isinstance(label, str):
        return label
    number = np.asarray(label)
    if number.size != 1 or number.dtype.kind not in "biuf" or number.item() % 1 != 0:
        raise EvenhandError(f"The label of item {index} is {label!r}. Give one integer or name.")
    code = int(number.item())
    if names is not None and not 0 <= code < len(names):
        raise EvenhandError(f"Item {index} has label {code}, but there are {len(names)} classes.")
    return str(code if names is None else names[code])


def _attributes(extra: Any) -> dict[str, str]:
    if not extra:
        return {}
    known = extra[0] if isinstance(extra[0], Mapping) else {"group": extra[0]}
    plain = {name: np.asarray(value).tolist() for name, value in known.items()}
    return {str(name): str(v) for name, v in plain.items() if v is not None and v == v}
