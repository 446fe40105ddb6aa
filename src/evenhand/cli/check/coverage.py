"""evenhand check coverage"""

from pathlib import Path
from typing import Annotated

from evenhand.cli.check.flags import AS_FLAGS
from evenhand.cli.output import PRINT_TEXT, Output
from evenhand.cli.table_flags import AS_FOUND, Reading
from evenhand.workflows.checks.options import CoverageOptions


def command(
    table: Path,
    /,
    *,
    options: Annotated[CoverageOptions, AS_FLAGS],
    reading: Reading = AS_FOUND,
    output: Output = PRINT_TEXT,
) -> None:
    """Compare who is covered, against a reference list.

    Parameters
    ----------
    table
        The reference list, with one row for everyone who could be covered.
    """
    from evenhand.workflows.checks.people import check_coverage

    output.show(check_coverage(table, options, reading).report())
