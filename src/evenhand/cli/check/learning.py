"""evenhand check learning"""

from pathlib import Path
from typing import Annotated

from evenhand.cli.check.flags import AS_FLAGS
from evenhand.cli.output import PRINT_TEXT, Output
from evenhand.cli.table_flags import AS_FOUND, Reading
from evenhand.workflows.checks.options import LearningOptions


def command(
    table: Path,
    /,
    *,
    options: Annotated[LearningOptions, AS_FLAGS],
    reading: Reading = AS_FOUND,
    output: Output = PRINT_TEXT,
) -> None:
    """Train several families and settings, and test whether their gaps differ.

    Parameters
    ----------
    table
        A CSV, TSV, Parquet, xlsx or JSON Lines file.
    """
    from evenhand.workflows.checks.models import check_learning

    output.show(check_learning(table, options, reading).report())
