"""evenhand assess"""

from pathlib import Path

from evenhand.cli.console import tell
from evenhand.cli.output import PRINT_TEXT, Output
from evenhand.workflows.audit.gate import Level, tripped


def command(
    project: Path,
    /,
    *,
    fail_on: Level | None = None,
    output: Output = PRINT_TEXT,
) -> int:
    """Run every check that a project's inputs allow.

    Parameters
    ----------
    project
        A TOML file that names the inputs. Its paths are relative to its own folder.
    fail_on
        Exit with status 1 if a finding that is not marked as intended has this verdict or a worse.
    """
    from evenhand.workflows.assess import assess

    report = assess(project)
    output.show(report)
    if fail_on and (reason := tripped(report, fail_on)):
        tell(f"The gate tripped: {reason}.")
        return 1
    return 0
