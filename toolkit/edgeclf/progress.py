"""Progress and remarks on stderr: a bar on a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

_SECONDS_BETWEEN_LINES = 10


class Advance(Protocol):
    def __call__(self, steps: float = 1, status: str = "") -> None: ...


def say(message: str) -> None:
    """Tell the user something that is not part of the result."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(title: str, total: float) -> Iterator[Advance]:
    """Yield a function to call as each part of `total` is done."""
    if not sys.stderr.isatty():
        yield _Lines(title, total)
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=16),
        TimeRemainingColumn(),
        TextColumn("left {task.fields[status]}", markup=False),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(title, total=total, status="")

        def advance(steps: float = 1, status: str = "") -> None:
            bar.advance(task, steps)
            if status:
                bar.update(task, status=status)

        yield advance


class _Lines:
    def __init__(self, title: str, total: float) -> None:
        self.title, self.total = title, total
        self.done, self.status = 0.0, ""
        self.started = self.printed = time.monotonic()

    def __call__(self, steps: float = 1, status: str = "") -> None:
        self.done += steps
        self.status = status or self.status
        now = time.monotonic()
        if now - self.printed >= _SECONDS_BETWEEN_LINES and 0 < self.done < self.total:
            self.printed = now
            left = (now - self.started) * (self.total / self.done - 1)
            share = self.done / self.total
            say(f"{self.title}: {share:.0%}, {left:.0f} s left  {self.status}".rstrip())
