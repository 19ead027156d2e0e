"""Finding the answers among the features. A table often still holds the outcome that it was made to predict.

A feature is the answer if it is a code for it: all cases with one answer have one value. A measurement that
merely tells the answers apart, however well, is honest. So is a match that chance could have brought about.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from gpsim.annotate.methods.method import Target
from gpsim.core.names import name_key
from gpsim.data.codes import codes

FALSE_ALARMS = 0.01  # At most this share of cohorts is refused for a match by chance.
TYPOS = 0.05  # Of the cases without a code's commonest value, this many may disagree with their answers.
ROUNDING = 1e-4  # Of a table that was saved as text, relative to the largest value.
OUTCOME_WORDS = {"y", "target", "label", "class", "outcome", "truth", "answer", "diagnosis"}


def leaking(table: np.ndarray, names: Sequence[str], targets: Sequence[Target]) -> Iterator[tuple[int, str]]:
    """Yield each column of the training cases' table that is an answer, with the name of its question."""
    targets = [target for target in targets if not target.is_settled]
    variety = 1 + (np.diff(np.sort(table, axis=0), axis=0) > 0).sum(axis=0)
    for target in targets:
        values = table[target.rows].astype(float)
        question = target.question.name
        named = {i for i, name in enumerate(names) if _is_named_as_answer(name, question)}
        most_codes = len(set(target.answers)) + TYPOS * len(table)
        discrete = set(np.flatnonzero((variety > 1) & (variety <= most_codes)).tolist())
        rescaled = _rescalings(values, target.values[:, 0]) if target.is_number else set()
        # The more columns and questions are tried, the more matches chance brings about.
        bar = FALSE_ALARMS / (max(len(discrete), 1) * len(targets))
        for i in sorted(named | discrete | rescaled):
            known = np.isfinite(values[:, i])
            column = values[known, i]
            groups = target.groups[known]
            codings = [answers[known] for answers in _codings(target)]
            agrees = i in named and any(_agrees(column, answers, target.is_number) for answers in codings)
            is_code = i in discrete and any(
                _chance_of_match(column, answers, groups) < bar for answers in codings
            )
            if i in rescaled or agrees or is_code:
                yield i, question


def _is_named_as_answer(feature: str, question: str) -> bool:
    """Tell whether a feature's name holds the question's words, or a word for an outcome."""
    words = set(re.split(r"[\W_]+", name_key(feature)))
    return set(re.split(r"[\W_]+", name_key(question))) <= words or bool(words & OUTCOME_WORDS)


def _codings(target: Target) -> list[np.ndarray]:
    """Return what a column could be a code for: the whole answer, or whether it has one of several labels."""
    if target.is_number:
        return [target.values[:, 0]]
    if target.is_multiple:
        return [codes(target.answers), *target.values.T]
    return [codes(target.answers)]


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
