"""The default against the paper's method and what a skilled user would assemble, on the same distances.

    python -m benchmarks.accuracy STORE [--folds N] [--per-class N] [--noise] [--ranking] [--set KEY=VALUE]

Figures are means over seeds, on the test rows. With --folds they come from cross-validation of the other
rows instead, which is what to develop on. --ranking needs LightGBM.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from gpsim import Store
from gpsim.cluster.work import Work
from gpsim.cluster.workers import HERE
from gpsim.core.progress import Progress
from gpsim.data.distances import ArrayDistances
from gpsim.data.views import View
from gpsim.model.decision.rule import HeldOut
from gpsim.model.decision.stack import Stack
from gpsim.model.metrics import calibration_error
from gpsim.model.settings import Settings, read_settings
from gpsim.report.terminal import table
from gpsim.training.learning import train
from gpsim.training.sets import stored_training_set


def with_noise(data):
    """As many descriptors again, which are distances between random points."""
    points = np.random.default_rng(0).normal(size=(len(data.views), len(data.ids), 16))
    noise = np.array([cdist(own, own) for own in points], np.float32)
    names = [view.name for view in data.views] + [f"noise{i}" for i in range(len(points))]
    views = [View(name, "distances") for name in names]
    return data.changed(distances=ArrayDistances(views, np.concatenate([data.distances.block(), noise])))


def splits(data, options, seed):
    known = np.union1d(data.split.train, data.split.validation)
    pairs = [(known, data.split.test)]
    if options.folds:
        folds = StratifiedGroupKFold(options.folds, shuffle=True, random_state=seed)
        pairs = [(known[a], known[b]) for a, b in folds.split(known, data.labels[known], data.groups[known])]
    for rows, test in pairs:
        if options.per_class:
            rows = np.random.default_rng(seed).permutation(rows)
            rows = np.sort(
                np.hstack([rows[data.labels[rows] == c][: options.per_class] for c in data.classes()])
            )
        parts = data.labels[rows], data.groups[rows], data.twins[rows], np.full(len(rows), "")
        inner = Settings(test=0).splitter.split(*parts)
        yield data.split._replace(train=rows[inner.train], validation=rows[inner.validation], test=test)


def tuned(estimator, grid, X, y, groups):
    return GridSearchCV(estimator, grid, cv=StratifiedGroupKFold(5)).fit(X, y, groups=groups)


def svm(known, new, y, groups):
    searches = []
    for power, width in product((1, 2), (0.1, 0.3, 1, 3)):
        kernels = [np.exp(-width * (block**power).mean(axis=0)) for block in (known, new)]
        searches.append(
            (tuned(SVC(kernel="precomputed"), {"C": [1, 10, 100, 1000]}, kernels[0], y, groups), kernels[1])
        )
    search, kernel = max(searches, key=lambda pair: pair[0].best_score_)
    return search.predict(kernel)


def lambdarank(known, among, y, groups):
    from lightgbm import LGBMRanker

    pairs = groups[:, None] != groups
    ranker = LGBMRanker(n_jobs=1, verbose=-1).fit(
        known[:, pairs].T, (y[:, None] == y)[pairs], group=pairs.sum(axis=1)
    )
    return -ranker.booster_.predict(among.reshape(len(among), -1).T).reshape(among.shape[1:])


def mean_average_precision(distances, y, groups):
    """Each item ranks those outside its group."""
    rows = zip(
        np.nan_to_num(distances, nan=3e38, posinf=3e38),
        y[:, None] == y,
        groups[:, None] != groups,
        strict=True,
    )
    return np.mean([average_precision_score(hit[m], -row[m]) for row, hit, m in rows if hit[m].any()])


def measure(data, options, seed):
    rows, test, fits, predicted = data.references, data.split.test, {}, {}
    y, truth, groups = data.labels[rows], data.labels[test], data.groups[rows]
    for preset in ("default", "paper"):
        settings = read_settings(preset, None, [f"seed={seed}", *options.set * (preset == "default")])
        own, start = data.changed(refit=settings.refit), time.perf_counter()
        fits[preset] = train(own, settings, Work(HERE, None, Progress(0)))
        predicted[preset], scores = own.decide(fits[preset].model)
        yield f"seconds, {preset}", time.perf_counter() - start
        yield f"median nodes, {preset}", np.median([len(f) for f in fits[preset].model.formulas.values()])
        if preset == "default":
            yield "calibration error", calibration_error(scores, predicted[preset] == truth)
    model, kernels = fits["default"].model, fits["default"].kernels
    predicted["default's formulas by vote"] = data.decide(model.using("vote"))[0]
    predicted["stack without formulas"] = data.decide(
        replace(model, fitted_rules={"stack": Stack.fit(HeldOut(kernels))})
    )[0]
    known, new, among = (
        data.distances.block(a, b) / model.scales[:, None, None]
        for a, b in ((rows, rows), (test, rows), (test, test))
    )
    predicted["tuned SVM"] = svm(known, new, y, groups)
    if "dinov2" in model.names:
        X, probe = (
            data.distances.vectors("dinov2"),
            make_pipeline(StandardScaler(), LogisticRegression(max_iter=999)),
        )
        grid = {"logisticregression__C": [0.001, 0.01, 0.1, 1]}
        predicted["linear probe"] = tuned(probe, grid, X[rows], y, groups).predict(X[test])
    for name, classes in predicted.items():
        yield f"accuracy %, {name}", 100 * np.mean(classes == truth)
    if options.ranking:
        rankings = {"LambdaRank": lambdarank(known, among, y, groups), "mean distance": among.mean(axis=0)}
        for (
            preset,
            fit,
        ) in fits.items():  # By the default's predicted class, so that only the formulas differ.
            queries = (dict(zip(model.names, block, strict=True)) for block in among.swapaxes(0, 1))
            formulas = map(fit.model.formulas.get, predicted["default"])
            rankings[f"{preset}'s formulas"] = [f(query) for f, query in zip(formulas, queries, strict=True)]
        for name, distances in rankings.items():
            yield f"MAP %, {name}", 100 * mean_average_precision(distances, truth, data.groups[test])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("store")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folds", type=int)
    parser.add_argument("--per-class", type=int)
    parser.add_argument("--noise", action="store_true")
    parser.add_argument("--ranking", action="store_true")
    parser.add_argument("--set", action="append", default=[])
    options, figures = parser.parse_args(), defaultdict(list)
    with Store(options.store) as store:
        data = stored_training_set(store, Settings(refit=True))
        data = with_noise(data) if options.noise else data
        for seed in range(options.seeds):
            for split in splits(data, options, seed):
                for name, value in measure(data.changed(split=split), options, seed):
                    figures[name].append(value)
    rows = (
        (name, *map(float, (np.mean(values), min(values), max(values))))
        for name, values in sorted(figures.items())
    )
    print(table(("figure", "mean", "least", "most"), rows))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
