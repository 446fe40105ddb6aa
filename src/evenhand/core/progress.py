"""Progress and notices. The library is silent until the command line installs a listener."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int], AbstractContextManager[Advance]]

log = logging.getLogger("evenhand")

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def progress(description: str, total: int) -> AbstractContextManager[Advance]:
    """Open a task of `total` units. Call what it yields with each number of units done."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda done: None)


@contextmanager
def showing(display: Display | None) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
