"""Images in folders: by class, by split and class, or named after their class as in BAR."""

import os
import re
import unicodedata
from pathlib import Path

from evenhand.core.errors import EvenhandError
from evenhand.vision.data.dataset import TRAIN, ImageSet, some_of, split_named, text_array
from evenhand.vision.data.images import FileImages

MAX_IMAGES = 5_000_000

_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}
# Any other file is tried as an image, so that a wrong extension loses nothing.
_COMPANION_SUFFIXES = {
    *(".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".xmp", ".yaml", ".yml"),
    *(".toml", ".html", ".xlsx", ".parquet", ".zip", ".py", ".ipynb", ".pdf", ".log"),
}
_CLASS_THEN_NUMBER = re.compile(r"(.*\D)[_.-]\d+")

LAYOUTS = (
    "Expected <class>/<image>, or train|val|test/<class>/<image>, or "
    "train|val|test/<class>_<number>.jpg, or a manifest table with columns path and label."
)


def _visible(name: str) -> bool:
    return not name.startswith(".") and name.casefold() not in _SYSTEM_FILES


def _subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(Path(entry) for entry in entries if entry.is_dir() and _visible(entry.name))


class _Listing:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.rows: list[tuple[Path, str, str]] = []
        self.companions: list[Path] = []
        self.outside: list[Path] = []

    def files(self, folder: Path, *, nested: bool = True) -> list[Path]:
        with os.scandir(folder) as entries:
            names = sorted(e.name for e in entries if _visible(e.name) and not e.is_dir())
        found: list[Path] = []
        for file in (folder / name for name in names):
            (self.companions if file.suffix.lower() in _COMPANION_SUFFIXES else found).append(file)
        for subfolder in _subfolders(folder) if nested else []:
            if subfolder.is_symlink() and folder.resolve().is_relative_to(subfolder.resolve()):
                raise EvenhandError(
                    f"{subfolder} links to a folder that holds it. Remove the link."
                )
            found += self.files(subfolder)
        if len(found) + len(self.rows) > MAX_IMAGES:
            raise EvenhandError(f"{self.root} holds over {MAX_IMAGES:,} files, which is the limit.")
        return found

    def add_split(self, folder: Path, split: str, *, for_training: bool) -> None:
        loose, class_folders = self.files(folder, nested=False), _subfolders(folder)
        if not class_folders:
            self.rows += [(file, _class_in_name(file), split) for file in loose]
            return
        self.outside += loose
        for class_folder in class_folders:
            files = self.files(class_folder)
            if not files and split == TRAIN and for_training:
                raise EvenhandError(
                    f"The class folder {class_folder} has no images. Add some, or remove it."
                )
            self.rows += [(file, class_folder.name, split) for file in files]

    def name(self, file: Path) -> str:
        relative = file.relative_to(self.root).as_posix()
        return os.fsencode(relative).decode(errors="backslashreplace")

    def image_set(self) -> ImageSet:
        if not self.rows:
            raise EvenhandError(f"There are no images in {self.root}. {LAYOUTS}")
        files, labels, splits = zip(*self.rows, strict=True)
        passed_over = {"are not images": self.companions, "have no class folder": self.outside}
        return ImageSet(
            images=FileImages(files),
            paths=text_array([self.name(file) for file in files]),
            labels=text_array([class_name(label) for label in labels]),
            splits=text_array(splits),
            notes=[
                f"Passed over {len(found):,} that {reason}: {some_of(list(map(self.name, found)))}."
                for reason, found in passed_over.items()
                if found
            ],
        )


def class_name(text: str) -> str:
    # macOS spells an accent in a file name as two characters, and other systems as one.
    return unicodedata.normalize("NFC", os.fsencode(text).decode(errors="backslashreplace"))


def _class_in_name(file: Path) -> str:
    if match := _CLASS_THEN_NUMBER.fullmatch(file.stem):
        return match[1]
    raise EvenhandError(f"Cannot tell the class of {file}. {LAYOUTS}")


def read_folder(root: Path, *, for_training: bool) -> ImageSet:
    listing, folders = _Listing(root), _subfolders(root)
    splits = {folder: split for folder in folders if (split := split_named(folder.name))}
    # A folder named `test` or `train` among class folders is a class, unless laid out as a split.
    as_in_bar = TRAIN in splits.values() and len(splits) > 1
    if not (as_in_bar or any(map(_subfolders, splits))) and (
        len(splits) < len(folders) or not folders
    ):
        listing.add_split(root, TRAIN, for_training=for_training)
        return listing.image_set()
    listing.outside += listing.files(root, nested=False)
    for folder, split in splits.items():
        listing.add_split(folder, split, for_training=for_training)
    images = listing.image_set()
    if others := [folder.name for folder in folders if folder not in splits]:
        return images.noting(f"Passed over folders that name no split: {some_of(others)}.")
    return images


def read_unlabelled_folder(root: Path) -> ImageSet:
    listing = _Listing(root)
    listing.rows = [(file, "", "") for file in listing.files(root)]
    if not listing.rows:
        raise EvenhandError(f"There are no images in {root}.")
    return listing.image_set()
