"""evenhand demo"""

from pathlib import Path

from evenhand.cli.output import PRINT_TEXT, Output
from evenhand.core.progress import log


def command(*, out: Path = Path("evenhand-demo"), output: Output = PRINT_TEXT) -> None:
    """Plant a shortcut in handwritten digits, remove it, and write a report.

    Parameters
    ----------
    out
        The folder for the images and the run. An earlier demo there is replaced.
    """
    from evenhand.workflows.demo import demo

    run = demo(out)
    output.show(run.report)
    log.info("Open %s", run.path / "report.html")
