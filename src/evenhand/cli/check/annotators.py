"""evenhand check annotators"""

from pathlib import Path
from typing import Annotated

from evenhand.cli.check.flags import AS_FLAGS
from evenhand.cli.output import PRINT_TEXT, Output
from evenhand.cli.table_flags import AS_FOUND, Reading
from evenhand.workflows.checks.options import AnnotatorOptions


def command(
    table: Path,
    /,
    *,
    options: Annotated[AnnotatorOptions, AS_FLAGS],
    out: Path | None = None,
    reading: Reading = AS_FOUND,
    output: Output = PRINT_TEXT,
) -> None:
    """Measure agreement, and the lean of each rater and of groups of raters.

    Parameters
    ----------
    table
        A table with one row per rating.
    out
        Write each item's Dawid-Skene consensus to this CSV file.
    """
    from evenhand.workflows.checks.people import check_annotators, write_consensus

    report = check_annotators(table, options, reading).report()
    if out:
        write_consensus(report, out, options)
    output.show(report)
