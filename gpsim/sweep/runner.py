"""A sweep from start to finish, in a folder that it can go on from."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from descriptors import InputError
from gpsim import layout
from gpsim.checkpoints import Checkpoints, open_checkpoints
from gpsim.cluster.settings import Cluster
from gpsim.config import format_yaml, naming
from gpsim.files import check_target, write_text, writing
from gpsim.printing import assignments
from gpsim.progress import Progress, log
from gpsim.store import Store
from gpsim.sweep import finals, protocol, trials
from gpsim.sweep.experiment import read_experiment
from gpsim.sweep.plan import Plan
from gpsim.sweep.results import Results
from gpsim.sweep.status import REFRESH_SECONDS, write_status
from gpsim.threads import repeating
from gpsim.work import Work

SHOWN = 10  # Settings in a printed ranking.


@contextmanager
def planned(path: Path, changes: list[str]) -> Iterator[Plan]:
    """Check everything that can be checked without evolving."""
    experiment = read_experiment(path, changes)
    if not experiment.store.exists():
        raise InputError(
            f"{path}: its store, {experiment.store}, does not exist. "
            "A path in the file is relative to the file. "
            "Correct it, or pass --set store=PATH."
        )
    with Store(experiment.store) as store:
        with naming(path):
            plan = Plan(experiment, store)
            if experiment.protocol:
                protocol.check(plan)
        for cause, count in plan.skipped.items():
            log.warning(f"Skipped {count} impossible combinations, such as this one. {cause}")
        splits, settings, seeds, folds = plan.shape
        log.info(
            f"Runs: {prod(plan.shape)} (settings {settings}, seeds {seeds}, folds {folds}, splits {splits})."
        )
        yield plan


class Sweep:
    """A locked folder with its results so far."""

    def __init__(self, plan: Plan, folder: Path, saved: Checkpoints) -> None:
        self._plan, self._folder, self._saved = plan, folder, saved
        self._results = Results(plan, saved)
        self._progress = Progress(trials.seconds(plan, self._results.lacks))
        self._next_tables = 0.0

    def run(self, cluster: Cluster) -> None:
        plan, results = self._plan, self._results
        try:
            self.report("running")
            with (
                repeating(lambda: self.report("running"), REFRESH_SECONDS),
                cluster.connect(self._progress.total + finals.seconds(plan)) as workers,
            ):
                with self._progress.shown(self._title):
                    results.gather(
                        trials.trials(plan, results.lacks), Work(workers, self._saved, self._progress)
                    )
                outcome = finals.finish(plan, results, self._folder, workers, self._saved)
        except BaseException as error:
            with suppress(InputError):  # The first error is the one to tell.
                self.report("stopped", error=str(error) if isinstance(error, Exception) else None)
            raise
        self.report("finished", **outcome)

    def report(self, state: str, **more: Any) -> None:
        results, start = self._results, time.monotonic()
        self._saved.commit()  # Nothing is shown that a kill could take back, or by one who lost the lock.
        if state != "running" or start > self._next_tables:
            results.write(self._folder)
            self._next_tables = start + 50 * (time.monotonic() - start)
        splits = range(len(self._plan.splits))
        status = {
            "state": state,
            "runs": results.scores.size,
            "done": self._done(),
            "failed": results.failed,
            "skipped": self._plan.skipped.total(),
            "seconds_left": self._progress.seconds_left if state == "running" else None,
            "ranking": [row for split in splits for _, row in islice(results.ranking(split), SHOWN)],
        }
        write_status(self._folder, status | more)

    def _done(self) -> int:
        return int(np.isfinite(self._results.scores).sum())

    def _title(self) -> str:
        title = f"Runs {self._done()}/{self._results.scores.size}"
        for candidate, row in islice(self._results.ranking(0), 1):
            title += f", best so far {row['mean']:.1%} ({assignments(self._plan.values(candidate))})"
        return title


@contextmanager
def opened(plan: Plan, folder: Path, force: bool) -> Iterator[Sweep]:
    check_target(folder, True, layout.STATUS_FILE)
    if not layout.is_sweep(folder):
        with writing(folder, False, layout.STATUS_FILE) as draft:
            write_status(draft, {"state": "stopped", "runs": prod(plan.shape), "done": 0})
    with open_checkpoints(folder, plan.facts(), force) as saved:
        if force:
            _clear(folder)
        content = plan.experiment.model_dump(mode="json") | {"store": str(plan.store.path.absolute())}
        drawn = plan.experiment.ranges
        content = {key: value for key, value in content.items() if value and (drawn or key != "draws")}
        write_text(folder / layout.EXPERIMENT_FILE, format_yaml(content))
        yield Sweep(plan, folder, saved)


def _clear(folder: Path) -> None:
    """Remove what an earlier sweep wrote and this one might not replace."""
    for name in (layout.TEST_FILE, layout.LATEX_FILE):
        (folder / name).unlink(missing_ok=True)
    for name in (layout.BEST_FOLDER, layout.RUNS_FOLDER):
        for path in (*folder.glob(name), *folder.glob(f"{name}_split*")):
            shutil.rmtree(path)
