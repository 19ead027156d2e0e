"""`gpsim sweep` as a Python function. The task of a sweep is chosen here, and given what renders reports."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpsim.cluster.settings import read_cluster
from gpsim.core import hdf5
from gpsim.core.layout import model_file
from gpsim.report import sweep as sweep_report
from gpsim.sweeps import runner
from gpsim.sweeps.experiment import ExperimentSource, has_answers
from gpsim.sweeps.plan import Plan
from gpsim.sweeps.sweep import Sweep
from gpsim.sweeps.task import SweepTask
from gpsim.training.folders import RunFiles

if TYPE_CHECKING:
    from distributed import Client


def sweep(
    experiment: Mapping[str, Any] | str | Path,
    folder: str | Path,
    *,
    client: "Client | None" = None,
    workers: int | None = None,
    cluster: str | Path | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> Sweep:
    """Try many settings, rank them on held-out rows, and test the best.

    Parameters
    ----------
    experiment : dict, str or Path
        An experiment file, or its keys as a dict. Paths in a dict are relative to the current folder.
        With `answers`, it is a sweep of annotation.
    folder : str or Path
        The folder to write, or to go on in. Only runs that it lacks are computed.
    client : distributed.Client or None
        Runs the work on your own Dask cluster, which is left running.
    workers : int or None
        How many workers to start. By default, a long job takes all cores.
    cluster : str, Path or None
        A YAML file that describes a cluster.
    scheduler : str or None
        The address of a running Dask scheduler.
    force : bool
        Whether to discard the folder's saved work.

    Returns
    -------
    Sweep

    Examples
    --------
    >>> experiment = {"store": "store.h5", "settings": {"generations": 2}, "grid": {"k": range(1, 4)}}
    >>> sweep = gpsim.sweep(experiment, "sweep-of-k")
    >>> sweep.results["k"].tolist()
    [1, 2, 3]
    """
    source = experiment if isinstance(experiment, Mapping) else Path(experiment)
    place = read_cluster(Path(cluster) if cluster else None, workers, scheduler)
    place = place.model_copy(update={"client": client})
    with planned(source) as (task, plan):
        runner.run(task, plan, Path(folder), place, force)
    result = load_sweep(folder)
    _ = result.best  # Read now, as the next sweep into this folder may replace it.
    return result


def load_sweep(folder: str | Path) -> Sweep:
    """Read the folder of a sweep of either task, finished or not."""
    return Sweep.load(folder, _load_best)


@contextmanager
def planned(source: ExperimentSource, assignments: Sequence[str] = ()) -> Iterator[tuple[SweepTask, Plan]]:
    """Yield an experiment's task and its checked plan, with the changes in `KEY=VALUE` assignments."""
    task = _annotation() if has_answers(source, assignments) else _classification()
    with runner.planned(task, source, assignments) as plan:
        yield task, plan


def _classification() -> SweepTask:
    from gpsim.report.run import pages
    from gpsim.sweeps.classification.task import classification_task

    return classification_task(run_pages=pages, sweep_page=sweep_report.report)


def _annotation() -> SweepTask:
    from gpsim.annotate.sweep import annotation_task
    from gpsim.report.annotation import run_pages

    return annotation_task(
        run_pages=lambda run, thumbnails, threads: run_pages(run),  # The run has cut any slices already.
        sweep_page=partial(sweep_report.report, has_answers=True),
    )


def _load_best(folder: Path) -> RunFiles:
    with hdf5.open_own(model_file(folder), "model", "annotator") as file:
        is_annotator = hdf5.kind_of(file) == "annotator"
    if is_annotator:
        from gpsim.annotate.run import AnnotationRun

        return AnnotationRun.load(folder)
    from gpsim.training.run import Run

    return Run.load(folder)
