"""Where a table's rows are held, and what every holder can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand.tables.column import Column
from evenhand.tables.header import require_columns
from evenhand.tables.options import ReadOptions


class Source(ABC):
    name = "the table"
    point_is_usual = True
    """False where `5.500` could well mean 5500."""

    def __init__(self, columns: Sequence[str], options: ReadOptions) -> None:
        self.columns = list(columns)
        self.options = options
        self.notes: list[str] = []

    @abstractmethod
    def fetch(self, names: Sequence[str], limit: int | None = None) -> dict[str, Column]:
        """These columns in memory, with their rows in order."""

    def place(self, row: int) -> str:
        """Where the user finds the row with this index."""
        return f"row {row + 1}"

    def hash(self) -> str | None:
        """The SHA-256 of the file, where there is one."""
        return None

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def open_source(source: Any, needed: Sequence[str], options: ReadOptions | None) -> Source:
    """Open a file, a data frame or a mapping of arrays, and check that it has what is needed."""
    options = options or ReadOptions()
    opened: Source
    if isinstance(source, str | PathLike):
        from evenhand.tables.files import open_file

        opened = open_file(Path(source), needed, options)
    else:
        from evenhand.tables.frames import open_frame

        opened = open_frame(source, options)
    require_columns(needed, opened.columns, opened.name)
    return opened
