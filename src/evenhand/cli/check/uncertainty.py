"""evenhand check uncertainty"""

from pathlib import Path
from typing import Annotated

from evenhand.cli.check.flags import AS_FLAGS
from evenhand.cli.output import PRINT_TEXT, Output
from evenhand.cli.table_flags import AS_FOUND, Reading
from evenhand.workflows.checks.options import UncertaintyOptions


def command(
    table: Path,
    /,
    *,
    options: Annotated[UncertaintyOptions, AS_FLAGS],
    reading: Reading = AS_FOUND,
    output: Output = PRINT_TEXT,
) -> None:
    """Compare who is turned away by a confidence threshold.

    Parameters
    ----------
    table
        What `evenhand predict` wrote, or any table with a column of confidences.
    """
    from evenhand.workflows.checks.models import check_uncertainty

    output.show(check_uncertainty(table, options, reading).report())
