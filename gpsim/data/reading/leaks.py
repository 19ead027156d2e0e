"""Finding the outcome among the features. A table often still holds what it was made to predict.

A feature is the outcome if it is a code for it: all cases with one answer have one value. A measurement that
merely tells the answers apart, however well, is honest. So is a match that chance could have brought about.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpsim.core.names import name_key

FALSE_ALARMS = 0.01  # At most this share of cohorts is refused for a match by chance.
TYPOS = 0.05  # Of the cases without a code's commonest value, this many may disagree with their answers.
ROUNDING = 1e-4  # Of a table that was saved as text, relative to the largest value.
OUTCOME_WORDS = {"y", "target", "label", "class", "outcome", "truth", "answer", "diagnosis"}


class KnownOutcome(NamedTuple):
    """Holds what is to be predicted, such as the class, for the rows of a table where it is known."""

    name: str
    rows: np.ndarray
    codings: list[np.ndarray]  # What a column could be a code for. The first is the whole answer.
    groups: np.ndarray  # The group of each of those rows, as an integer code.
    is_number: bool = False


def outcome_columns(
    table: np.ndarray, names: Sequence[str], outcomes: Sequence[KnownOutcome]
) -> Iterator[tuple[int, str]]:
    """Yield each column of the table that is one of the outcomes, with that outcome's name."""
    for outcome in outcomes:
        values = table[outcome.rows]
        leaks = _codes(table, values, outcome, FALSE_ALARMS / len(outcomes))
        if outcome.is_number:
            leaks |= _rescalings(values.astype(float), outcome.codings[0])
        for i, name in enumerate(names):
            if is_named_as_outcome(name, outcome.name):
                known = np.isfinite(values[:, i])
                column = values[known, i].astype(float)
                if any(_agrees(column, answers[known], outcome.is_number) for answers in outcome.codings):
                    leaks.add(i)
        for i in sorted(leaks):
            yield i, outcome.name


def is_named_as_outcome(feature: str, outcome: str) -> bool:
    """Tell whether a feature's name has the outcome's name in it, or a word such as `target`."""
    words = set(re.split(r"[\W_]+", name_key(feature)))
    return set(re.split(r"[\W_]+", name_key(outcome))) <= words or bool(words & OUTCOME_WORDS)


def _codes(table: np.ndarray, values: np.ndarray, outcome: KnownOutcome, false_alarms: float) -> set[int]:
    """Return the columns that are a code for the outcome, beyond chance. `values` are its rows of `table`."""
    steady = np.any([_is_steady(values, answers, outcome.groups) for answers in outcome.codings], axis=0)
    if not steady.any():
        return set()
    variety = 1 + (np.diff(np.sort(table, axis=0), axis=0) > 0).sum(axis=0)
    discrete = (variety > 1) & (variety <= len(set(outcome.codings[0])) + TYPOS * len(table))
    # The more columns and outcomes are tried, the more matches chance brings about.
    bar = false_alarms / max(discrete.sum(), 1)
    columns = set()
    for i in np.flatnonzero(discrete & steady).tolist():
        known = np.isfinite(values[:, i])
        for answers in outcome.codings:
            if _chance_of_match(values[known, i], answers[known], outcome.groups[known]) < bar:
                columns.add(i)
    return columns


def _is_steady(values: np.ndarray, answers: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Tell which columns vary so little within each answer that they could be codes. This is quick."""
    order = np.lexsort((groups, answers))
    is_same_answer = np.diff(answers[order]) == 0
    # A typo makes at most two steps, one up and one down.
    steps = (np.abs(np.diff(values[order], axis=0))[is_same_answer] > 0).sum(axis=0)
    most_telling = np.minimum((values != values[0]).sum(axis=0), (values != 0).sum(axis=0))
    return (most_telling > 1) & (steps <= 2 * TYPOS * most_telling)


def _agrees(values: np.ndarray, answers: np.ndarray, is_number: bool) -> bool:
    """Tell whether a column matches, by the looser rule for one whose name already casts doubt on it."""
    n_values, n_answers = len(set(values)), len(set(answers))
    if min(n_values, n_answers) < 2:
        return False
    if is_number:
        # One rises with the other, so they differ only by a unit, a logarithm or rounding.
        return any(
            (np.diff(signed[np.lexsort((signed, answers))]) >= 0).all() for signed in (values, -values)
        )
    n_pairs = len(set(zip(values, answers, strict=True)))
    is_finer_code = n_pairs == n_values and 3 * n_values <= len(values)
    return n_pairs == n_answers or is_finer_code


def _rescalings(table: np.ndarray, answers: np.ndarray) -> set[int]:
    """Return the columns that are a numeric answer in some unit."""
    if len(set(answers)) < 4:  # A line through so few points proves nothing.
        return set()
    centred = answers - answers.mean()
    columns = table - table.mean(axis=0)
    slopes = centred @ columns / (centred @ centred)
    misses = abs(columns - np.outer(centred, slopes)).max(axis=0)
    rounding = ROUNDING * abs(table).max(axis=0)
    return set(np.flatnonzero((misses <= rounding) & (np.ptp(table, axis=0) > 100 * rounding)).tolist())


def _chance_of_match(values: np.ndarray, answers: np.ndarray, groups: np.ndarray) -> float:
    """Return at most how often the shuffled values would be as good a code, or 1 if they are no code."""
    # A patient's lesions share the patient's answer and features, and are one piece of evidence together.
    rows = list(zip(groups.tolist(), answers.tolist(), values.tolist(), strict=True))
    kinds = Counter(group for group, _, _ in set(rows))
    alike = dict.fromkeys(row for row in rows if kinds[row[0]] == 1)
    pairs = [row[1:] for row in [*alike, *(row for row in rows if kinds[row[0]] > 1)]]

    counts = Counter(value for _, value in pairs)
    telling = len(pairs) - max(counts.values(), default=0)
    matches: dict[float, int] = {}
    for (answer, _), count in Counter(pairs).most_common():
        matches.setdefault(answer, count)
    typos = len(pairs) - sum(matches.values())
    if telling < 2 or typos > TYPOS * telling:
        return 1.0

    # In logarithms, count the orders of these values: all of them, and those that match with so many typos.
    orders = math.lgamma(len(pairs) + 1) - sum(math.lgamma(count + 1) for count in counts.values())
    if len(counts) == len(matches) and not typos:
        matching = math.lgamma(len(counts) + 1)
    else:
        matching = len(matches) * math.log(len(counts)) + typos * math.log(len(pairs) * len(counts))
    return math.exp(min(matching - orders, 0))
