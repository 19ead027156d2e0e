"""The scikit-learn estimator: a thin layer over what the command line also calls."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from descriptors import InputError
from gpsim.arrays import as_distances, take
from gpsim.errors import unknown
from gpsim.imports import check_diagonal
from gpsim.settings import Settings, make_settings
from gpsim.splits import check_groups, first_identical, group_codes, make_split
from gpsim.threads import cores
from gpsim.training import Data, train
from gpsim.views import View, check_names


class GPSimClassifier(ClassifierMixin, BaseEstimator):
    """Evolves one formula over descriptor distances per class, and classifies by their kNN votes.

    Parameters
    ----------
    preset : "default" or "paper"
        The values of the settings that are left at None.
    metric : "precomputed", "l1", "l2", "cosine" or "chi2"
        With "precomputed", X holds distances shaped (n, n, descriptors) in `fit` and
        (m, n, descriptors) in `predict`. Otherwise X is a feature table.
    views : list, dict or None
        For distances, a name for each descriptor. For a table, {name: columns} or
        {name: (columns, metric)}, where columns are positions, a slice or data frame column names.
        By default distances are d0, d1, … and a table is one descriptor, x.
    population, generations, crossover, mutation, reproduction, tournament, max_height, keep, k, \
decision, validation, split_seed
        The settings of `gpsim train`, described in docs/training.md.
    random_state : int, RandomState or None
        The seed of the evolution. An int gives the same formulas as `gpsim train --seed`.
    n_jobs : int or None
        Local Dask workers for `fit`, and threads for distances. None is 1, and -1 is all cores.

    Attributes
    ----------
    classes_ : ndarray
    formulas_ : dict from class to Formula
    model_ : Model
    history_ : dict from class to a list with the figures of each generation
    """

    def __init__(
        self,
        preset: str = "default",
        *,
        metric: str = "l2",
        views: Sequence[str] | Mapping[str, Any] | None = None,
        population: int | None = None,
        generations: int | None = None,
        crossover: float | None = None,
        mutation: float | None = None,
        reproduction: float | None = None,
        tournament: int | None = None,
        max_height: int | None = None,
        keep: int | None = None,
        k: int | None = None,
        decision: str | None = None,
        validation: float | None = None,
        split_seed: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        vars(self).update(
            {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, validation: ArrayLike | None = None
    ) -> Self:
        """`groups` keeps related rows together. `validation` is a mask or row numbers; else rows are drawn."""
        settings = self._settings()
        X, y = validate_data(self, X, y, **self._array_rules())
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        marks = np.full(len(y), "train", object)
        if validation is not None:
            marks[_validation_rows(validation, len(y))] = "validation"
        named_groups = (
            [None] * len(y) if groups is None else column_or_1d(np.asarray(groups, object)).tolist()
        )
        check_consistent_length(y, named_groups)
        check_groups("In fit, by the validation argument", named_groups, marks)

        views, distances = self._distances(X) if self.metric == "precomputed" else self._features(X)
        codes = group_codes(named_groups)
        split = make_split(labels, codes, first_identical(_all_zero(distances)), marks, settings)
        vectors = {
            view.name: np.ascontiguousarray(X[:, view.columns], np.float32) for view in views if view.metric
        }
        ids = [str(row + 1) for row in range(len(y))]
        data = Data(
            views,
            ids,
            y,
            codes,
            split,
            lambda rows, columns: take(distances, rows, columns),
            vectors.__getitem__,
        )
        self.model_, outcomes = train(data, settings, self._workers())
        trained = [label for label in self.classes_.tolist() if label in outcomes]
        self.formulas_ = {label: self.model_.formulas[label] for label in trained}
        self.history_ = {label: outcomes[label].history for label in trained}
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "model_")
        X = validate_data(self, X, reset=False, **self._array_rules())
        return self.model_.predict(X, self._workers()).astype(self.classes_.dtype)

    def save(self, path: str | Path, force: bool = False) -> None:
        """Write the model file that `load_model` and the command line read."""
        check_is_fitted(self, "model_")
        self.model_.save(path, force)

    def _settings(self) -> Settings:
        changes = {
            key: value
            for key, value in self.get_params().items()
            if key in Settings.model_fields and value is not None
        }
        seed = (
            self.random_state
            if isinstance(self.random_state, Integral)
            else check_random_state(self.random_state).randint(2**31)
        )
        return make_settings(self.preset, {**changes, "seed": seed, "test": 0})

    def _workers(self) -> int:
        jobs = self.n_jobs or 1
        return jobs if jobs > 0 else max(1, cores() + 1 + jobs)

    def _array_rules(self) -> dict[str, Any]:
        # Values are checked later, by code that names the place. So is a table with three axes.
        return {"allow_nd": True, "ensure_all_finite": False, "dtype": [np.float32, np.float64]}

    def _distances(self, X: np.ndarray) -> tuple[list[View], np.ndarray]:
        names = (
            [f"d{i}" for i in range(np.atleast_3d(X).shape[2])]
            if self.views is None
            else list(map(str, self.views))
        )
        check_names(names)
        distances = as_distances(X, names)
        if X.shape[0] != X.shape[1]:
            raise InputError(
                f"X has the shape {X.shape}. Give fit square distances, shaped (n, n, descriptors)."
            )
        for i, name in enumerate(names):
            check_diagonal(
                f"X, in descriptor {name},", distances[..., i], None, "Convert it, as in 1 - similarity."
            )
        return [View(name, "distances") for name in names], distances

    def _features(self, X: np.ndarray) -> tuple[list[View], np.ndarray]:
        from descriptors.distances import metric_name
        from gpsim.imports import check_finite
        from gpsim.indexing import all_pairs

        if X.ndim != 2 or not isinstance(self.views, Mapping | None):
            raise InputError(
                "For a feature table, X is 2-D and views is a dict. For distances, pass metric='precomputed'."
            )
        views, matrices = [], []
        for name, columns in (self.views or {"x": slice(None)}).items():
            paired = (
                isinstance(columns, tuple)
                and len(columns) == 2
                and isinstance(columns[1], str)
                and not isinstance(columns[0], str)
            )
            columns, metric = columns if paired else (columns, self.metric)
            views.append(
                View(
                    str(name),
                    "features",
                    metric_name(metric),
                    None,
                    self._positions(name, columns),
                    X.shape[1],
                )
            )
            check_finite(f"X, in descriptor {name},", X[:, views[-1].columns], None, None)
        check_names([view.name for view in views])
        matrices = [
            all_pairs(np.ascontiguousarray(X[:, view.columns], np.float32), view, self._workers())
            for view in views
        ]
        return views, np.stack(matrices).transpose(1, 2, 0)

    def _positions(self, view: str, columns: Any) -> list[int]:
        names = list(getattr(self, "feature_names_in_", ()))
        if not isinstance(columns, slice):
            columns = np.atleast_1d(np.asarray(columns, object)).tolist()
            for column in columns:
                if isinstance(column, str) and column not in names:
                    raise unknown(f"column for the view {view!r} named", column, names)
            columns = [names.index(column) if isinstance(column, str) else column for column in columns]
        try:
            positions = np.arange(self.n_features_in_)[columns].tolist()
        except (IndexError, TypeError):
            positions = []
        if not positions:
            raise InputError(
                f"The view {view!r} has the columns {columns}. Choose some of X's {self.n_features_in_} columns."
            )
        return positions


def _validation_rows(validation: ArrayLike, count: int) -> np.ndarray:
    try:
        return np.arange(count)[np.asarray(validation) if np.size(validation) else []]
    except IndexError as error:
        raise InputError(
            f"validation must be a boolean mask or row numbers, for {count} rows: {error}."
        ) from None


def _all_zero(distances: np.ndarray) -> np.ndarray:
    """Where every descriptor's distance is zero. The first rules out nearly all pairs."""
    zero = distances[..., 0] == 0
    pairs = np.nonzero(zero)
    zero[pairs] = ~distances[pairs].any(axis=1)
    return zero
