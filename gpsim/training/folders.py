"""The run folder, which the training of any task writes whole or not at all. See docs/formats.md."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Self

from gpsim.core.arguments import as_path
from gpsim.core.files import writing
from gpsim.core.layout import RUN_MARKERS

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
