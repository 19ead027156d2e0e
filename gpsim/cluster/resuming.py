"""A training's workers, progress and checkpoints, which a rerun of the same command goes on from."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from gpsim.cluster.checkpoints import discard, open_checkpoints
from gpsim.cluster.settings import Cluster
from gpsim.cluster.starting import start_workers
from gpsim.cluster.work import STEP_SECONDS, Work
from gpsim.core.layout import parts_folder
from gpsim.core.progress import Progress


@contextmanager
def resuming(
    folder: Path, seconds: float, facts: Callable[[], Mapping[str, Any]], cluster: Cluster, force: bool
) -> Iterator[Work]:
    """The saved work lies beside `folder`, must agree with the `facts`, and goes once the run is done."""
    parts, progress = parts_folder(folder.absolute()), Progress(seconds)
    try:
        with ExitStack() as stack:
            saved = None
            if seconds > STEP_SECONDS or parts.exists():  # A short run is quicker to repeat.
                saved = stack.enter_context(open_checkpoints(parts, facts(), force))
            with start_workers(cluster, seconds) as workers, progress.shown(lambda: "Training"):
                yield Work(workers, saved, progress)
        discard(parts)
    finally:
        with suppress(OSError):
            parts.rmdir()
