"""A report: plain data that every renderer reads."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import JsonValue, ValidationError

from evenhand.core.blocks import Section
from evenhand.core.errors import EvenhandError
from evenhand.core.estimate import Estimate
from evenhand.core.files import write_text
from evenhand.core.finding import Finding
from evenhand.core.record import Number, Record

FORMAT_VERSION = 1

Format = Literal["text", "json", "markdown", "html"]

_FORMAT_OF_SUFFIX: dict[str, Format] = {
    ".html": "html",
    ".htm": "html",
    ".json": "json",
    ".md": "markdown",
    ".txt": "text",
}


class Rows(Record):
    read: int = 0
    used: int = 0
    left_out: dict[str, int] = {}
    """How many rows were left out, by reason."""


class GroupResult(Record):
    attribute: str
    group: str
    n: int
    counts: dict[str, Number] = {}
    rates: dict[str, Estimate] = {}
    model: str | None = None
    positive: str | None = None
    """The class counted as positive, where a label has more than two."""


class Report(Record):
    """Findings with their evidence."""

    format_version: int = FORMAT_VERSION
    title: str
    summary: list[str] = []
    """The conclusions in plain words, shown first."""
    warnings: list[str] = []
    """What a reader must know before acting on the numbers."""
    rows: Rows = Rows()
    groups: list[GroupResult] = []
    findings: list[Finding] = []
    metrics: dict[str, JsonValue] = {}
    """Figures for programs to read. Only the JSON form shows them."""
    sections: list[Section] = []
    provenance: dict[str, str] = {}
    """How the report was made: the data's hash, the command, versions, what was assumed."""

    def render(self, format: Format = "text") -> str:
        from evenhand.report import render

        return render(self, format)

    def save(self, path: str | Path) -> None:
        """Write the report in the format that the suffix names: .html, .json, .md or .txt."""
        write_text(Path(path), self.render(format_of(Path(path))))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a report that was saved as JSON."""
        try:
            stored = json.loads(Path(path).read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise EvenhandError(
                    f"{path} has format version {stored['format_version']}, and this evenhand "
                    f"reads up to {FORMAT_VERSION}. Upgrade evenhand."
                )
            return cls.model_validate(stored)
        except OSError as error:
            raise EvenhandError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValidationError, ValueError, KeyError, TypeError):
            raise EvenhandError(f"{path} is not an evenhand report, or it is damaged.") from None

    def __str__(self) -> str:
        return self.render("text")

    def __repr__(self) -> str:
        return f"Report({self.title!r}, {len(self.findings)} findings)"

    def _repr_html_(self) -> str:
        from evenhand.report import render_for_notebook

        return render_for_notebook(self)


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in _FORMAT_OF_SUFFIX:
        raise EvenhandError(
            f"Cannot tell a report's format from {path}. End it in .html, .json, .md or .txt."
        )
    return _FORMAT_OF_SUFFIX[path.suffix.lower()]
