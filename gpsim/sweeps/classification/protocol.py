"""The ten runs that RECOD sent to ImageCLEF 2011."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from operator import itemgetter

import numpy as np

from descriptors import InputError
from gpsim.data.store import Store
from gpsim.model.predictions import Predictions
from gpsim.model.settings import Settings
from gpsim.sweeps.classification.plan import ClassificationPlan
from gpsim.sweeps.experiment import Experiment
from gpsim.training.sets import TrainingSet, stored_training_set

CHOSEN = 3


def make_plan(experiment: Experiment, store: Store) -> ClassificationPlan:
    """Return the plan of a sweep over classifiers, which must suit the protocol if it names that."""
    plan = ClassificationPlan(experiment, store)
    if experiment.protocol:
        _check(plan)
    return plan


def _check(plan: ClassificationPlan) -> None:
    if len(plan.groups) < CHOSEN:
        raise InputError(
            f"The protocol takes the best settings of {CHOSEN} different evolutions, and there are only "
            f"{len(plan.groups)}. Vary more than generations, k and decision, which share an evolution."
        )
    for split in range(len(plan.splits)):
        data = stored_training_set(plan.store, plan.settings(0, split))
        if not (ids := [data.ids[row] for row in data.split.test]):
            raise InputError(
                "The protocol writes runs for the test rows, and there are none. Set test above 0."
            )
        # A trial run file, so that ids or classes that its format cannot hold are refused now.
        Predictions(ids, np.resize(data.classes(), len(ids)).tolist(), [0] * len(ids), "").imageclef()


def choose(plan: ClassificationPlan, ranked: Sequence[int]) -> list[int]:
    """Return S1 to S3, which are the best candidates from different evolutions."""
    group_of = {candidate: i for i, group in enumerate(plan.groups) for candidate in group}
    firsts: dict[int, int] = {}
    for candidate in ranked:
        firsts.setdefault(group_of[candidate], candidate)
    if len(firsts) < CHOSEN:
        raise InputError(
            f"Fewer than {CHOSEN} evolutions gave results, too few for the protocol. Mend the others."
        )
    return list(firsts.values())[:CHOSEN]


def trainings(plan: ClassificationPlan, chosen: list[Settings]) -> list[tuple[TrainingSet, Settings]]:
    """Return the rows and settings of runs 1 to 6. Small is the first fold, whose evolutions are saved."""
    small = [(stored_training_set(plan.store, settings, fold=0), settings) for settings in chosen]
    large = []
    for data, settings in small:
        rows = np.union1d(data.split.train, data.split.search(len(data.ids)))
        large.append((data.changed(split=data.split._replace(train=rows)), settings))
    return small + large


def ten_runs(six: list[Predictions], seed: int) -> dict[str, Predictions]:
    """Return the runs by their descriptions, in the paper's order."""
    voters = {"Small": six[:CHOSEN], "Large": six[CHOSEN:]}
    runs = {f"S{i} on {size}": run for size, three in voters.items() for i, run in enumerate(three, 1)}
    for ties, break_tie in (("to S1", itemgetter(0)), ("at random", random.Random(seed).choice)):
        for size, three in voters.items():
            runs[f"majority on {size}, ties {ties}"] = majority(three, break_tie)
    return runs


def majority(voters: Sequence[Predictions], break_tie: Callable[[list[str]], str]) -> Predictions:
    """Return the voters' majority. `break_tie` picks among tied classes, in the order of their voters."""
    winners = []
    scores = []
    for ballots in zip(*(voter.predicted for voter in voters), strict=True):
        votes = Counter(ballots)
        most = max(votes.values())
        winners.append(break_tie([label for label, count in votes.items() if count == most]))
        scores.append(most / len(voters))
    return Predictions(voters[0].ids, winners, scores, "majority")
