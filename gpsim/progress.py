"""Messages and progress, on standard error. The command line turns them on."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("gpsim")
QUIET_SECONDS = 5


def track(steps: Iterable[T], title: str, sizes: Iterable[int]) -> Iterator[T]:
    """Pass on each step, counting its size: as a bar on a terminal, and as plain lines in a log."""
    sizes = list(sizes)
    if not log.isEnabledFor(logging.INFO):
        yield from steps
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress, TextColumn, TimeElapsedColumn

        columns = (
            TextColumn("{task.description}", markup=False),
            *Progress.get_default_columns()[1:-1],
            TimeElapsedColumn(),
        )
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=sum(sizes))
            for step, size in zip(steps, sizes, strict=True):
                bar.advance(task, size)
                yield step
    else:
        done, total, shown = 0, sum(sizes), time.monotonic()
        for step, size in zip(steps, sizes, strict=True):
            done += size
            if time.monotonic() - shown > QUIET_SECONDS or done == total:
                log.info(f"{title}: {done / total:.0%}")
                shown = time.monotonic()
            yield step
