"""The annotators as scikit-learn estimators: thin layers over what the command line also calls."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from descriptors import InputError
from gpsim.annotate.learning import Annotations, learn
from gpsim.annotate.questions import Question
from gpsim.annotate.scores import measure
from gpsim.annotate.settings import AnnotationSettings, make_settings
from gpsim.core.errors import some, unknown
from gpsim.core.names import name_key
from gpsim.data.splits import group_codes, is_blank
from gpsim.formulas.formula import Formula
from gpsim.model.arrays import positions

Questions = Sequence[Question] | None
Columns = Mapping[str, Any] | None
Seed = int | np.random.RandomState | None

ARRAY_RULES = {"ensure_all_finite": "allow-nan", "dtype": [np.float32, np.float64]}


class Annotator(MultiOutputMixin, BaseEstimator):
    """What all annotators share. X is a raw feature table, which `fit` cleans and standardises.

    y has a column for each question, or is one question's answers. None, NaN and "" are missing answers.

    Parameters
    ----------
    questions : list of Question or None
        One for each column of y, or by name if y is a data frame. By default they are inferred from y.
    families : dict or None
        For `gp` and `auto`, {name: columns}, as positions, a slice or data frame column names.
        By default the table is one family, x.
    k, max_features, cost, scale, gamma, population, generations, parsimony
        The settings of `gpsim annotate train`, described in docs/annotation.md.
    random_state : int, RandomState or None
        An int gives the same answers as `gpsim annotate train --seed`.

    Attributes
    ----------
    questions_ : list of Question, with what was inferred filled in
    """

    questions: Questions
    families: Columns = None
    _method: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """`groups` keeps related cases from judging each other in any inner validation."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        settings = self._settings()
        X = validate_data(self, X, ensure_min_samples=2, **ARRAY_RULES)
        given, texts = np.asarray(y), _texts(y)
        names = [None] * len(X) if groups is None else column_or_1d(np.asarray(groups, object)).tolist()
        check_consistent_length(X, texts, names)
        questions = [q.typed(own) for q, own in zip(self._listed(y, texts.shape[1]), texts.T, strict=True)]
        answers, header = _spell(questions, texts, True), list(getattr(self, "feature_names_in_", ()))
        self._columns = {
            str(name): positions(f"family {name!r}", columns, header, X.shape[1])
            for name, columns in (self.families or {"x": slice(None)}).items()
        }
        self._learned = learn(self._families(X), questions, answers, group_codes(names), settings)
        self._shape, self._dtype = given.shape[1:], given.dtype
        self._is_named = self.questions is not None or hasattr(y, "columns")
        self.questions_ = self._learned.questions
        return self

    def annotate(self, X: ArrayLike) -> Annotations:
        """The answers as text, with their confidence, the tie rule's part and the supporting cases."""
        check_is_fitted(self, "questions_")
        return self._learned.annotate(self._families(validate_data(self, X, reset=False, **ARRAY_RULES)))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Shaped as y was: numbers or booleans if all of y was, else text."""
        answers = self.annotate(X).answers.reshape(-1, *self._shape)
        if self._dtype.kind == "b":
            return answers == "True"
        if self._dtype.kind not in "iuf":
            return answers
        numbers = np.where(answers == "", "nan", answers).astype(float)
        return numbers if any(q.kind == "number" for q in self.questions_) else numbers.astype(self._dtype)

    def score(self, X: ArrayLike, y: Any) -> float:
        """Accuracy over the questions with labels. With only numbers, minus their mean absolute error."""
        given, texts = self.annotate(X).answers, _texts(y)
        asked = _by_column(self.questions_, y if self._is_named else None, texts.shape[1])
        given = given[:, list(map(self.questions_.index, asked))]
        figures = measure(asked, _spell(asked, texts, False), given, given)
        if figures["scored"]:
            return figures["accuracy"] or 0.0
        errors = [own.get("mean_absolute_error") for own in figures["questions"].values()]
        return -float(np.nanmean(np.array(errors, float)))

    def _settings(self) -> AnnotationSettings:
        given = self.get_params()
        seed = given.get("random_state", 0)
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        changes = {key: given[key] for key in AnnotationSettings.model_fields if key in given}
        return make_settings({**changes, "method": self._method, "seed": seed})

    def _listed(self, y: Any, count: int) -> Sequence[Question]:
        if self.questions is None:
            return [Question(str(name)) for name in getattr(y, "columns", [f"q{i}" for i in range(count)])]
        if not all(isinstance(question, Question) for question in self.questions):
            raise InputError("questions must be a list of gpsim.Question, as gpsim.read_questions gives.")
        return _by_column(self.questions, y, count)

    def _families(self, X: np.ndarray) -> dict[str, np.ndarray]:
        return {name: X[:, columns] for name, columns in self._columns.items()}


class SVMAnnotator(Annotator):
    """The paper's two-stage SVMs, with a linear, rbf, quadratic, polynomial or sigmoid `kernel`."""

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        questions: Questions = None,
        cost: float = 1.0,
        scale: float = 1.0,
        gamma: float | None = None,
    ) -> None:
        self.kernel = kernel
        self.questions = questions
        self.cost = cost
        self.scale = scale
        self.gamma = gamma

    @property
    def _method(self) -> str:  # type: ignore[override]
        return f"svm-{self.kernel}"


class RetrievalAnnotator(Annotator):
    """The paper's weighted vote of the `k` nearest cases, after forward selection if `select` is true."""

    def __init__(
        self, select: bool = False, *, questions: Questions = None, k: int = 10, max_features: int = 20
    ) -> None:
        self.select = select
        self.questions = questions
        self.k = k
        self.max_features = max_features

    @property
    def _method(self) -> str:  # type: ignore[override]
        return "retrieval-select" if self.select else "retrieval"

    @property
    def selected_(self) -> dict[str, list[int]]:
        """For each question, the columns of X in the order of their choice."""
        return {name: [i for _, i in chosen] for name, chosen in self._learned.selected().items()}


class GPAnnotator(Annotator):
    """The same vote, by a formula over the families' distances that is evolved for each question."""

    _method = "gp"

    def __init__(
        self,
        *,
        questions: Questions = None,
        families: Columns = None,
        k: int = 10,
        population: int = 100,
        generations: int = 20,
        parsimony: float = 0.001,
        random_state: Seed = 0,
    ) -> None:
        self.questions = questions
        self.families = families
        self.k = k
        self.population = population
        self.generations = generations
        self.parsimony = parsimony
        self.random_state = random_state

    @property
    def formulas_(self) -> dict[str, Formula]:
        return self._learned.formulas()


class AutoAnnotator(Annotator):
    """A blend of Gaussian processes and forests, weighted by an inner cross-validation."""

    _method = "auto"

    def __init__(
        self, *, questions: Questions = None, families: Columns = None, random_state: Seed = 0
    ) -> None:
        self.questions = questions
        self.families = families
        self.random_state = random_state


def _by_column(questions: Sequence[Question], y: Any, count: int) -> Sequence[Question]:
    """The question of each of y's columns: by name where they have names, else by position."""
    known, header = {name_key(q.name): q for q in questions}, list(getattr(y, "columns", ()))
    is_named = any(isinstance(name, str) for name in header)
    if len(known) < len(questions) or not (is_named or len(known) == count):
        raise InputError(
            f"y has {count} columns, and the questions are {some(q.name for q in questions)}. "
            "Give one question, with a name of its own, for each column."
        )
    if not is_named:
        return questions
    for name in map(str, header):
        if name_key(name) not in known:
            raise unknown("question for the column of y named", name, (q.name for q in questions))
    return [known[name_key(str(name))] for name in header]


def _texts(y: Any) -> np.ndarray:
    cells = np.asarray(y, object)
    if cells.ndim not in (1, 2):
        raise InputError(
            f"y has the shape {cells.shape}. Give it a row for each case and a column for each question."
        )
    texts = ["" if is_blank(cell) else str(cell).strip() for cell in cells.ravel()]
    return np.array(texts, object).reshape(len(cells), -1)


def _spell(questions: Sequence[Question], texts: np.ndarray, strict: bool) -> np.ndarray:
    places = [f"Row {row} of y" for row in range(len(texts))]
    columns = [q.spell(own, places, strict) for q, own in zip(questions, texts.T, strict=True)]
    return np.array(columns, object).T
