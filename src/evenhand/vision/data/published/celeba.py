"""CelebA (Liu et al. 2015), as the task of Sagawa et al. 2020: blond hair, with Male as the cue."""

import re
from collections.abc import Mapping
from pathlib import Path

from evenhand.vision.data.dataset import ImageSet, text_array
from evenhand.vision.data.published.layout import SPLIT_CODES, Layout

LAYOUT = Layout(
    "CelebA",
    (
        "list_attr_celeba.txt and list_eval_partition.txt, or the same as .csv",
        "img_align_celeba/<id>.jpg",
    ),
)
_ATTRIBUTES, _PARTITION, _IMAGES = "list_attr_celeba", "list_eval_partition", "img_align_celeba"


def read(path: Path) -> ImageSet | None:
    def places(stem: str) -> list[Path]:
        folders = (path / "Anno", path / "Eval", path)
        return [folder / f"{stem}.{suffix}" for folder in folders for suffix in ("csv", "txt")]

    if not any(file.is_file() for file in places(_ATTRIBUTES) + places(_PARTITION)):
        return None
    attributes, partition = (LAYOUT.file(*places(stem)) for stem in (_ATTRIBUTES, _PARTITION))
    blond = _column(attributes, "Blond_Hair", {"1": "blond", "-1": "not blond"})
    male = _column(attributes, "Male", {"1": "yes", "-1": "no"})
    splits = _column(partition, "partition", SPLIT_CODES)
    if unmatched := blond.keys() ^ splits.keys():
        raise LAYOUT.fault(f"{min(unmatched)} is in only one of {attributes} and {partition}")
    folders = (path / _IMAGES, path / _IMAGES / _IMAGES, path / "Img" / _IMAGES)
    images = LAYOUT.images(list(blond), *folders)
    return ImageSet(
        images=images,
        paths=text_array([file.relative_to(path).as_posix() for file in images.files]),
        labels=text_array(list(blond.values())),
        splits=text_array([splits[name] for name in blond]),
        attributes={"Male": text_array(list(male.values()))},
        notes=["Read CelebA, with Blond_Hair as the class and Male as the attribute."],
    )


def _column(path: Path, name: str, meanings: Mapping[str, str]) -> dict[str, str]:
    """By image. The official lists are no tables: one's header lacks a name, one has none."""
    header, found = ["partition"], dict[str, str]()
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            cells = re.findall(r'[^\s,;"]+', line)
            if name in cells:
                header = [cell for cell in cells if cell != "image_id"]
            elif len(cells) > 1 or (cells and found):
                if name not in header:
                    raise LAYOUT.fault(f"{path} has no column {name}")
                if len(cells) != len(header) + 1 or cells[1 + header.index(name)] not in meanings:
                    raise LAYOUT.fault(
                        f"Line {number} of {path} should be an image and {len(header)} values, "
                        f"with {name} one of {', '.join(meanings)}"
                    )
                if cells[0] in found:
                    raise LAYOUT.fault(f"Line {number} of {path} repeats {cells[0]}")
                found[cells[0]] = meanings[cells[1 + header.index(name)]]
    if not found:
        raise LAYOUT.fault(f"{path} lists no images")
    return found
