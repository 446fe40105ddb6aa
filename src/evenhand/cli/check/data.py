"""evenhand check data"""

from pathlib import Path
from typing import Annotated

from evenhand.cli.check.flags import AS_FLAGS
from evenhand.cli.output import PRINT_TEXT, Output
from evenhand.cli.table_flags import AS_FOUND, Reading
from evenhand.workflows.checks.options import DataOptions


def command(
    table: Path,
    /,
    *,
    options: Annotated[DataOptions, AS_FLAGS],
    reading: Reading = AS_FOUND,
    output: Output = PRINT_TEXT,
) -> None:
    """Look for bias in a table's labels, features and sampling.

    Parameters
    ----------
    table
        A CSV, TSV, Parquet, xlsx or JSON Lines file.
    """
    from evenhand.workflows.checks.data import check_data

    output.show(check_data(table, options, reading))
