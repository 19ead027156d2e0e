"""What a sweep would do and cost, from a few seconds of its real work."""

import resource
import sys
from functools import partial
from math import ceil, prod
from typing import Any

from descriptors.jit import clock
from gpsim.cluster.settings import Cluster
from gpsim.core.threads import cores
from gpsim.sweeps import trials
from gpsim.sweeps.grid import Grid
from gpsim.sweeps.kinds import kind_of, total_seconds
from gpsim.sweeps.plan import Plan
from gpsim.training import evolution
from gpsim.training.costs import generation_seconds

CLASSES, SECONDS = 6, 3  # At most, in a probe.


def dry_run(plan: Grid, cluster: Cluster) -> dict[str, Any]:
    import gpsim.cluster.pool  # noqa: F401  Dask's memory counts too.

    pace, more = kind_of(plan.experiment).probe(plan)
    return {
        "settings": list(map(plan.values, range(len(plan.candidates)))),
        "seeds": plan.experiment.seeds,
        "folds": plan.experiment.folds,
        "splits": plan.splits,
        "runs": prod(plan.shape),
        **more,
        "seconds": total_seconds(plan) * pace,
        "workers": cluster.workers or (cores() if cluster.is_local else None),
        "bytes": _peak_bytes(),
    }


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def evolutions(plan: Plan) -> tuple[float, dict[str, Any]]:
    """Evolve a few classes of a sweep over formulas."""
    trial = next(trials.trials(plan, lambda _: True))  # The longest, which weighs most in the total.
    problems, settings = trial.problems, max(trial.variants, key=lambda settings: settings.generations)
    layers = problems.layers(settings)
    by_size = sorted(problems.training, key=lambda queries: queries.size)
    sample = by_size[len(by_size) // CLASSES // 2 :: ceil(len(by_size) / CLASSES)]
    measured = estimated = 0.0
    for queries in sample:
        score = partial(queries.over(layers).fitness, settings.objective)
        each = generation_seconds(settings, queries.size * problems.codes.shape[1])
        generations = min(settings.generations, max(1, int(SECONDS / len(sample) / each)))
        start = clock()
        evolution.advance(evolution.start(queries.size), score, len(layers), settings, generations)
        measured += clock() - start
        estimated += each * generations
    return measured / estimated, {"evolutions": prod(plan.shape) // len(plan.candidates) * len(plan.groups)}
