"""From a feature table and its answers to answers for new cases, by any method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from descriptors import InputError
from descriptors.arrays import State
from descriptors.fitted import standard
from gpsim.annotate.answers import TRAINED
from gpsim.annotate.methods import blend, evolved, retrieval, svm
from gpsim.annotate.methods.method import Pairs, Target, Verdict
from gpsim.annotate.questions import SEPARATOR, Question, format_number
from gpsim.annotate.settings import AnnotationSettings
from gpsim.core.limits import require_memory
from gpsim.core.threads import one_blas_thread, spans
from gpsim.formulas.formula import Formula

METHODS = {"auto": blend, "gp": evolved, "retrieval": retrieval, "svm": svm}
SIMILAR = 3  # Supporting cases for each answer.
STRAYS = 0.03  # A case gets a caution if more of the average family's values are unusual.
QUERIES = 512  # Answered at a time.

Families = Mapping[str, np.ndarray]  # Each family's raw values, a row for each case.


class Annotations(NamedTuple):
    """Each has a row for each case and a column for each question."""

    answers: np.ndarray  # Text. Empty for a question that no training case answers.
    confidence: np.ndarray  # From 0 to 1, and NaN for a number.
    tied: np.ndarray  # Whether the tie rule gave the answer.
    similar: np.ndarray  # On a third axis, the nearest training cases that support it, or -1.

    @classmethod
    def empty(cls, *shape: int) -> "Annotations":
        return cls(
            np.full(shape, "", object),
            np.full(shape, np.nan),
            np.zeros(shape, bool),
            np.full((*shape, SIMILAR), -1),
        )

    def among(self, rows: np.ndarray) -> "Annotations":
        """With the similar cases numbered as in a table, of which the training cases were these rows."""
        return self._replace(similar=np.where(self.similar < 0, -1, rows[self.similar]))

    def put(self, place: Any, part: "Annotations") -> None:
        for whole, values in zip(self, part, strict=True):
            whole[place] = values


@dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """Plain data, which is all that answering needs."""

    settings: AnnotationSettings
    questions: list[Question]
    cleaning: dict[str, State]  # For each family that has a value left.
    references: dict[str, np.ndarray]  # The training cases' cleaned values, by family.
    answers: np.ndarray  # Theirs: (case, question).
    states: list[State]  # For each question.

    @cached_property
    def targets(self) -> list[Target]:
        return _targets(self.questions, self.answers, np.arange(len(self.answers)))

    def annotate(self, families: Families) -> Annotations:
        cleaned, method = _clean(self.cleaning, families), method_of(self.settings)
        count = len(next(iter(cleaned.values())))
        result = Annotations.empty(count, len(self.questions))
        with one_blas_thread():
            for span in spans(count, QUERIES):
                pairs = _pairs({name: values[span] for name, values in cleaned.items()}, self.references)
                for column, (target, state) in enumerate(zip(self.targets, self.states, strict=True)):
                    if not target.is_settled:
                        verdict = method.judge(state, pairs, target, self.settings)
                    elif len(target.rows):
                        verdict = _unanimous(pairs, target)
                    else:
                        continue
                    result.put((span, column), _decide(verdict, target, float(state.get("ceiling", np.inf))))
        return result

    def cautions(self, families: Families) -> list[str]:
        """For each case, any reason not to take its answers at face value."""
        cleaned = _clean(self.cleaning, families)
        queries, references = (np.hstack(list(side.values())) for side in (cleaned, self.references))
        kept = [families[name][:, state["columns"]] for name, state in self.cleaning.items()]
        gaps = np.isnan(np.hstack(kept)).mean(axis=1)
        seen = cdist(queries, references, "chebyshev").min(axis=1) < 1e-4
        return list(map(_caution, seen, gaps, self.strays(families)))

    def strays(self, families: Families) -> np.ndarray:
        """Return for each case the share of its values that lie far outside the training range."""
        cleaned = _clean(self.cleaning, families)
        # By family, or a thousand visual words would drown the intensities.
        return np.mean([_strays(cleaned[name], own) for name, own in self.references.items()], axis=0)

    def formulas(self) -> dict[str, Formula]:
        """Those of `gp`, by question."""
        return {
            question.name: evolved.formula(state, list(self.cleaning))
            for question, state in zip(self.questions, self.states, strict=True)
            if "tree" in state
        }

    def selected(self) -> dict[str, list[tuple[str, int]]]:
        """The choices of `retrieval-select` by question, each a family and a position in it."""
        kept = [(name, i) for name, state in self.cleaning.items() for i in state["columns"].tolist()]
        return {
            question.name: [kept[i] for i in state["features"]]
            for question, state in zip(self.questions, self.states, strict=True)
            if "features" in state
        }


def method_of(settings: AnnotationSettings) -> ModuleType:
    return METHODS[settings.method.partition("-")[0]]


def learn(
    families: Families,
    questions: Sequence[Question],
    answers: np.ndarray,
    groups: np.ndarray,
    settings: AnnotationSettings,
) -> Learned:
    """`answers` are as `Question.spell` gives them, and `groups` are integer codes."""
    cleaning = {name: standard.fit(values) for name, values in families.items()}
    if not (cleaning := {name: state for name, state in cleaning.items() if len(state["columns"])}):
        raise InputError(
            f"No feature is known for all {len(answers)} training cases and differs between them. "
            "Add cases or features, or leave out the cases whose values are missing."
        )
    references = _clean(cleaning, families)
    if settings.method != "retrieval":  # The others hold all pairs' distances or kernel values.
        job = f"The method {settings.method}, on {len(answers):,} cases,"
        require_memory(16 * len(answers) ** 2, job, "Use the method retrieval")
    questions = [question.labelled(own) for question, own in zip(questions, answers.T, strict=True)]
    pairs = _pairs(references, references)
    with one_blas_thread():
        states = [_fit(pairs, target, settings) for target in _targets(questions, answers, groups)]
    return Learned(settings, questions, cleaning, references, answers, states)


def _fit(pairs: Pairs, target: Target, settings: AnnotationSettings) -> State:
    """Learn one question, and the highest confidence that its cases can support."""
    state = {} if target.is_settled else method_of(settings).fit(pairs, target, settings)
    if not target.is_number and (target.is_settled or settings.method == "auto"):
        # Laplace's rule of succession: the chance of one more success, after n in a row.
        count = len(target.rows)
        state["ceiling"] = np.array((count + 1) / (count + 2))
    return state


def _strays(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The share of values past the training range by half its width, which a typical case hardly has."""
    low, high = references.min(axis=0), references.max(axis=0)
    return (abs(queries - (low + high) / 2) > high - low).mean(axis=1)


def _caution(seen: bool, gaps: float, strays: float) -> str:
    if seen:
        return TRAINED
    if gaps:
        return f"It lacks {gaps:.0%} of the features, which are taken at their training means."
    if strays > STRAYS:
        return f"It lies far outside the training cases, in {strays:.0%} of an average family's features."
    return ""


def _targets(questions: Sequence[Question], answers: np.ndarray, groups: np.ndarray) -> list[Target]:
    return [Target.of(question, own, groups) for question, own in zip(questions, answers.T, strict=True)]


def _clean(cleaning: dict[str, State], families: Families) -> dict[str, np.ndarray]:
    return {name: standard.transform(state, families[name]) for name, state in cleaning.items()}


def _pairs(queries: Families, references: Families) -> Pairs:
    ends = np.cumsum([values.shape[1] for values in references.values()]).tolist()
    tables = (np.hstack(list(side.values()), dtype=float) for side in (queries, references))
    return Pairs(next(tables), next(tables), list(map(slice, [0, *ends], ends)))


def _unanimous(pairs: Pairs, target: Target) -> Verdict:
    scores = np.tile(target.values[0], (len(pairs.queries), 1))
    return Verdict(scores, scores > 0, pairs.squared[:, target.rows])


def _decide(verdict: Verdict, target: Target, ceiling: float) -> Annotations:
    """One question's answers, by the tie rule where the method has no single winner."""
    question, (scores, chosen, remoteness) = target.question, verdict
    if target.is_number:
        tied = ~np.isfinite(scores[:, 0])
        estimates = np.clip(scores[:, 0], target.values.min(), target.values.max())
        # As precise as the training answers, so that a count is a whole number.
        places = next((n for n in range(12) if (target.values.round(n) == target.values).all()), 12)
        answers = np.array(list(map(format_number, estimates.round(places))), object)
    else:
        tied, labels = target.is_tied(chosen), np.array(target.labels, object)
        answers = np.array([SEPARATOR.join(sorted(labels[mask])) for mask in chosen], object)
    answers[tied] = question.fallback(target.answers)
    if target.is_number:
        confidence, supports = np.full(len(answers), np.nan), np.ones(remoteness.shape, bool)
    else:
        given = np.array([[label in own for label in labels] for own in map(question.parts, answers)])
        scores, supports = np.nan_to_num(scores), answers[:, None] == target.answers
        if target.is_multiple:  # A set is as doubtful as the least sure of its labels, in it or out.
            confidence = np.where(given, scores, 1 - scores).min(axis=1)
        else:
            confidence = (given * scores).sum(axis=1)
    order = np.lexsort((remoteness, ~supports))[:, :SIMILAR]
    similar = np.full((len(answers), SIMILAR), -1)
    similar[:, : order.shape[1]] = np.where(np.take_along_axis(supports, order, 1), target.rows[order], -1)
    return Annotations(answers, np.minimum(confidence, ceiling), tied, similar)
