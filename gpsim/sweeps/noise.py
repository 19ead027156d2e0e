"""Whether a setting's gap to the best one stands out from the noise of seeds, folds and rows."""

from collections.abc import Collection
from math import hypot, inf, sqrt
from statistics import fmean

import numpy as np

from gpsim.model.metrics import Z

TOO_FEW = "too few runs to tell"
# With fewer degrees of freedom, a gap hides in the doubt about the noise more than in the noise itself.
LEAST_FREEDOM = 4


class Noise:
    """The noise of one split's runs. It is pooled over settings, so all gaps meet the same margin."""

    def __init__(self, scores: np.ndarray, n_seeds: int, fold_rows: Collection[float], round_: int) -> None:
        """Pool `scores`, which has a row for each setting and a column for each pair of seed and fold.

        A run that is not done is NaN. `fold_rows` has the number of search rows in each fold,
        and `round_` is how many folds there can be before they overlap.
        """
        self._scores = scores
        self._variance, self._freedom = _pooled_variance(scores)
        # Later rounds of folds, like seeds, meet the same rows again.
        self.rows = round(fmean(fold_rows) * min(round_, len(fold_rows)))
        if len(fold_rows) == 1:
            self.source = "seed"
        else:
            self.source = "fold" if n_seeds == 1 else "seed and fold"

    def verdict(self, best: int, other: int) -> str:
        """Compare two settings on the runs that the best has, at the 5% level."""
        from scipy.special import stdtrit

        pairs = self._scores[[best, other]][:, ~np.isnan(self._scores[best])]
        if not self._freedom or np.isnan(pairs).any():
            return TOO_FEW
        gap = pairs[0].mean() - pairs[1].mean()
        accuracy = pairs.mean()
        margin = stdtrit(self._freedom, 0.975) * sqrt(2 * self._variance / pairs.shape[1])
        if abs(gap) <= margin:
            return f"within {self.source} noise" if self._freedom >= LEAST_FREEDOM else TOO_FEW
        if abs(gap) <= hypot(margin, Z * sqrt(accuracy * (1 - accuracy) / self.rows)):
            return "within row noise"
        return "worse" if gap > 0 else "better so far"


def _pooled_variance(scores: np.ndarray) -> tuple[float, int]:
    """Return the variance that neither setting nor seed and fold explain, with its degrees of freedom.

    This is the residual of a two-way analysis of variance, which needs a full table. It takes the
    settings that have the most runs, as many of them as leave the most degrees of freedom.
    """
    done = ~np.isnan(scores)
    order = np.argsort(-done.sum(axis=1), kind="stable")
    shared = np.logical_and.accumulate(done[order])  # The runs that the first so many settings all have.
    freedoms = np.arange(len(scores)) * (shared.sum(axis=1) - 1)
    last = int(freedoms.argmax())
    if freedoms[last] <= 0:
        return inf, 0
    table = scores[order[: last + 1]][:, shared[last]]
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    return float((residuals**2).sum() / freedoms[last]), int(freedoms[last])
