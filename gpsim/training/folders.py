"""The run folder, which the training of any task writes whole or not at all. See docs/formats.md."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from gpsim.cluster.resuming import resuming
from gpsim.cluster.settings import Cluster
from gpsim.cluster.starting import start_workers
from gpsim.cluster.work import Work
from gpsim.core.arguments import as_path
from gpsim.core.files import writing
from gpsim.core.layout import RUN_MARKERS
from gpsim.core.progress import Progress

Pages = Iterable[tuple[str, str]]  # The name of each file within the folder, and its text.


class RunFiles(ABC):
    """The result of a training, as far as its folder is concerned."""

    @abstractmethod
    def _save_model(self, folder: Path) -> None:
        """Write the model file, and whatever has to lie beside it."""

    @abstractmethod
    def _texts(self) -> Mapping[str, str]:
        """Return the folder's other files, by name."""

    def save(
        self, folder: str | Path, force: bool = False, render: Callable[[Self], Pages] | None = None
    ) -> None:
        """Write the run as a folder, which the command line and `load_run` read.

        Parameters
        ----------
        folder : str or Path
            A new folder, an empty one, or with `force` that of an earlier run. Other files in it stay.
        force : bool
            Whether to replace an earlier run.
        render : callable or None
            Gives the pages of a report. `gpsim inspect FOLDER -o FILE.html` can make a classifier's later.
        """
        with writing(as_path("folder", folder, "the folder to write"), force, RUN_MARKERS) as draft:
            self._save_model(draft)
            for pages in (self._texts().items(), render(self) if render else ()):
                for name, text in pages:
                    (draft / name).parent.mkdir(exist_ok=True)
                    (draft / name).write_text(text, encoding="utf-8")


@contextmanager
def working(
    folder: Path | None,
    seconds: float,
    identity: Callable[[], Mapping[str, Any]],
    cluster: Cluster,
    force: bool,
) -> Iterator[Work]:
    """Yield the workers of a training. One that has a folder goes on from saved work of the same identity."""
    if folder:
        with resuming(folder, seconds, identity, cluster, force) as work:
            yield work
        return
    progress = Progress(seconds)
    with start_workers(cluster, seconds) as workers, progress.shown(lambda: "Training"):
        yield Work(workers, None, progress)
