"""evenhand check causal"""

from pathlib import Path
from typing import Annotated

from evenhand.cli.check.flags import AS_FLAGS
from evenhand.cli.output import PRINT_TEXT, Output
from evenhand.cli.table_flags import AS_FOUND, Reading
from evenhand.workflows.checks.options import CausalOptions


def command(
    table: Path,
    /,
    *,
    options: Annotated[CausalOptions, AS_FLAGS],
    reading: Reading = AS_FOUND,
    output: Output = PRINT_TEXT,
) -> None:
    """Split the error rate gaps into direct, indirect and spurious parts.

    Parameters
    ----------
    table
        A CSV, TSV, Parquet, xlsx or JSON Lines file.
    """
    from evenhand.workflows.checks.models import check_causal

    output.show(check_causal(table, options, reading).report())
