"""Run a gpsim command with scikit-learn's extremely randomised trees in place of gpsim's own forest.

    python -m benchmarks.extra_trees TREES annotate train ... --workers 1

`python -m benchmarks.annotation forest` times this. It is a file of its own so that the command imports no
more than it would if gpsim had no forest.
"""

import sys

import numpy as np

POOL = 512  # scikit-learn cannot weight features, so each forest gets this many, drawn by their chances.
TRIED = 52  # Features that a node tries, as in gpsim's forest.
LEAF = 2


def neighbourhoods(table, targets, queries, chances, seed):
    """Return each case's mean share of each query's leaf, as (query, case)."""
    from sklearn import config_context
    from sklearn.ensemble import ExtraTreesRegressor

    columns = np.random.default_rng(seed).choice(len(chances), POOL, p=chances)
    both = np.ascontiguousarray(np.vstack([table, queries])[:, columns], np.float32)
    forest = ExtraTreesRegressor(n_trees, min_samples_leaf=LEAF, max_features=TRIED, random_state=seed)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        forest.fit(both[: len(table)], targets[:, 0] if targets.shape[1] == 1 else targets)
    leaves = np.array([tree.tree_.apply(both) for tree in forest.estimators_])
    together = leaves[:, len(table) :, None] == leaves[:, None, : len(table)]
    return (together / together.sum(axis=2, keepdims=True)).mean(axis=0)


if __name__ == "__main__":
    n_trees = int(sys.argv.pop(1))
    sys.modules["gpsim.annotate.methods.forest"] = sys.modules[__name__]

    from gpsim.cli import main

    main()
