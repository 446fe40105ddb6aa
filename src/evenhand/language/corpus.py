"""A corpus as documents that can be read again and again, without holding them in memory."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path

from evenhand.core.errors import EvenhandError
from evenhand.core.progress import Advance, progress
from evenhand.language.opening import reading
from evenhand.tables.options import ReadOptions
from evenhand.tables.table import read_table
from evenhand.tables.text import decode

LONGEST_DOCUMENT = 4_000_000
_BLOCK = 1 << 21
_TABLES = {".csv", ".tsv", ".parquet", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson"}
_NOT_TEXT = (b"%PDF", b"PK\x03\x04", b"{\\rtf")


class Corpus:
    """The lines of a text file, the .txt and .md files of a folder, or one column of a table."""

    def __init__(
        self, path: Path, column: str | None = None, options: ReadOptions | None = None
    ) -> None:
        self.path = path
        self.notes: list[str] = []
        self._cells: list[str] | None = None
        self.files: list[Path] = []
        if column is not None:
            table = read_table(path, needed=[column], options=options)
            self._cells, self.notes = table.text(column).tolist(), table.notes
        elif path.is_dir():
            self._list_folder()
        elif Path(path.name.lower().removesuffix(".gz")).suffix in _TABLES:
            raise EvenhandError(f"{path} is a table. Name the column of its text with --column.")

    def _list_folder(self) -> None:
        found = sorted(
            file
            for file in self.path.rglob("*")
            if file.is_file()
            and not any(part.startswith(".") for part in file.relative_to(self.path).parts)
        )
        self.files = [file for file in found if file.suffix.lower() in (".txt", ".md")]
        if not self.files:
            raise EvenhandError(f"{self.path} holds no .txt or .md file.")
        if skipped := len(found) - len(self.files):
            self.notes.append(f"Skipped {skipped:,} files in {self.path} that are not .txt or .md.")

    @property
    def is_lines(self) -> bool:
        return self._cells is None and not self.files

    def __iter__(self) -> Iterator[str]:
        if self._cells is not None:
            yield from self._cells
            return
        size = sum(file.stat().st_size for file in self.files or [self.path] if file.is_file())
        with progress(f"Reading {self.path.name}", size) as advance:
            for file in self.files:
                if file.stat().st_size > LONGEST_DOCUMENT:
                    raise _too_long(f"{file} is one document")
                yield "\n".join(_lines(file, advance))
            if not self.files:
                yield from _lines(self.path, advance)


def _too_long(what: str) -> EvenhandError:
    return EvenhandError(
        f"{what} of over {LONGEST_DOCUMENT // 10**6} MB. Give a file with one document a line."
    )


def _lines(path: Path, advance: Advance) -> Iterator[str]:
    unfinished = ""
    for block in _blocks(path, advance):
        text = decode(block, name=str(path))
        if "\0" in text or block.startswith(_NOT_TEXT):
            raise EvenhandError(f"{path} is not plain text. Save it as text in UTF-8.")
        *lines, unfinished = io.StringIO(unfinished + text, newline=None).read().split("\n")
        yield from lines
    if unfinished:
        yield unfinished


def _blocks(path: Path, advance: Advance) -> Iterator[bytes]:
    """Runs of whole lines, each of which can be decoded alone."""
    with reading(path) as file:
        wide = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        mark = file.read(2) if wide else b""
        stored, done = getattr(file, "fileobj", file), 0
        while block := file.read(_BLOCK):
            if len(rest := file.readline(LONGEST_DOCUMENT)) == LONGEST_DOCUMENT:
                raise _too_long(f"{path} has a line")
            yield mark + block + rest + file.read(len(rest) % 2 if wide else 0)
            advance(stored.tell() - done)
            done = stored.tell()
