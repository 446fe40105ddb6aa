"""evenhand assess"""

from pathlib import Path
from typing import Literal

from evenhand.cli.output import PRINT_TEXT, Output


def command(
    project: Path,
    /,
    *,
    fail_on: Literal["biased", "inconclusive"] | None = None,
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
    failing = {"biased", fail_on} if fail_on else set()
    return int(any(f.verdict in failing and not f.intended for f in report.findings))
