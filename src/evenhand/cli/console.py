"""Notices and progress bars, on standard error."""

import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from evenhand.core.progress import Advance, log, showing

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SECONDS_BETWEEN_LOG_LINES = 15


def tell(message: str) -> None:
    # Messages quote users' text, which must not drive the terminal.
    print(_CONTROL_CHARACTERS.sub("\ufffd", message), file=sys.stderr)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def _bar(description: str, total: int) -> Iterator[Advance]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.advance(task, done)


@contextmanager
def _log_lines(description: str, total: int) -> Iterator[Advance]:
    """Progress for a log file, where a bar cannot redraw itself."""
    started = last_line = time.monotonic()
    finished = 0

    def advance(done: int) -> None:
        nonlocal finished, last_line
        finished += done
        now = time.monotonic()
        if now - last_line >= _SECONDS_BETWEEN_LOG_LINES and 0 < finished < total:
            left = timedelta(seconds=round((now - started) * (total / finished - 1)))
            tell(f"{description}: {finished / total:.0%}, {left} left")
            last_line = now

    yield advance


@contextmanager
def listening() -> Iterator[None]:
    """Show the library's notices and progress while a command runs."""
    handler, level, propagate = _Notices(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with showing(_bar if sys.stderr.isatty() else _log_lines):
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
