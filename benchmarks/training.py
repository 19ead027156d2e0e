"""`fit` plus `predict` against the plain DEAP and NumPy baseline, on one core.

    python -m benchmarks.training STORE [--cases NAME ...] [--seeds N]

Both sides get the same shuffled rows, validation rows and k, and no groups. Each gets its distances in
its own layout before the clock starts. The cases other than `store` are synthetic.
"""

import argparse
import time
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from benchmarks import plain_gp
from gpsim import GPSimClassifier, Store
from gpsim.model.settings import Settings
from gpsim.report.terminal import table

POPULATION, GENERATIONS, K = 200, 20, 3


def stored(path):
    with Store(path) as store:
        rows = np.random.default_rng(0).permutation(len(store))
        return store.distances(rows, rows), np.array(store.items.labels)[rows], store.items.marks()[rows]


def synthetic(classes, size, descriptors):
    """Gaussian classes of `size` training items, with 0.4 times as many to validate and as many to test."""
    random, parts = np.random.default_rng(0), {"train": size, "validation": round(0.4 * size), "test": size}
    marks = np.tile(np.repeat(list(parts), list(parts.values())), classes)
    order = random.permutation(len(marks))
    labels = np.repeat(np.arange(classes), sum(parts.values()))[order]
    distances = np.empty((descriptors, len(labels), len(labels)), np.float32)
    for layer in distances:
        vectors = random.uniform(0.1, 0.7) * random.normal(size=(classes, 8))[labels]
        vectors += random.normal(size=vectors.shape)
        layer[:] = cdist(vectors, vectors, "cityblock")
    return distances, labels, marks[order]


def run_plain(distances, labels, split, seed):
    log = []
    with patch.object(plain_gp, "evolve", partial(plain_gp.evolve, log=Sizes(log))):
        start = time.perf_counter()
        predicted, scored = plain_gp.classify(distances, labels, *split, POPULATION, GENERATIONS, K, seed)
        return time.perf_counter() - start, scored, np.mean(log), np.mean(predicted == labels[split.test])


class Sizes:
    """Takes the baseline's log of populations and keeps only their mean sizes: kept trees would slow it."""

    def __init__(self, log):
        self.append = lambda trees: log.append(sum(map(len, trees)) / len(trees))


def run_gpsim(distances, labels, split, seed):
    rows = np.union1d(split.train, split.validation)
    known, new = (
        np.ascontiguousarray(distances[:, part][:, :, rows].transpose(1, 2, 0)) for part in (rows, split.test)
    )
    classifier = GPSimClassifier(
        "paper", metric="precomputed", population=POPULATION, generations=GENERATIONS, k=K, random_state=seed
    )
    start = time.perf_counter()
    predicted = classifier.fit(known, labels[rows], validation=np.isin(rows, split.validation)).predict(new)
    seconds = time.perf_counter() - start
    history = [generation for generations in classifier.history_.values() for generation in generations]
    sizes = [generation.mean_size for generation in history]
    return seconds, sum(g.new for g in history), np.mean(sizes), np.mean(predicted == labels[split.test])


def with_split(distances, labels, marks):
    rows = np.arange(len(labels))
    return distances, labels, Settings().splitter.split(labels, rows, rows, marks)


CASES = {
    "classes-of-10": (40, 10, 9),
    "classes-of-1000": (2, 1000, 9),
    "3-descriptors": (18, 45, 3),
    "30-descriptors": (18, 45, 30),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("store")
    parser.add_argument("--cases", nargs="+", choices=["store", *CASES], default=["store", *CASES])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    run_gpsim(*with_split(*synthetic(2, 10, 2)), 0)  # Compile, or load the compiled kernel.
    rows = []
    for case in options.cases:
        data = with_split(*(stored(options.store) if case == "store" else synthetic(*CASES[case])))
        results = [[run(*data, seed) for run in (run_plain, run_gpsim)] for seed in range(options.seeds)]
        means = np.mean(results, axis=0)
        for side, (seconds, scored, size, accuracy) in zip(("plain", "gpsim"), means, strict=True):
            ratio = f"{means[0, 0] / seconds:.1f}x"
            rows.append(
                (case, side, f"{seconds:.2f}", ratio, round(scored), f"{size:.1f}", f"{accuracy:.1%}")
            )
    print(
        table(("case", "side", "seconds", "speed", "new trees", "mean size", "accuracy"), rows, left=(0, 1))
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
