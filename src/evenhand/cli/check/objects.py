"""evenhand check objects"""

from pathlib import Path
from typing import Annotated

from evenhand.cli.check.flags import AS_FLAGS
from evenhand.cli.output import PRINT_TEXT, Output
from evenhand.cli.table_flags import AS_FOUND, Reading
from evenhand.workflows.checks.options import ObjectOptions

_USUAL = ObjectOptions()


def command(
    table: Path,
    /,
    *,
    options: Annotated[ObjectOptions, AS_FLAGS] = _USUAL,
    reading: Reading = AS_FOUND,
    output: Output = PRINT_TEXT,
) -> None:
    """Test whether objects crowd the centre, or their position or size gives the class away.

    Parameters
    ----------
    table
        A table with one row per object.
    """
    from evenhand.workflows.checks.objects import check_objects

    output.show(check_objects(table, options, reading).report())
