"""evenhand check inherited"""

from pathlib import Path
from typing import Annotated

from evenhand.cli.check.flags import AS_FLAGS
from evenhand.cli.output import PRINT_TEXT, Output
from evenhand.cli.table_flags import AS_FOUND, Reading
from evenhand.workflows.checks.options import InheritedOptions


def command(
    table: Path,
    /,
    *,
    options: Annotated[InheritedOptions, AS_FLAGS],
    reading: Reading = AS_FOUND,
    output: Output = PRINT_TEXT,
) -> None:
    """Compare an upstream model's output between groups, and follow it into the decisions.

    Parameters
    ----------
    table
        A CSV, TSV, Parquet, xlsx or JSON Lines file.
    """
    from evenhand.workflows.checks.models import check_inherited

    output.show(check_inherited(table, options, reading).report())
