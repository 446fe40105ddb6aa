"""What the readers share: a layout that can explain itself in an error."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evenhand.core.errors import EvenhandError
from evenhand.vision.data.dataset import TEST, TRAIN, VALIDATION
from evenhand.vision.data.images import FileImages

SPLIT_CODES = {"0": TRAIN, "1": VALIDATION, "2": TEST}


@dataclass(frozen=True)
class Layout:
    name: str
    entries: tuple[str, ...]

    def fault(self, found: str) -> EvenhandError:
        listed = "".join(f"\n    {entry}" for entry in self.entries)
        return EvenhandError(f"{found.rstrip('.')}. The layout of {self.name} is:{listed}")

    def file(self, *places: Path) -> Path:
        """The first of these that exists."""
        for path in places:
            if path.is_file():
                return path
        raise self.fault(f"There is no file {places[-1]}")

    def images(self, names: Sequence[str], *folders: Path) -> FileImages:
        """The named files, in the one of these folders that holds any."""
        some = names[:: len(names) // 100 + 1]
        # Keyed by a file, since names that are absolute lead to the same files from every folder.
        found = {folder / some[0]: folder for folder in folders if _holds_any(folder, some)}
        if not found:
            raise self.fault(f"The images are missing, such as {folders[0] / names[0]}")
        folder, *others = found.values()
        if others:
            raise self.fault(f"The images are in both {folder} and {others[0]}: move one away")
        return FileImages([folder / name for name in names])


def _holds_any(folder: Path, names: Sequence[str]) -> bool:
    return any((folder / name).is_file() for name in names)
