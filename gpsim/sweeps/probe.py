"""What a sweep would do and cost, from a few seconds of its real work."""

import resource
import sys
from typing import NamedTuple

from gpsim.cluster.settings import Cluster
from gpsim.core.threads import cores
from gpsim.sweeps.plan import Plan
from gpsim.sweeps.task import SweepTask


class DryRun(NamedTuple):
    """A plan with its estimated costs."""

    plan: Plan
    evolutions: int | None  # How many the runs share, in a task whose runs share any.
    seconds: float  # On one core.
    workers: int
    bytes: int  # For each worker.


def dry_run(task: SweepTask, plan: Plan, cluster: Cluster) -> DryRun:
    """Do a little of the sweep's work, and scale its cost up to the whole."""
    import gpsim.cluster.pool  # noqa: F401  Dask's memory counts too.

    pace, evolutions = task.probe(plan)
    return DryRun(
        plan=plan,
        evolutions=evolutions,
        seconds=task.seconds(plan) * pace,
        workers=cluster.workers or (cores() if cluster.is_local else 1),
        bytes=_peak_bytes(),
    )


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
