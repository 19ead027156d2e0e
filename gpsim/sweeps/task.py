"""All that a sweep knows of the task whose settings it tries."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gpsim.cluster.checkpoints import Checkpoints
from gpsim.cluster.workers import Workers
from gpsim.data.store import Store
from gpsim.sweeps.experiment import Experiment
from gpsim.sweeps.plan import Plan, Wanted
from gpsim.sweeps.results import Trial
from gpsim.training.folders import Pages, RunFiles

Row = dict[str, Any]
RunPages = Callable[[Any, bool, int | None], Pages]  # Takes a run, whether to show thumbnails, and threads.
SweepPage = Callable[[Path], str]  # Takes the sweep's folder.


class Final(NamedTuple):
    """The result of testing the best settings of one split."""

    chosen: list[int]  # The candidates, of which the first is the best.
    run: RunFiles  # Of the best.
    scores: list[Row]  # For each method and baseline.
    protocol_files: dict[str, str]  # Their texts, by name.


class SweepTask(NamedTuple):
    """The steps in which sweeps differ. Those that follow `plan` take the plan that it made."""

    experiment: type[Experiment]
    plan: Callable[[Any, Store], Plan]
    trials: Callable[[Any, Wanted, Workers], Iterable[Trial]]
    trial_seconds: Callable[[Any, Wanted], float]
    # The only step that sees test rows. It takes a split and its candidates, the best first.
    final: Callable[[Any, int, list[int], Workers, Checkpoints], Final]
    final_seconds: Callable[[Any], float]
    test_table: Callable[[Mapping[str, list[Row]]], list[Row]]  # Takes the scores of each split.
    # Returns the real seconds for each estimated one, and any number of evolutions that the runs share.
    probe: Callable[[Any], tuple[float, int | None]]
    run_pages: RunPages
    sweep_page: SweepPage
    latex: Callable[[list[Row]], str] | None = None  # Takes the test table.

    def seconds(self, plan: Plan) -> float:
        """Return roughly how long one core would take for the whole sweep."""
        return self.trial_seconds(plan, lambda _: True) + self.final_seconds(plan)
