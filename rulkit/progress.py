"""What a terminal shows during the work: bars that vanish afterwards, and warnings."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_console = Console(stderr=True)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeElapsedColumn(),
    console=_console,
    transient=True,
    disable=not _console.is_terminal,
)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show a bar, and yield the function that advances it. Bars may nest."""
    task = _bars.add_task(description, total=total)
    _bars.start()
    try:
        yield lambda done: _bars.advance(task, done)
    finally:
        _bars.remove_task(task)
        if not _bars.tasks and not _bars.disable:
            _bars.stop()


class Once(logging.Filter):
    """Pass each message once. Every fold would repeat a method's warnings."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        new = record.getMessage() not in self.said
        self.said.add(record.getMessage())
        return new
