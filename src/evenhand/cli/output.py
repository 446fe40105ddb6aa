"""The flags that say how a command shows its report."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

from evenhand.core.errors import EvenhandError
from evenhand.core.progress import log
from evenhand.core.report import Report, format_of


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Output:
    format: Literal["text", "json", "markdown"] = "text"
    """What is printed."""
    report: Path | None = None
    """Also write the report to this file: .html, .json or .md."""

    def __post_init__(self) -> None:
        if self.report is not None:
            format_of(self.report)

    def spare(self, *files: Path | None) -> None:
        """Refuse to write the report over a file that the command reads or writes."""
        if self.report and self.report.resolve() in (file.resolve() for file in files if file):
            raise EvenhandError(f"--report would overwrite {self.report}. Name another file.")

    def show(self, report: Report) -> None:
        if self.report is not None:
            report.save(self.report)
            log.info("Wrote %s", self.report)
        sys.stdout.write(report.render(self.format))


PRINT_TEXT = Output()
