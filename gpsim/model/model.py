"""A model: all that classifying needs, and its file. See docs/formats.md."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from descriptors import InputError
from descriptors.arrays import State
from gpsim.core import hdf5
from gpsim.core.errors import unknown
from gpsim.core.layout import model_file
from gpsim.core.names import folded
from gpsim.core.threads import SLAB, in_threads, one_blas_thread, spans
from gpsim.data.reading.items import Image, portable_id
from gpsim.data.views import View
from gpsim.formulas.formula import Formula, Formulas, bind
from gpsim.model.decision.stack import Stack
from gpsim.model.decision.voting import support, vote
from gpsim.model.ranges import trust
from gpsim.model.settings import Decision, Settings
from gpsim.model.whereabouts import Whereabouts, portable_view, read_whereabouts

if TYPE_CHECKING:
    from descriptors.distances import Vectors

# Gives a slice of the queries' unscaled distances to the references: (descriptor, query, reference).
Block = Callable[[slice], Any]


class Candidate(NamedTuple):
    formula: Formula
    ffp4: float
    validation_ffp4: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    settings: Settings
    views: list[View]
    scales: np.ndarray  # Each descriptor's mean distance over training pairs.
    formulas: dict[Any, Formula]  # By class, in the order of each class's earliest reference.
    fitness: dict[Any, tuple[float | None, float | None]]  # FFP4 in training and in validation.
    reference_classes: np.ndarray  # Positions in `formulas`.
    reference_ids: list[str] = field(default_factory=list)
    # For each width that a matrix without ids may have, the columns that are the references.
    columns: dict[int, np.ndarray] = field(default_factory=dict)
    vectors: "dict[str, Vectors]" = field(default_factory=dict)  # The references', by descriptor.
    states: dict[str, State] = field(default_factory=dict)  # Of the fitted descriptors.
    stack: Stack | None = None
    # Each descriptor's distances from the first reference to all, which show whether a store holds the same.
    signature: np.ndarray = field(default_factory=lambda: np.empty(0))
    reference_images: Sequence[Image] = ()  # Only for showing them.
    # Of every row that trained or selected: its mean scaled distance to each of the `landmarks`.
    fingerprints: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    # By class: the training fitness lost without each descriptor, and the formulas to choose from.
    importance: dict[Any, dict[str, float]] = field(default_factory=dict)
    candidates: dict[Any, list[Candidate]] = field(default_factory=dict)
    ranges: dict[str, State] = field(
        default_factory=dict
    )  # Of the imported descriptors: see `gpsim.model.ranges`.

    @property
    def names(self) -> list[str]:
        return [view.name for view in self.views]

    @cached_property
    def reference_labels(self) -> list[Any]:
        return list(map(list(self.formulas).__getitem__, self.reference_classes.tolist()))

    @property
    def whereabouts(self) -> Whereabouts:
        """What `save` leaves out, for the run folder."""
        folders = {view.name: str(view.weights) for view in self.views if portable_view(view) != view}
        return Whereabouts(self.reference_ids, self.reference_images, folders)

    def __repr__(self) -> str:
        counts = f"{len(self.formulas)} classes, {len(self.reference_ids)} references"
        return f"<gpsim model: {counts}, {', '.join(self.names)}>"

    def _repr_html_(self) -> str:
        return Formulas(self.formulas)._repr_html_()

    def label(self, name: object) -> Any:
        """The class that a user means by this name."""
        for spell in (str, folded):
            for label in self.formulas:
                if spell(label) == spell(name):
                    return label
        raise unknown("class", name, map(str, sorted(self.formulas)))

    def using(self, decision: str | None) -> Self:
        """The same model under another decision rule."""
        if decision not in (None, *get_args(Decision)):
            raise unknown("decision rule", decision, get_args(Decision))
        if decision == "stack" and not self.stack:
            raise InputError("This model was trained for the vote alone. Train it with decision=stack.")
        return (
            replace(self, settings=self.settings.model_copy(update={"decision": decision}))
            if decision
            else self
        )

    @cached_property
    def _program(self) -> tuple[Any, list[float], list[int]]:
        """Over the distinct formulas, with its constants and each class's place among its trees."""
        from gpsim.formulas.kernel.program import compile_trees

        trees, constants = bind(list(self.formulas.values()), self.names)
        distinct = list(dict.fromkeys(trees))
        return (
            compile_trees(distinct, len(self.views) + len(constants)),
            constants,
            list(map(distinct.index, trees)),
        )

    def batches(self, n_queries: int) -> list[slice]:
        """Small enough for the cache, and large enough to repay a call."""
        return spans(n_queries, max(SLAB // 4, SLAB // len(self.views)))

    def nearest(self, scaled: np.ndarray) -> np.ndarray:
        """The positions of the k nearest references, from `leaves`: (query, formula, rank)."""
        from gpsim.formulas.kernel.ranking import nearest

        program, constants, places = self._program
        scaled = leaves(scaled, np.ones_like(self.scales), constants) if constants else scaled
        return nearest(program, scaled, min(self.settings.k, len(self.reference_classes)))[:, places]

    def neighbours(self, scaled: np.ndarray) -> np.ndarray:
        """Their classes."""
        return self.reference_classes[self.nearest(scaled)]

    def ranked(self, label: Any, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The order of some items under a class's formula, and their values, from one query's `leaves`."""
        values = self.formulas[label](dict(zip(self.names, scaled, strict=True)))
        values = np.broadcast_to(np.fmin(values, np.inf), scaled.shape[1:])  # NaN ties with infinity.
        return np.argsort(values, kind="stable"), values

    def probabilities(self, block: Block, n_queries: int, workers: int | None = 1) -> np.ndarray:
        """The stack's, with a column for each class in the order of `formulas`."""
        stack = cast(Stack, self.using("stack").stack)

        def work(span: slice) -> np.ndarray:
            scaled = leaves(block(span), self.scales)
            votes = support(self.neighbours(scaled)) if stack.counts_votes else None
            kept = trust(self.ranges, self.names, scaled)[:, None]
            return kept * stack.probabilities(scaled, votes) + (1 - kept) / len(self.formulas)

        with one_blas_thread():
            blocks = list(in_threads(work, self.batches(n_queries), workers))
        return np.vstack([np.empty((0, len(self.formulas))), *blocks])

    def decide(self, block: Block, n_queries: int, workers: int | None = 1) -> tuple[np.ndarray, np.ndarray]:
        """Each query's class, and that class's probability or share of the votes."""
        classes = np.array(list(self.formulas))
        if self.settings.decision == "stack":
            probabilities = self.probabilities(block, n_queries, workers)
            return classes[probabilities.argmax(axis=1)], probabilities.max(axis=1)
        winners, scores, tasks = np.empty(n_queries, int), np.empty(n_queries), self.batches(n_queries)
        results = in_threads(
            lambda span: vote(self.neighbours(leaves(block(span), self.scales)), len(classes)), tasks, workers
        )
        for span, result in zip(tasks, results, strict=True):
            winners[span], scores[span] = result
        return classes[winners], scores

    def predict(self, X: ArrayLike | Mapping[str, Any], workers: int | None = 1) -> np.ndarray:
        """Classes for what the estimator takes, or for a dict of each descriptor's vectors or distances."""
        from gpsim.model.arrays import block_of

        return self.decide(*block_of(self, X), workers)[0]

    def predict_proba(self, X: ArrayLike | Mapping[str, Any], workers: int | None = 1) -> np.ndarray:
        """Calibrated probabilities, with a column for each class in sorted order."""
        from gpsim.model.arrays import block_of

        return self.probabilities(*block_of(self, X), workers)[:, np.argsort(list(self.formulas))]

    def save(self, path: str | Path, force: bool = False) -> None:
        header = {
            "settings": self.settings.model_dump(),
            "views": [asdict(portable_view(view)) for view in self.views],
            "classes": [
                {
                    "label": label,
                    "formula": str(formula),
                    "fitness": self.fitness[label],
                    "importance": self.importance.get(label, {}),
                    "candidates": self.candidates.get(label, []),
                }
                for label, formula in self.formulas.items()
            ],
        }
        with hdf5.create(Path(path), "model", force) as file:
            hdf5.write_arrays(file, {"header": hdf5.as_json(header)})
            hdf5.write_arrays(file, {"scales": self.scales, "fingerprints": self.fingerprints})
            references = file.create_group("references")
            hdf5.write_texts(references, "ids", map(portable_id, self.reference_ids))
            hdf5.write_arrays(references, {"classes": self.reference_classes, "signature": self.signature})
            by_width = {str(width): columns for width, columns in self.columns.items()}
            hdf5.write_arrays(references.create_group("columns"), by_width)
            for name, vectors in self.vectors.items():
                hdf5.write_vectors(references.require_group("vectors"), name, vectors)
            hdf5.write_states(file, self.states)
            hdf5.write_states(file.create_group("ranges"), self.ranges)
            if self.stack:
                hdf5.write_arrays(file.create_group("stack"), self.stack._asdict())


def landmarks(n_references: int) -> np.ndarray:
    """A few references. An item's distances to those tell it from all others, whatever its name."""
    return np.linspace(0, n_references - 1, 16).astype(int)


def leaves(distances: Any, scales: np.ndarray, constants: Sequence[float] = ()) -> np.ndarray:
    """What formulas see: each descriptor's distances over its scale, then a layer for each constant."""
    result = np.empty((len(scales) + len(constants), *distances[0].shape), np.float32)
    with np.errstate(over="ignore"):
        for layer, values, scale in zip(result, distances, scales, strict=False):
            np.divide(values, scale, out=layer, dtype=np.float32)
    result[len(scales) :] = np.reshape(constants, (-1, 1, 1))
    return result


def load_model(path: str | Path, vectors: bool = True) -> Model:
    """Read a model file or a run folder. Without `vectors`, it can be read but takes only distances."""
    path = model_file(Path(path))
    with hdf5.open_own(path, "model") as file, hdf5.reading(path):
        header, references = json.loads(hdf5.read_value(file["header"])), file["references"]
        model = Model(
            Settings(**header["settings"]),
            [View(**view) for view in header["views"]],
            file["scales"][()],
            {entry["label"]: Formula.parse(entry["formula"]) for entry in header["classes"]},
            {entry["label"]: tuple(entry["fitness"]) for entry in header["classes"]},
            references["classes"][()],
            hdf5.read_texts(references["ids"]),
            {int(width): columns[()] for width, columns in references["columns"].items()},
            {
                name: hdf5.read_vectors(node)
                for name, node in references.get("vectors", {}).items()
                if vectors
            },
            hdf5.read_states(file) if vectors else {},
            Stack(*(file["stack"][name][()] for name in Stack._fields)) if "stack" in file else None,
            references["signature"][()],
            # Format 1 kept these in the model.
            list(map(Image, *(hdf5.read_texts(references.get(name, ())) for name in ("paths", "digests")))),
            file["fingerprints"][()],
            {entry["label"]: entry["importance"] for entry in header["classes"]},
            {
                entry["label"]: [Candidate(Formula.parse(text), *rest) for text, *rest in entry["candidates"]]
                for entry in header["classes"]
            },
            hdf5.read_states(file["ranges"]) if "ranges" in file else {},
        )
    counts = {
        len(model.reference_ids),
        len(model.reference_classes),
        *(v.shape[0] for v in model.vectors.values()),
        *(model.stack.duals.shape[1:2] if model.stack else ()),
    }
    if len(counts) > 1 or len(model.scales) != len(model.views) or model.settings.k > min(counts):
        raise InputError(f"{path} is damaged: its parts differ in size. Copy or train it again.")
    if not np.isin(model.reference_classes, range(len(model.formulas))).all():
        raise InputError(f"{path} is damaged: a reference has an unknown class. Copy or train it again.")
    if not (known := read_whereabouts(path, model.reference_ids)):
        return model
    views = [replace(view, weights=known.weights.get(view.name, view.weights)) for view in model.views]
    return replace(model, views=views, reference_ids=known.ids, reference_images=known.images)
