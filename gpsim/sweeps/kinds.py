"""The two kinds of sweep. The runner knows no more of either than this."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from gpsim.sweeps.experiment import Experiment
from gpsim.sweeps.grid import Grid
from gpsim.sweeps.results import Trial


class Kind(NamedTuple):
    plan: Callable[..., Grid]  # Of an experiment and its store.
    seconds: Callable[..., float]  # The estimate for a plan's wanted runs,
    trials: Callable[..., Iterable[Trial]]  # and the jobs that do them.
    final_seconds: Callable[..., float]
    finish: Callable[..., dict[str, Any]]  # The only step that sees test rows.
    probe: Callable[..., tuple[float, dict[str, Any]]]  # Real seconds per estimated one, and facts to show.


def kind_of(experiment: Experiment) -> Kind:
    if experiment.answers:
        from gpsim.annotate import sweep

        return Kind(sweep.Plan, sweep.seconds, sweep.trials, sweep.final_seconds, sweep.finish, sweep.probe)
    from gpsim.sweeps import finals, probe, protocol, trials

    return Kind(
        protocol.make_plan, trials.seconds, trials.trials, finals.seconds, finals.finish, probe.evolutions
    )


def total_seconds(plan: Grid) -> float:
    kind = kind_of(plan.experiment)
    return kind.seconds(plan, lambda _: True) + kind.final_seconds(plan)
